from tdispatch._core.tensors.strided cimport InnerLoop


cdef InnerLoop own_arithmetic(object ufunc, int code) except? NULL

cimport cython

from tdispatch._core.tensors.strided cimport MAX_OPERANDS, InnerLoop


@cython.final
cdef class Loop:
    cdef InnerLoop function  # NULL where NumPy has to be called
    cdef void* data
    cdef int codes[MAX_OPERANDS]  # the inputs' dtypes, then the outputs'


cdef Loop find_loop(object ufunc, list codes)
cdef int finish_loop(const char* name, int errors) except -1

from tdispatch._core.tensor cimport Tensor

cdef Tensor snapshot(Tensor tensor)
cdef object with_arrays_copied(object value)
cdef list copies_of(list tensors)

from tdispatch._core.tensor cimport Tensor

cdef int deliver(Tensor target, Tensor result) except -1

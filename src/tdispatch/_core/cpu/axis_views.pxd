from tdispatch._core.tensors.tensor cimport Tensor


cdef Tensor diagonal_of(Tensor base, object offset, int first, int second)

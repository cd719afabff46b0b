from tdispatch._core.tensor cimport Tensor

cpdef Tensor private_copy(Tensor grad)

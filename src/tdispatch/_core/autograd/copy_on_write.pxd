from tdispatch._core.tensors.storage cimport Storage
from tdispatch._core.tensors.tensor cimport Tensor

cdef bint may_spare_some(Tensor target) noexcept
cdef int copy_all_out(Storage storage) except -1
cdef int copy_out(Tensor part, Tensor target) except -1

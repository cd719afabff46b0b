cimport cython

from tdispatch._core.autograd.saved cimport Saved
from tdispatch._core.tensors.storage cimport Storage
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Watch:
    cdef Tensor tensor
    cdef Storage storage
    cdef unsigned int edits
    cdef Saved saved

    cdef Tensor old_value(self)


cpdef Watch watch(Tensor tensor)
cpdef expect_write(Tensor tensor)

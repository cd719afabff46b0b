cimport cython

from tdispatch._core.jit.steps cimport Buffer
from tdispatch._core.tensors.storage cimport Storage
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Exposure:
    cdef Buffer buffer
    cdef Storage storage  # so that the addresses stay this buffer's
    cdef char* low
    cdef char* high
    cdef bytearray seen
    cdef object wrapper  # a weak reference to the tensor, if it was made of a foreign ndarray


@cython.final
cdef class Exposures:
    cdef list all
    cdef dict by_root
    cdef list changed  # (exposure, from, to): written by a step, and not yet seen

    cdef Exposure add(self, Buffer buffer, Tensor tensor)
    cdef list sharing_root(self, Tensor tensor)
    cdef int use(self, Buffer buffer, char* low, char* high, bint is_write) except -1
    cdef list take_changes(self)
    cdef int check(self) except -1
    cdef int close(self) except -1


cdef object root_of(object owner)
cdef void see(Buffer buffer, char* low, char* high) noexcept

cimport cython

from tdispatch._core.base.observers cimport Work
from tdispatch._core.jit.errstates cimport Errstate
from tdispatch._core.jit.exposures cimport Exposures
from tdispatch._core.jit.steps cimport Buffer, Origin, Trace
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Memory:
    cdef Trace trace
    cdef size_t name  # the upper half of the serials that it gives
    cdef Py_ssize_t users_calls  # each may have written any input
    cdef list by_serial, inputs, input_starts, near, scratches
    cdef Exposures exposures
    cdef readonly list foreign  # weak references to the ndarrays that were taken as constants

    cdef Buffer adopt(self, Tensor tensor, Origin origin)
    cdef Buffer find(self, Tensor tensor)
    cdef Py_ssize_t known(self) noexcept
    cdef bint is_newer(self, Tensor tensor, Py_ssize_t known) noexcept
    cdef Buffer touch(self, Tensor tensor)
    cdef int forget_near(self) except -1
    cdef int note(self, Work* work, char** pointers, Errstate errstate) except -1
    cdef int store(self, Work* work, char* source, char* item) except -1
    cdef int guard(self, Buffer buffer, char* low, char* high) except -1
    cdef int expose(self, Tensor tensor) except -1
    cdef int take_in(self, Tensor tensor) except -1
    cdef int will_write(self, Buffer buffer, char* low, char* high, bint is_before) except -1
    cdef object stamp(self, Tensor tensor)
    cdef int settle(self) except -1

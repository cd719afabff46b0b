cimport cython

from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Replay:
    cdef Tensor base
    cdef object read  # (the base's array, *arguments) -> this array
    cdef object inverse  # (the base's array, this one's new value, *arguments) -> the base's
    cdef tuple arguments
    cdef object array
    cdef size_t writes  # the storage's count when `array` was read


cdef Replay new_replay(Tensor base, object array, object read, object inverse, tuple arguments)
cdef object current_array(Tensor tensor)
cdef bint is_around(Tensor tensor, object array) noexcept
cdef int read_through(Tensor view, Tensor twin, Tensor ancestor) except -1
cpdef int write_array(Tensor tensor, object array) except -1

cimport cython

from tdispatch._core.tensor cimport Tensor


@cython.final
cdef class Window:
    cdef Tensor base
    cdef object read  # from the base's array to this one
    cdef object inverse  # from the base's array and a new value of this one to the base's new value
    cdef object array
    cdef size_t writes  # the storage's count when `array` was read


cdef Window new_window(Tensor base, object array, object read, object inverse)
cdef object current_array(Tensor tensor)
cdef bint is_around(Tensor tensor, object array) noexcept
cpdef int write_array(Tensor tensor, object array) except -1

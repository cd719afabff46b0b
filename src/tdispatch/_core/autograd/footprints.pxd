cimport cython

from tdispatch._core.tensors.tensor cimport Tensor

cdef enum:
    PITCHES = 5
    GAPS = 16

cdef struct Span:
    # The bytes from `low` up to `high`, counted from the storage's start, modulo `pitch`.
    Py_ssize_t pitch
    Py_ssize_t low
    Py_ssize_t high

cdef struct Footprint:
    int count
    Span spans[PITCHES]


@cython.final
cdef class Gaps:
    cdef Span spans[GAPS]
    cdef int latest
    cdef Py_ssize_t credit

    cdef bint contain(self, Tensor tensor) noexcept
    cdef void exclude(self, Tensor tensor) noexcept
    cdef void add(self, Footprint* around) noexcept


cdef Span extent_of(Tensor tensor) noexcept
cdef Footprint footprint_of(Tensor part, Tensor whole) noexcept
cdef Footprint everywhere(Footprint* footprint) noexcept
cdef bint misses(Footprint* footprint, Tensor tensor) noexcept
cdef void keep_clear(Footprint* around, Footprint* footprint, Tensor tensor) noexcept

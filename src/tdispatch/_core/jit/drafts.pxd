cimport cython

from tdispatch._core.base.observers cimport Work
from tdispatch._core.jit.steps cimport Buffer, Step


@cython.final
cdef class Use:
    cdef Buffer buffer
    cdef bint reads, writes
    cdef bint is_total  # it has its value only when the run has ended
    cdef Py_ssize_t low, high  # the bytes of all its items
    cdef Py_ssize_t origin  # its offset at the run's first element, even if it has none there
    cdef tuple item  # the bytes of one, from there
    cdef list axes  # (count, stride), from the innermost and as few as can be

    cdef bint is_like(self, Use other) except -1
    cdef Py_ssize_t stride_after(self, Py_ssize_t elements) except? -1


@cython.final
cdef class Member:
    cdef Step step
    cdef list uses  # one for each operand
    cdef list window  # (count, first, end), from the innermost

    cdef list window_by(self, list cuts)


@cython.final
cdef class Draft:
    cdef list members
    cdef dict by_buffer
    cdef list cuts  # the numbers of elements after which some axis ends, in order; or None
    cdef Py_ssize_t row  # so many elements must stay together
    cdef int totals  # its sums of all the elements
    cdef bint is_closed
    cdef bint may_fail  # it has a guard or a check
    cdef bint is_small  # it may join a run, but begins none

    cdef int add(self, list members) except -1


cdef bint is_swept(Step step) noexcept
cdef bint is_exact(Work* work) except -1
cdef bint may_have_window(Work* work) except -1
cdef Draft draft_of(Step step)
cdef Draft as_part_of_target(Step step)
cdef Draft once_for_each_row(Draft draft, Py_ssize_t row)

cimport cython

from tdispatch._core.autograd.saved cimport Saved
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Operator, Row


@cython.final
cdef class Reference:
    cdef Py_ssize_t slot
    cdef list path


cdef class TapeStep:
    cdef list reads  # slots, as are the next two
    cdef list fills  # with new tensors, or by writing
    cdef list last_uses

    cdef int run(self, dict slots, list values) except -1


@cython.final
cdef class Taken(TapeStep):
    cdef Saved saved
    cdef bint is_written


@cython.final
cdef class Called(TapeStep):
    cdef Row row
    cdef Operator op
    cdef Keys keys
    cdef tuple arguments
    cdef list results  # for each tensor its slot, or None if it is not new


@cython.final
cdef class Wanted(TapeStep):
    cdef Reference reference
    cdef Py_ssize_t place


cdef list needed_steps(list steps)
cdef list run_steps(list steps, Py_ssize_t count)

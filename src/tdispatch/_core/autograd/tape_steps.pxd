cimport cython

from tdispatch._core.autograd.saved cimport Saved
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Operator, Row
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Reference:
    cdef object slot
    cdef list path
    cdef object mark  # by which the tensor itself is known again
    cdef unsigned int edits  # those of its storage that the tape knows of

    cdef bint is_to(self, Tensor tensor) except -1


cdef class TapeStep:
    cdef object reads  # a Reference, or nested tuples with some
    cdef tuple fills  # slots: for each result, or None if that is not new, and then those it writes
    cdef tuple last_uses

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


@cython.final
cdef class Wanted(TapeStep):
    cdef Py_ssize_t place  # negative if it is wanted no longer


cdef Reference new_reference(object slot, Tensor tensor)
cdef list needed_steps(list steps)
cdef list run_steps(list steps, Py_ssize_t count)

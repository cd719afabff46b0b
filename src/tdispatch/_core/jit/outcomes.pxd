cimport cython

from tdispatch._core.jit.steps cimport Call


@cython.final
cdef class Outcome:
    cdef object op, result, error
    cdef list written, copies

    cdef object hand_out(self, Call call, tuple arguments)


cdef Outcome outcome_of(Call call, tuple arguments, object result, object error)
cdef int restore(object tensor, object copy) except -1

cimport cython

from tdispatch._core.jit.steps cimport Call


@cython.final
cdef class Outcome:
    cdef object op, result, error
    cdef list written  # a copy of each argument that it wrote
    cdef list results  # (tensor, copy) for those that may change before the replay ends
    cdef list aliases

    cdef object hand_out(self, Call call, tuple arguments)


cdef Outcome outcome_of(Call call, tuple arguments, object result, object error)
cdef list aliases_of(list given, list returned)
cdef int restore(object tensor, object copy) except -1

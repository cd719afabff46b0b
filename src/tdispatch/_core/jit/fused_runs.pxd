cimport cython

from tdispatch._core.jit.drafts cimport Draft
from tdispatch._core.threads.sweeps cimport Sweep


@cython.final
cdef class Run:
    cdef list forms  # one for each link, which borrows from it
    cdef Sweep sweep
    cdef Py_ssize_t* places  # a slot and an offset for each of a link's four operands

    cdef int sweep_over(self, char** bases, int* errors) except -1


@cython.final
cdef class Fused:
    cdef readonly list steps
    cdef list buffers  # those in memory
    cdef Run run

    cdef Run settled(self)


cdef Fused fused(Draft draft)

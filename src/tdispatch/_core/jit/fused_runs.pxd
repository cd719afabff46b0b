cimport cython

from tdispatch._core.jit.steps cimport Buffer
from tdispatch._core.threads.sweeps cimport Sweep


@cython.final
cdef class Use:
    cdef Buffer buffer
    cdef bint reads, writes
    cdef Py_ssize_t low, high  # the bytes of all its items
    cdef tuple item  # those of the first
    cdef list axes  # (count, stride), from the innermost and as few as can be

    cdef bint is_like(self, Use other) except -1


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


cdef Fused fused(list steps, list uses, list cuts)

cimport cython

from tdispatch._core.jit.layouts cimport Words


@cython.final
cdef class Guard:
    cdef readonly object place
    cdef int source, check
    cdef readonly object holder, key, expected
    cdef object frozen

    cdef object fetch(self)
    cdef bint holds(self, Words* words, list inputs) except -1

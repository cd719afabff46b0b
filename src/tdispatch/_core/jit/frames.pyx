"""The state of one replay. Each thread that is in a program has its own."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from tdispatch._core.jit.steps cimport ARENA_SLOT


@cython.final
cdef class Frame:
    def __cinit__(self, Py_ssize_t slots, Py_ssize_t arena_bytes):
        self.held, self.made, self.outcomes = [None] * slots, {}, []
        self.bases = <char**>PyMem_Calloc(max(slots, ARENA_SLOT + 1), sizeof(char*))
        self.arena = PyMem_Calloc(arena_bytes + 64, 1)
        if self.bases == NULL or self.arena == NULL:
            raise MemoryError
        self.bases[ARENA_SLOT] = <char*>((<size_t>self.arena + 63) & ~63)

    def __dealloc__(self):
        PyMem_Free(self.bases)
        PyMem_Free(self.arena)

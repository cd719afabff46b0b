from tdispatch._core.loops.inner_loops cimport Loop

cdef int shorten_powers(Loop loop) except -1

from tdispatch._core.loops.inner_loops cimport Loop


cdef Loop substitution_loop(int code)

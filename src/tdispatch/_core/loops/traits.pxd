from tdispatch._core.loops.inner_loops cimport Loop

cdef int describe_loop(Loop loop, object ufunc) except -1
cdef Loop describe_reduction(Loop loop, object ufunc)

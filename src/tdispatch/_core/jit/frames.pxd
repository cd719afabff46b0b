cimport cython


@cython.final
cdef class Frame:
    cdef char** bases  # by slot: where its memory starts
    cdef list held  # by slot: the tensor that owns that memory, or one that is off the CPU
    cdef void* arena
    cdef dict made  # the parts of the value being built, which may occur in it again
    cdef void* containers  # borrowed from the call's `Description`
    cdef list outcomes  # of the users' kernels that have run

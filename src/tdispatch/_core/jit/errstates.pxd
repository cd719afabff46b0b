cimport cython


@cython.final
cdef class Errstate:
    cdef readonly dict modes  # as `np.errstate` takes them
    cdef int watched  # the errors that are not ignored, in NumPy's bits
    cdef bint raises
    cdef bint calls_back


cdef Errstate current_errstate()

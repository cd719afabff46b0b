cimport numpy as cnp

ctypedef int (*Extrapolate)(void* data, cnp.npy_intp count, void* unused) noexcept nogil
ctypedef int (*ArgFunction)(void*, cnp.npy_intp, cnp.npy_intp*, void*) noexcept nogil
ctypedef int (*SortFunction)(void*, cnp.npy_intp, void*) noexcept nogil
ctypedef int (*ArgSortFunction)(void*, cnp.npy_intp*, cnp.npy_intp, void*) noexcept nogil

cdef extern from "numpy/arrayobject.h":
    # Any of these may be NULL, and then NumPy has to be called.
    ctypedef struct PyArray_ArrFuncs:
        Extrapolate fill  # continues the first two elements in equal steps
        ArgFunction argmax
        ArgFunction argmin
        SortFunction* sort  # by the kind of sort
        ArgSortFunction* argsort


cdef PyArray_ArrFuncs* functions_of(int code) noexcept

"""The C functions that NumPy keeps for each dtype."""

cimport numpy as cnp

from tdispatch._core.base.numpy_internals import USABLE

from tdispatch._core.base.dtypes cimport dtypes

cdef extern from "numpy/arrayobject.h":
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(cnp.dtype)

cnp.import_array()

cdef bint usable = USABLE
cdef PyArray_ArrFuncs all_null  # as C leaves a static variable


cdef PyArray_ArrFuncs* functions_of(int code) noexcept:
    return PyDataType_GetArrFuncs(<cnp.dtype>dtypes[code]) if usable else &all_null

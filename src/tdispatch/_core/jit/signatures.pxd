from cpython.object cimport PyObject

from tdispatch._core.jit.layouts cimport Words
from tdispatch._core.tensors.tensor cimport Tensor

cdef struct Description:
    Words words
    Words numbers  # the bits of each float
    PyObject* containers  # NULL, or its own dict: by id, each list's or dict's number and self


cdef list describe(
    Description* description, PyObject** args, Py_ssize_t count, PyObject* keywords, list inputs
)
cpdef bint is_container(object value) except -1
cpdef Tensor as_input(object value)

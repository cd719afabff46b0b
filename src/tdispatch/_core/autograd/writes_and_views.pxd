from cpython.object cimport PyObject

from tdispatch._core.calls.dispatch cimport Operator
from tdispatch._core.tensors.tensor cimport Tensor


cdef Tensor link(Operator op, PyObject** args, int source, Tensor view, object index, bint new)
cdef int check_writable(Operator op, int position, Tensor tensor) except -1

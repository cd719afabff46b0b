cimport cython

from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Operator
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class TensorSpec:
    cdef readonly tuple shape
    cdef int code


cdef TensorSpec new_spec(tuple shape, int code)
cdef Tensor allocate_spec(TensorSpec spec, Keys keys)
cdef bint check_out(
    Operator op, int position, Tensor out, int code, int ndim, const Py_ssize_t* dims, bint casts
) except -1

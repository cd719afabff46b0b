cimport cython
from cpython.object cimport PyObject

from tdispatch._core.calls.dispatch cimport Operator
from tdispatch._core.tensors.batched cimport Level
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Batch:
    cdef readonly Operator op
    cdef readonly tuple arguments
    cdef readonly Level level
    cdef readonly object example
    cdef readonly bint is_uniform  # all examples are known to be the same
    cdef size_t before  # `births` as the call began
    cdef list tensors

    cpdef object of(self, object value, int ndim=*)


cdef Batch new_batch(Operator op, PyObject** args)
cdef object run_example(Batch batch)

"""Copies, in another dtype or in C order. `tensors.copying` moves the elements."""

cimport numpy as cnp
from cpython.object cimport PyObject

from tdispatch._core.base.dtypes cimport code_of
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.loops.arguments cimport noted, operand
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.tensor cimport Tensor

cnp.import_array()


cdef object run_cast(Kernel _self, Operator _op, Keys keys, PyObject** args):
    return converted(operand(args[0], keys), code_of(<cnp.dtype>args[1]), True)


cdef object run_copy(Kernel _self, Operator _op, Keys keys, PyObject** args):
    cdef Tensor tensor = operand(args[0], keys)
    return converted(tensor, tensor.code, False)


cast = noted(run_cast)  # (x, dtype)
copy = noted(run_copy)  # (x)

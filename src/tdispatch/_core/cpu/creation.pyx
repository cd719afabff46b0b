"""New tensors, and copies."""

cimport numpy as cnp
from cpython.object cimport PyObject

from tdispatch._core.copying cimport converted, fill
from tdispatch._core.cpu.common cimport compiled, operand
from tdispatch._core.dispatch cimport Kernel, Operator
from tdispatch._core.dtypes cimport FLOAT64, Item, code_of, code_of_scalar, pack, strong
from tdispatch._core.keys cimport Keys
from tdispatch._core.tensor cimport Shape, Tensor, allocate, read_shape

cnp.import_array()


cdef Tensor create(Operator op, Keys keys, PyObject* sizes, int code, bint zeroed):
    cdef Shape shape
    try:
        read_shape(<object>sizes, &shape)
        return allocate(keys, code, shape.ndim, shape.dims, zeroed)
    except ValueError as error:
        raise ValueError(f"{op.name}: {error}") from None


cdef inline int code_or(PyObject* dtype, int default) except -1:
    return default if dtype == <PyObject*>None else code_of(<cnp.dtype>dtype)


cdef Tensor filled(Operator op, Keys keys, PyObject* sizes, int code, object value):
    cdef Item item
    pack(value, code, &item)
    cdef Tensor tensor = create(op, keys, sizes, code, False)
    fill(tensor, <char*>&item)
    return tensor


cdef object run_empty(Kernel _self, Operator op, Keys keys, PyObject** args):
    return create(op, keys, args[0], code_or(args[1], FLOAT64), False)


cdef object run_zeros(Kernel _self, Operator op, Keys keys, PyObject** args):
    return create(op, keys, args[0], code_or(args[1], FLOAT64), True)


cdef object run_ones(Kernel _self, Operator op, Keys keys, PyObject** args):
    return filled(op, keys, args[0], code_or(args[1], FLOAT64), 1)


cdef object run_fill(Kernel _self, Operator op, Keys keys, PyObject** args):
    value = <object>args[1]
    return filled(op, keys, args[0], code_or(args[2], strong(code_of_scalar(value))), value)


cdef object run_cast(Kernel _self, Operator _op, Keys keys, PyObject** args):
    return converted(operand(args[0], keys), code_of(<cnp.dtype>args[1]), True)


cdef object run_copy(Kernel _self, Operator _op, Keys keys, PyObject** args):
    cdef Tensor tensor = operand(args[0], keys)
    return converted(tensor, tensor.code, False)


empty = compiled(run_empty)  # (shape, dtype, device), as are the next two
zeros = compiled(run_zeros)
ones = compiled(run_ones)
constant = compiled(run_fill)  # (shape, value, dtype, device)
cast = compiled(run_cast)  # (x, dtype)
copy = compiled(run_copy)  # (x)

"""New tensors: filled ones, ranges, identities and triangles."""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport ceil, signbit
from libc.string cimport memset

import numpy as np

from tdispatch._core.base.dtypes cimport (
    BOOL,
    COMPLEX128,
    COMPLEX64,
    FLOAT64,
    INT64,
    Item,
    code_of,
    code_of_scalar,
    dtypes,
    pack,
    strong,
)
from tdispatch._core.base.keys cimport Keys, on_meta
from tdispatch._core.base.observers cimport QUIET, Work, is_observed
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.loops.arguments cimport noted, operand
from tdispatch._core.loops.dtype_functions cimport Extrapolate, functions_of
from tdispatch._core.tensors.copying cimport copy_into, fill
from tdispatch._core.tensors.noting cimport note_line, note_zeros, start_work
from tdispatch._core.tensors.tensor cimport Shape, Tensor, allocate, on_cpu, read_shape
from tdispatch._core.tensors.wrapping cimport from_ndarray
from tdispatch._core.threads.sweeps cimport SMALL

cnp.import_array()

cdef object LEAST_INT64 = -(2 ** 63), MOST_INT64 = 2 ** 63 - 1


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


cdef int default_code(object number) except -1:
    if type(number) is complex:
        return COMPLEX128
    return INT64 if type(number) is not float and LEAST_INT64 <= number <= MOST_INT64 else FLOAT64


cdef Py_ssize_t steps_in(double ratio) except -1:
    if not -9e18 < ratio < 9e18:
        raise ValueError(f"a range can't have {ratio} elements")
    return max(<Py_ssize_t>ceil(ratio), 0)


cdef Py_ssize_t range_length(object start, object stop, object step, int code) except -1:
    """As NumPy counts, rounding included."""
    if not step:
        raise ZeroDivisionError("step must not be 0")
    span = stop - start
    ratio = span / step
    if type(ratio) is complex:
        if code < COMPLEX64:
            raise TypeError(f"a range of complex numbers can't have dtype {dtypes[code]}")
        return min(steps_in(ratio.real), steps_in(ratio.imag))
    if <double>ratio == 0 and span:  # the step is so long that the quotient has underflowed
        return not signbit(<double>ratio)
    return steps_in(<double>ratio)


cdef void extend_range(char** data, Py_ssize_t* sizes, Py_ssize_t* _, void* by) noexcept nogil:
    (<Extrapolate>by)(data[0], sizes[0], NULL)


cdef int note_range(Extrapolate extrapolate, Tensor result) except -1:
    cdef Work work
    start_work(&work, QUIET, "arange", <void*>extend_range, <void*>extrapolate, 0, 1)
    work.reads, work.high[0] = 1, result.step
    return note_line(&work, &result.data, result.size, &result.step)


cdef Tensor new_range(Keys keys, object start, object stop, object step, object dtype):
    cdef Item head[2]
    cdef int code
    if stop is None:
        start, stop = 0, start
    if dtype is None:
        code = max(default_code(start), default_code(stop), default_code(step))
    else:
        code = code_of(<cnp.dtype>dtype)
    cdef Py_ssize_t length = range_length(start, stop, step, code)
    if code == BOOL and length > 2:
        raise TypeError(f"a range of booleans has at most 2 elements, not {length}")
    cdef Tensor result = allocate(keys, code, 1, &length)
    cdef char* data = result.data if on_cpu(result) else <char*>head  # meta refuses the same
    if length > 0:
        pack(start, code, data)
    if length > 1:
        pack(start + step, code, data + result.step)
    if length <= 2 or not on_cpu(result):
        return result
    cdef Extrapolate extrapolate = functions_of(code).fill
    if extrapolate == NULL:
        return from_ndarray(np.arange(start, stop, step, dtypes[code]))
    if is_observed():
        note_range(extrapolate, result)
    if length > SMALL:
        with nogil:
            extrapolate(data, length, NULL)
    else:
        extrapolate(data, length, NULL)
    return result


cdef object run_arange(Kernel _self, Operator op, Keys keys, PyObject** args):
    try:
        return new_range(keys, <object>args[0], <object>args[1], <object>args[2], <object>args[3])
    except (ArithmeticError, TypeError, ValueError) as error:
        raise type(error)(f"{op.name}: {error}") from None


def describe_range(start, stop, step, cnp.dtype dtype):
    """The length and the dtype of what `arange` makes of these numbers."""
    cdef Tensor result = new_range(on_meta(0), start, stop, step, dtype)
    return result.size, result.dtype


cdef object run_eye(Kernel _self, Operator op, Keys keys, PyObject** args):
    n_rows, n_cols = <object>args[0], <object>args[1]
    shape = (n_rows, n_rows if n_cols is None else n_cols)
    cdef int code = code_or(args[3], FLOAT64)
    cdef Tensor result = create(op, keys, <PyObject*>shape, code, True)
    cdef Py_ssize_t row, rows = result.dims[0], columns = result.dims[1]
    cdef Py_ssize_t k = max(-rows, min(<object>args[2], columns))
    if on_cpu(result):
        for row in range(max(-k, 0), min(rows, columns - k)):
            pack(1, code, result.data + (row * columns + row + k) * result.step)
    return result


cdef Tensor triangle(Operator op, Tensor x, object offset, bint lower):
    cdef Py_ssize_t square[2]
    cdef Tensor result
    if x.ndim == 0:
        raise TypeError(f"{op.name} needs a matrix or a stack of them, got a 0-d tensor")
    if x.ndim == 1:  # NumPy takes a vector for each row of a square
        square[0] = square[1] = x.size
        result = allocate(x.keys, x.code, 2, square)
    else:
        result = allocate(x.keys, x.code, x.ndim, x.dims)
    if not on_cpu(result) or not result.size:
        return result
    copy_into(result, x)
    cdef Py_ssize_t rows = result.dims[result.ndim - 2], columns = result.dims[result.ndim - 1]
    cdef Py_ssize_t line, edge, start, count, width = result.step
    cdef Py_ssize_t k = max(-rows, min(offset, columns))
    cdef char* data = result.data
    for line in range(result.size // columns):
        edge = max(0, min(line % rows + k + lower, columns))
        start = edge if lower else 0
        count = columns - edge if lower else edge
        if is_observed():
            note_zeros(data + start * width, count, width)
        memset(data + start * width, 0, count * width)
        data += columns * width
    return result


cdef object run_tril(Kernel _self, Operator op, Keys keys, PyObject** args):
    return triangle(op, operand(args[0], keys), <object>args[1], True)


cdef object run_triu(Kernel _self, Operator op, Keys keys, PyObject** args):
    return triangle(op, operand(args[0], keys), <object>args[1], False)


empty = noted(run_empty)  # (shape, dtype, device), as are the next two
zeros = noted(run_zeros)
ones = noted(run_ones)
constant = noted(run_fill)  # (shape, value, dtype, device)
arange = noted(run_arange)  # (start, stop, step, dtype, device)
eye = noted(run_eye)  # (rows, columns, k, dtype, device)
tril = noted(run_tril)  # (x, k), as is the next
triu = noted(run_triu)

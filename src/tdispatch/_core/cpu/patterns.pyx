"""New tensors whose elements follow from their places: ranges, identities and triangles."""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport ceil, signbit
from libc.string cimport memset

import numpy as np

from tdispatch._core.copying cimport copy_into
from tdispatch._core.cpu.common cimport compiled, operand
from tdispatch._core.cpu.dtype_functions cimport Extrapolate, functions_of
from tdispatch._core.dispatch cimport Kernel, Operator
from tdispatch._core.dtypes cimport (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT64,
    INT64,
    Item,
    code_of,
    dtypes,
    pack,
)
from tdispatch._core.exchange cimport from_ndarray
from tdispatch._core.keys cimport DEVICE_SHIFT, META_ID, Keys
from tdispatch._core.strided cimport SMALL
from tdispatch._core.tensor cimport Shape, Tensor, allocate, on_cpu, read_shape

cnp.import_array()

cdef object LEAST_INT64 = -(2 ** 63), MOST_INT64 = 2 ** 63 - 1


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
    cdef Tensor result = new_range(<Keys>META_ID << DEVICE_SHIFT, start, stop, step, dtype)
    return result.size, result.dtype


cdef object run_eye(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Shape shape
    cdef Tensor result
    n_rows, n_cols, dtype = <object>args[0], <object>args[1], <object>args[3]
    cdef int code = FLOAT64 if dtype is None else code_of(<cnp.dtype>dtype)
    try:
        read_shape((n_rows, n_rows if n_cols is None else n_cols), &shape)
        result = allocate(keys, code, 2, shape.dims, True)
    except ValueError as error:
        raise ValueError(f"{op.name}: {error}") from None
    cdef Py_ssize_t row, rows = shape.dims[0], columns = shape.dims[1]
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
    cdef Py_ssize_t line, edge, width = result.step, k = max(-rows, min(offset, columns))
    cdef char* data = result.data
    for line in range(result.size // columns):
        edge = max(0, min(line % rows + k + lower, columns))
        if lower:
            memset(data + edge * width, 0, (columns - edge) * width)
        else:
            memset(data, 0, edge * width)
        data += columns * width
    return result


cdef object run_tril(Kernel _self, Operator op, Keys keys, PyObject** args):
    return triangle(op, operand(args[0], keys), <object>args[1], True)


cdef object run_triu(Kernel _self, Operator op, Keys keys, PyObject** args):
    return triangle(op, operand(args[0], keys), <object>args[1], False)


arange = compiled(run_arange)  # (start, stop, step, dtype, device)
eye = compiled(run_eye)  # (rows, columns, k, dtype, device)
tril = compiled(run_tril)  # (x, k), as is the next
triu = compiled(run_triu)

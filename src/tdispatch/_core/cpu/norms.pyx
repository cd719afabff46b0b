"""Common norms, and traces, in the steps that NumPy takes, so that the values are its own."""

from cpython.object cimport PyObject
from libc.math cimport INFINITY

import numpy as np

from tdispatch._core.base.messages import no_diagonals_error
from tdispatch._core.cpu.elementwise import Elementwise

from tdispatch._core.base.dtypes cimport COMPLEX64, FLOAT64, code_of, is_inexact, itemsizes
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.cpu.axis_views cimport diagonal_of
from tdispatch._core.cpu.reductions cimport Reduction, reduce
from tdispatch._core.kernels.numpy_backed cimport fast_path
from tdispatch._core.loops.arguments cimport apply, noted, operand
from tdispatch._core.loops.gufuncs cimport Call, Loops, add_stack, add_vectors, run_call, start_call
from tdispatch._core.loops.inner_loops cimport Loop, finish_loop
from tdispatch._core.loops.unrecorded_views cimport part, real_code
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.tensor cimport (
    NOT_FLAT,
    Tensor,
    allocate,
    finish_layout,
    is_contiguous,
    is_tensor,
    new_view,
)
from tdispatch._core.tensors.wrapping cimport as_ndarray, from_ndarray

cdef Kernel ABS = Elementwise("abs", np.absolute)
cdef Kernel ADD = Elementwise("add", np.add)
cdef Kernel CONJ = Elementwise("conj", np.conjugate)
cdef Kernel MULTIPLY = Elementwise("multiply", np.multiply)
cdef Kernel SQRT = Elementwise("sqrt", np.sqrt)
cdef Reduction SUM = Reduction(np.add)
cdef Reduction MAX = Reduction(np.maximum)
cdef Reduction MIN = Reduction(np.minimum)
cdef Loops VECDOT = Loops(np.vecdot, "(n),(n)->()")
cdef tuple LAST_AXIS = (-1,)


cdef inline Tensor as_floats(Keys keys, PyObject* value):
    """None unless there is something to compute."""
    if device_id(keys) != CPU_ID or not is_tensor(value) or not (<Tensor>value).size:
        return None
    cdef Tensor x = <Tensor>value
    return x if is_inexact(x.code) else converted(x, FLOAT64, True)


cdef Tensor along(Operator op, Keys keys, Tensor x, tuple axes, bint keepdims, double order):
    cdef Tensor squares
    if order == 2:
        if x.code < COMPLEX64:
            squares = apply(MULTIPLY, op, keys, x, x)
        else:
            squares = part(apply(MULTIPLY, op, keys, apply(CONJ, op, keys, x), x), False)
        return apply(SQRT, op, keys, reduce(SUM, op, keys, squares, axes, -1, keepdims))
    if order != 1 and abs(order) != INFINITY:
        return None
    cdef Reduction kernel = SUM if order == 1 else MAX if order > 0 else MIN
    return reduce(kernel, op, keys, apply(ABS, op, keys, x), axes, -1, keepdims)


cdef object try_vector_norm(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor x = as_floats(keys, args[0])
    cdef tuple axes = <tuple>args[1]
    if x is None or (axes is not None and len(axes) != 1):
        return None
    if axes is None and x.step == NOT_FLAT:
        x = converted(x, x.code, False)
    return along(op, keys, x, axes, <object>args[2], <object>args[3])


cdef Tensor sum_of_squares(Loop loop, Keys keys, Tensor line, int ndim):
    """Of a real vector, with `ndim` axes of size 1."""
    cdef Call call
    cdef int axis
    start_call(&call, 3)
    for axis in range(ndim):
        call.batch.dims[axis] = 1
    cdef Tensor out = allocate(keys, line.code, ndim, call.batch.dims)
    call.sizes[1] = line.size
    add_vectors(&call, line)
    add_vectors(&call, line)
    add_stack(&call, out, ndim)
    finish_loop("dot", run_call(&call, loop, line.size, "dot"))
    return out


cdef Tensor euclidean(Operator op, Keys keys, Tensor x, int ndim):
    """Of all elements, by BLAS and in the order of their memory."""
    cdef Loop loop = VECDOT.for_code(real_code(x.code))
    if loop is None:
        return None
    if not is_contiguous(x):
        x = converted(x, x.code, True)
    cdef Tensor total, line = new_view(x, 1)
    line.dims[0], line.strides[0] = x.size, itemsizes[x.code]
    finish_layout(line)
    if x.code < COMPLEX64:
        total = sum_of_squares(loop, keys, line, ndim)
    else:
        total = sum_of_squares(loop, keys, part(line, False), ndim)
        total = apply(ADD, op, keys, total, sum_of_squares(loop, keys, part(line, True), ndim))
    return apply(SQRT, op, keys, total)


cdef object try_norm(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor x = as_floats(keys, args[0])
    order, axes, keepdims = <object>args[1], <object>args[2], <object>args[3]
    if x is None:
        return None
    if axes is None and (order is None or (x.ndim == 1 and <double>order == 2)):
        return euclidean(op, keys, x, x.ndim if keepdims is True else 0)
    cdef Py_ssize_t count = x.ndim if axes is None else len(<tuple>axes)
    if count == 1 or (count == 2 and order is None):
        return along(op, keys, x, axes, keepdims, 2 if order is None else <double>order)
    return None


cdef object run_trace(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor x = operand(args[0], keys)
    if x.ndim < 2:
        raise no_diagonals_error(op.name, x.shape)
    cdef int code = -1 if args[2] == <PyObject*>None else code_of(<object>args[2])
    cdef Tensor diagonal = diagonal_of(x, <object>args[1], x.ndim - 2, x.ndim - 1)
    if device_id(keys) == CPU_ID and (code >= 0 or not diagonal.size):
        # For NumPy's warnings about the cast, and its layout.
        return from_ndarray(np.asarray(as_ndarray(diagonal).sum(-1, <object>args[2])))
    return reduce(SUM, op, keys, diagonal, LAST_AXIS, code, False)


vector_norm = fast_path(try_vector_norm, is_noted=True)  # (x, axis, keepdims, ord)
norm = fast_path(try_norm, is_noted=True)  # (x, ord, axis, keepdims)
trace = noted(run_trace)  # (x, offset, dtype)

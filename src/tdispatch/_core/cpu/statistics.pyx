"""The mean, the variance and the standard deviation, by the same steps as NumPy's."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

import numpy as np

from tdispatch._core.cpu.elementwise import Elementwise

from tdispatch._core.base.dtypes cimport (
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    code_of,
    dtypes,
    is_inexact,
    itemsizes,
)
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.base.observers cimport is_observed
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.cpu.reductions cimport Reduction, axis_mask, drop_axes, keep_axes, reduce_to
from tdispatch._core.cpu.reductions_large cimport BUFFER
from tdispatch._core.loops.arguments cimport apply, noted, operand
from tdispatch._core.loops.inner_loops cimport Loop, run_loop_on_line
from tdispatch._core.loops.ufuncs cimport UfuncKernel
from tdispatch._core.loops.unrecorded_views cimport part, real_code
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.noting cimport note_copy
from tdispatch._core.tensors.tensor cimport Shape, Tensor, allocate
from tdispatch._core.tensors.wrapping cimport as_ndarray, from_ndarray

cnp.import_array()

cdef Reduction SUM = Reduction(np.add)
cdef Kernel ADD = Elementwise("add", np.add)
cdef Kernel SUBTRACT = Elementwise("subtract", np.subtract)
cdef Kernel DIVIDE = Elementwise("divide", np.divide)
cdef UfuncKernel SQUARE = Elementwise("square", np.square)
cdef Kernel SQRT = Elementwise("sqrt", np.sqrt)


cdef inline Tensor with_code(Tensor x, int code):
    return x if x.code == code else converted(x, code, True)


cdef Tensor divided(Operator op, Keys keys, Tensor total, double count):
    """In double precision, which holds any count."""
    cdef Tensor divisor = allocate(keys, FLOAT64, 0, NULL)
    if is_observed():
        note_copy(divisor.data, <char*>&count, 1, sizeof(count))
    (<double*>divisor.data)[0] = count
    return apply(DIVIDE, op, keys, total, divisor)


cdef double count_along(Tensor x, uint64_t reduced) noexcept:
    cdef double count = 1
    cdef int axis
    for axis in range(x.ndim):
        if reduced >> axis & 1:
            count *= x.dims[axis]
    return count


cdef inline int averaged_code(Tensor x, object dtype) except -1:
    if dtype is not None:
        return code_of(<cnp.dtype>dtype)
    return x.code if is_inexact(x.code) else FLOAT64


cdef inline bint takes(Tensor x, int code) except -1:
    """NumPy gets the rest, and so also gives its warnings about an empty tensor."""
    return 0 < x.size and SUM.loop_for(code).function != NULL


cdef object run_mean(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor out, x = operand(args[0], keys)
    cdef Shape kept
    cdef uint64_t reduced = axis_mask(op, <tuple>args[1], x.ndim)
    cdef bint keepdims = <object>args[3] is True
    cdef int code = averaged_code(x, <object>args[2])
    cdef int summed = FLOAT32 if code == FLOAT16 and args[2] == <PyObject*>None else code
    keep_axes(&kept, x, reduced)
    if device_id(keys) != CPU_ID:
        out = allocate(keys, code, kept.ndim, kept.dims)
    elif takes(x, summed):
        out = reduce_to(SUM, x, &kept, summed, keys)
        out = divided(op, keys, out, count_along(x, reduced))
        out = with_code(with_code(out, summed), code)
    else:
        array = as_ndarray(x).mean(<object>args[1], <object>args[2], keepdims=keepdims)
        return from_ndarray(cnp.PyArray_FROM_O(array))
    if not keepdims:
        drop_axes(out, reduced)
    return out


mean = noted(run_mean)  # (x, axis, dtype, keepdims)


@cython.final
cdef class Spread(Kernel):
    """The kernel of var, or with `root` of std: `(x, axis, dtype, correction, ddof, keepdims)`."""

    cdef bint root

    def __cinit__(self, *, bint root):
        self.function, self.is_noted = <KernelFunction>run_spread, True
        self.root = root


cdef object run_spread(Spread self, Operator op, Keys keys, PyObject** args):
    cdef Tensor out, x = operand(args[0], keys)
    cdef Shape kept
    cdef uint64_t reduced = axis_mask(op, <tuple>args[1], x.ndim)
    cdef double correction = <object>args[3], ddof = <object>args[4]
    cdef double count = count_along(x, reduced)
    cdef bint keepdims = <object>args[5] is True
    cdef int averaged = averaged_code(x, <object>args[2])
    cdef int code = real_code(averaged) if args[2] == <PyObject*>None else averaged
    if correction and ddof:
        raise ValueError(f"{op.name}: 'correction' and 'ddof' mean the same. Give only one")
    if not is_inexact(averaged) or averaged < COMPLEX64 <= x.code:
        raise TypeError(
            f"{op.name}: 'dtype' must be able to hold the mean of a {x.dtype} tensor, "
            f"got {dtypes[averaged]}"
        )
    correction += ddof
    keep_axes(&kept, x, reduced)
    if device_id(keys) != CPU_ID:
        out = allocate(keys, code, kept.ndim, kept.dims)
    elif count > correction and takes(x, averaged) and takes(x, code) and (
        x.size <= BUFFER or averaged < COMPLEX64  # NumPy squares both parts in place
    ):
        out = divided(op, keys, reduce_to(SUM, x, &kept, averaged, keys), count)
        out = squared_magnitude(op, keys, apply(SUBTRACT, op, keys, x, with_code(out, averaged)))
        out = divided(op, keys, reduce_to(SUM, out, &kept, code, keys), count - correction)
        out = with_code(out, code)
        if self.root:
            out = apply(SQRT, op, keys, out)
    else:
        array = (np.std if self.root else np.var)(
            as_ndarray(x), <object>args[1], <object>args[2], ddof=correction, keepdims=keepdims
        )
        return from_ndarray(cnp.PyArray_FROM_O(array))
    if not keepdims:
        drop_axes(out, reduced)
    return out


cdef Tensor squared_magnitude(Operator op, Keys keys, Tensor x):
    """Of a new tensor, which is dense in whatever order, and may be overwritten."""
    cdef PyObject* argument = <PyObject*>x
    cdef char* data[2]
    cdef Py_ssize_t[2] steps = [itemsizes[x.code], itemsizes[x.code]]
    cdef Loop loop
    if x.code < COMPLEX64:
        loop, data[0], data[1] = SQUARE.loop_for(&argument), x.data, x.data
        if x.size <= BUFFER or loop.function == NULL:
            return apply(SQUARE, op, keys, x)
        run_loop_on_line(loop, "square", 1, data, x.size, steps)
        return x
    cdef Tensor real = part(x, False), imag = part(x, True)
    return apply(ADD, op, keys, apply(SQUARE, op, keys, real), apply(SQUARE, op, keys, imag))

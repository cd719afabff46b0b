# cython: binding=False
"""Long sums that stay accurate: the one way in which the engine and the formulas add many terms.

A running sum rounds at every term, so float16 ones stop growing at 2048, and a million float32
terms drift by 1%. Past a few terms a sum is therefore taken in double precision. It may stay so:
the engine rounds a gradient to its tensor's dtype when it is complete.
"""

from cpython.pyport cimport PY_SSIZE_T_MAX

import numpy as np

from tdispatch._core.base import upcalls
from tdispatch._core.base.observers import as_one_step
from tdispatch.errors import MissingDtypeError

from tdispatch._core.base.dtypes cimport COMPLEX128, FLOAT64, dtypes
from tdispatch._core.base.keys cimport META_ID, device_id, device_of
from tdispatch._core.tensors.strided cimport broadcast
from tdispatch._core.tensors.tensor cimport Shape, on_cpu
from tdispatch._core.tensors.wrapping cimport as_ndarray

cdef enum:
    LONG_PRODUCT = 1 << 10  # terms
    LONG_LARGE_PRODUCT = 1 << 16
    LARGE_SIDE = 32


cdef int wide_code(Tensor x) except -1:
    """The most precise dtype of its kind that the backend of an inexact tensor can compute in."""
    cdef int code = FLOAT64 if x.code < COMPLEX64 else COMPLEX128
    if device_id(x.keys) <= META_ID:
        return code
    backend = device_of(x.keys).backend
    while code > x.code and (backend.xp is not None or backend.fallback):
        try:
            backend.own_dtype(dtypes[code])
            return code
        except MissingDtypeError:
            code -= 1
    return x.code


cpdef Tensor widened(Tensor x, Py_ssize_t terms):
    """x in a dtype in which sums of so many terms are accurate. It may be x itself."""
    if x is None:
        raise TypeError("expected a Tensor, got None")
    cdef int code = wide_code(x) if drifts(x.code, terms) else x.code
    return x if code == x.code else upcalls.cast(x, dtypes[code])


cpdef Tensor wide(Tensor x):
    """x in double precision, or as near to that as its backend comes. Integers stay as they are."""
    return widened(x, PY_SSIZE_T_MAX)


cpdef Tensor wide_if_half(Tensor x):
    """For steps that only float16 is too narrow for, such as dividing by a count."""
    return wide(x) if x is None or x.code == FLOAT16 else x  # which refuses None


cpdef Tensor summed(Tensor x, tuple axes, bint keepdims=False):
    """The sum over some axes, or with None over all, in the dtype that `widened` would choose."""
    cdef Py_ssize_t axis, terms = 1
    if x is None:
        raise TypeError("expected a Tensor, got None")
    if axes is None:
        terms = x.size
    else:
        for axis in axes:
            if -x.ndim <= axis < x.ndim:  # `sum` refuses any other
                terms *= x.dims[axis + x.ndim if axis < 0 else axis]
    if drifts(x.code, terms):
        return upcalls.sum(x, axes, dtypes[wide_code(x)], keepdims=keepdims)
    return upcalls.sum(x, axes, keepdims=True) if keepdims else upcalls.sum(x, axes)


cpdef object long_product(Tensor x1, Tensor x2):
    """`x1 @ x2` for a formula: accurate however many terms it sums.

    BLAS keeps many partial sums, and most in a product of large matrices. So widening, which
    doubles the time, starts later than it does for a plain sum.
    """
    if x1 is None or x2 is None:
        raise TypeError("expected a Tensor, got None")
    cdef Py_ssize_t terms = x1.dims[x1.ndim - 1] if x1.ndim else 0
    cdef bint is_large = (
        x1.ndim > 1 and x2.ndim > 1
        and min(x1.dims[x1.ndim - 2], x2.dims[x2.ndim - 1]) >= LARGE_SIDE
    )
    if terms == 1 and x1.ndim > 1 and x2.ndim > 1:  # BLAS is slow at these, above all in a stack
        return x1 * x2
    if terms > (LONG_LARGE_PRODUCT if is_large else LONG_PRODUCT):
        x1, x2 = widened(x1, terms), widened(x2, terms)
    return upcalls.matmul(x1, x2)


cdef int add_into(Tensor total, object term) except -1:
    """`total += term`. Along an axis that is broadcast, the one element gets the sum."""
    cdef int axis
    cdef tuple repeated = ()
    for axis in range(total.ndim if on_cpu(total) else 0):
        if total.strides[axis] == 0 and total.dims[axis] > 1:
            repeated += (axis,)
    if repeated:
        total = total[tuple([slice(1 if axis in repeated else None) for axis in range(total.ndim)])]
        term = summed(<Tensor?>term, repeated, True)
    total += term
    return 0


cdef Py_ssize_t most_repeats(tuple indices, int code, bint distinct) except -1:
    """At most how many terms these index arrays send to one place.

    If `distinct` indices are known to name distinct places, a sort may show that they are few.
    """
    cdef Shape shape
    cdef Tensor index
    cdef Py_ssize_t count = 1
    cdef int axis
    shape.ndim = 0
    for index in indices:
        broadcast(&shape, index)
    for axis in range(shape.ndim):
        count *= shape.dims[axis]
    if distinct and len(indices) == 1 and drifts(code, count) and on_cpu(index):
        return as_one_step(count_repeats, index)
    return count


def count_repeats(Tensor index not None):
    return int(np.unique_counts(as_ndarray(index)).counts.max())

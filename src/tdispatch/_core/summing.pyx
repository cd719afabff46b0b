"""Long sums that stay accurate: the one way in which the engine and the formulas add many terms.

A running sum rounds at every term, so float16 ones stop growing at 2048, and a million float32
terms drift by 1%. Past a few terms a sum is therefore taken in double precision. It may stay so:
the engine rounds a gradient to its tensor's dtype when it is complete.
"""

from tdispatch._core import services
from tdispatch.errors import MissingDtypeError

from tdispatch._core.dtypes cimport COMPLEX128, FLOAT64, dtypes
from tdispatch._core.keys cimport device_of
from tdispatch._core.tensor cimport is_strided


cdef int wide_code(Tensor x) except -1:
    """The most precise dtype of its kind that the backend of an inexact tensor can compute in."""
    cdef int code = FLOAT64 if x.code < COMPLEX64 else COMPLEX128
    if is_strided(x.keys):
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
    return x if code == x.code else services.cast(x, dtypes[code])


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
        return services.sum(x, axes, dtypes[wide_code(x)], keepdims=keepdims)
    return services.sum(x, axes, keepdims=True) if keepdims else services.sum(x, axes)

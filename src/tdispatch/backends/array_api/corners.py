"""NumPy's values in corners that the standard leaves open, or that a library is known to cut.

Each function here wraps the library's own of that name, for a library that does not follow NumPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any
Function = Callable[..., Array]


def _dtype_of(x1: Any, x2: Any) -> Any:
    """One of the two may be a Python number."""
    return (x1 if hasattr(x1, "dtype") else x2).dtype


def _floor_divide(xp: Any, fn: Function, x1: Any, x2: Any) -> Array:
    """An integer divided by 0 is 0. An error with another cause comes again."""
    try:
        return fn(x1, x2)
    except (ArithmeticError, RuntimeError):
        if xp.numpy_dtype(_dtype_of(x1, x2)).kind not in "iu":
            raise
    x2 = xp.asarray(x2, dtype=_dtype_of(x1, x2))
    result = fn(x1, xp.where(x2 == 0, xp.ones_like(x2), x2))
    return xp.where(x2 == 0, xp.zeros_like(result), result)


def _remainder(xp: Any, fn: Function, x1: Any, x2: Any) -> Array:
    """Vector code gives NaN where the quotient overflows. Multiples of x2 then go first."""
    result = _floor_divide(xp, fn, x1, x2)
    dtype = xp.numpy_dtype(result.dtype)
    if dtype.kind != "f":
        return result
    x1, x2 = (xp.asarray(x, dtype=result.dtype) for x in (x1, x2))
    if not xp.can_peek(result) or not xp.any(xp.isnan(result)):
        return xp.copysign(result, x2)  # of a 0 too
    rest, size, scale = xp.abs(x1), xp.abs(x2), 2.0 ** (np.finfo(dtype).maxexp * 3 // 4)
    with np.errstate(all="ignore"):
        for multiple in (size * scale * scale, size * scale, size):
            rest = fn(rest, multiple)
        return xp.copysign(xp.where(xp.isnan(result), fn(xp.copysign(rest, x1), x2), result), x2)


def _pow(xp: Any, fn: Function, x1: Any, x2: Any) -> Array:
    dtype = _dtype_of(x1, x2)
    # A number may take a short cut: to 1 / sqrt, which differs at -0 and -inf, or to a check
    # that NumPy makes only of elements.
    if not hasattr(x2, "dtype") and (x2 == -0.5 or 0 in x1.shape):
        x2 = xp.asarray(x2, dtype=dtype)
    result = fn(x1, x2)
    if xp.numpy_dtype(dtype).kind != "c":
        return result
    return xp.where(xp.asarray(x2 == 0), xp.ones_like(result), result)  # even of 0


def _searchsorted(xp: Any, fn: Function, x1: Array, x2: Array, side: str = "left") -> Array:
    """NaN comes last, where `sort` puts it."""
    if xp.numpy_dtype(x1.dtype).kind != "f":
        return fn(x1, x2, side=side)
    first, second = (xp.where(xp.isnan(x), xp.full_like(x, np.inf), x) for x in (x1, x2))
    places = fn(first, second, side=side)
    numbers = xp.sum(xp.cast(~xp.isnan(x1), places.dtype), dtype=places.dtype)
    of_nan = numbers if side == "left" else xp.full_like(numbers, x1.shape[0])
    return xp.where(xp.isnan(x2), of_nan, xp.minimum(places, numbers))


WRAPPERS: dict[str, Function] = {
    "floor_divide": _floor_divide,
    "pow": _pow,
    "remainder": _remainder,
    "searchsorted": _searchsorted,
}

"""NumPy's ufuncs beyond the standard, for a library that has only the standard."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any


def _cbrt(xp: Any, x: Array) -> Array:
    size = xp.abs(x)
    root = size ** (1 / 3)
    is_plain = xp.isfinite(size) & (size != 0)
    safe, size = (xp.where(is_plain, y, xp.ones_like(y)) for y in (root, size))
    return xp.copysign(root + (size / safe / safe - safe) / 3, x)  # Newton's step: 1 / 3 is rounded


def _fmod(xp: Any, x1: Array, x2: Array) -> Array:
    if xp.numpy_dtype(x1.dtype).kind == "f":
        return xp.copysign(xp.remainder(xp.abs(x1), xp.abs(x2)), x1)
    rest = xp.remainder(x1, x2)  # the least integer has no `abs`
    return xp.where((rest != 0) & ((x1 < 0) != (x2 < 0)), rest - x2, rest)


def _ldexp(xp: Any, x1: Array, x2: Array) -> Array:
    """In three steps, since the power alone may be out of range where the result is not."""
    bound = 3 * (np.finfo(xp.numpy_dtype(x1.dtype)).maxexp - 2)
    x2 = xp.clip(x2, -bound, bound)
    third = x2 // 3
    for exponent in (third, third, x2 - 2 * third):
        x1 = x1 * 2.0 ** xp.cast(exponent, x1.dtype)
    return x1


def _ignoring_nan(name: str) -> Callable[..., Array]:
    return lambda xp, x1, x2: getattr(xp, name)(
        xp.where(x1 != x1, x2, x1), xp.where(x2 != x2, x1, x2)
    )


FORMULAS: dict[np.ufunc, Callable[..., Array]] = {
    np.cbrt: _cbrt,
    np.deg2rad: lambda _xp, x: x * (math.pi / 180),
    np.exp2: lambda _xp, x: 2.0**x,
    np.fabs: lambda xp, x: xp.abs(x),
    np.fmax: _ignoring_nan("maximum"),
    np.fmin: _ignoring_nan("minimum"),
    np.fmod: _fmod,
    np.heaviside: lambda xp, x1, x2: xp.where(x1 == 0, x2, (xp.sign(x1) + 1) / 2),
    np.ldexp: _ldexp,
    np.logaddexp2: lambda xp, *xs: xp.logaddexp(*(x * math.log(2) for x in xs)) / math.log(2),
    np.rad2deg: lambda _xp, x: x * (180 / math.pi),
}


def call(xp: Any, ufunc: np.ufunc, *operands: Any) -> Array:
    """A Python number among the operands has the dtype of the other."""
    dtype = next(x.dtype for x in operands if hasattr(x, "dtype"))
    arrays = [x if hasattr(x, "dtype") else xp.asarray(x, dtype=dtype) for x in operands]
    return FORMULAS[ufunc](xp, *arrays)

"""Elementwise functions that are no ufuncs."""

import math
from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.namespaces import ops
from tdispatch.operators._declare import core
from tdispatch.operators._operands import written_to
from tdispatch.operators._rules import inexact
from tdispatch.operators.numpy_functions._table import Out, Weak, implements, tensor
from tdispatch.operators.numpy_functions._tools import cast

_TERMS = 9  # of the series for sin(y) / y, which then holds to rounding where |y| < 1


@implements()
def sinc(x: Tensor) -> Any:
    """Near 0 by its series: the derivatives of the quotient lose all their digits there."""
    y = math.pi * x
    is_small = abs(y.detach()) < 1
    near, far = core.where(is_small, y, 0), core.where(is_small, 1, y)
    series, squares = core.ones_like(y), near * near
    for n in range(2 * _TERMS, 0, -2):
        series = 1 - series * squares / (n * (n + 1))
    return core.where(is_small, series, core.sin(far) / far)


@implements()
def i0(x: Tensor) -> Any:
    if x.dtype.kind == "c":
        return NotImplemented
    return cast(ops.core.special_i0(x), inexact(x).dtype)


@implements()
def angle(z: Tensor, deg: bool = False) -> Any:
    radians = core.atan2(z.imag, z.real) if z.dtype.kind == "c" else core.atan2(0, z)
    return radians * (180 / math.pi) if deg else radians


@implements()
def fix(x: Tensor, out: Out = None) -> Any:
    return core.trunc(x)


@implements("round", "around")
def round(a: Tensor, decimals: int = 0, out: Out = None) -> Any:
    return core.round(a, decimals)


@implements()
def clip(
    a: Tensor,
    a_min: Weak = None,
    a_max: Weak = None,
    out: Any = None,
    *,
    min: Weak = None,
    max: Weak = None,
) -> Any:
    """Only for `out`. Every other call that means something has a route."""
    given = [pair for pair in ((a_min, a_max), (min, max)) if any(x is not None for x in pair)]
    if type(out) is not Tensor or len(given) != 1:
        return NotImplemented
    return written_to(out, core.broadcast_to(core.clip(a, *given[0]), out.shape), "numpy.clip")


def _finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    largest = float(np.finfo(x.dtype).max)
    result = core.where(core.isnan(x), nan, x)
    result = core.where(x == math.inf, largest if posinf is None else posinf, result)
    return cast(core.where(x == -math.inf, -largest if neginf is None else neginf, result), x.dtype)


@implements()
def nan_to_num(
    x: Any, copy: bool | None = True, nan: Weak = 0.0, posinf: Weak = None, neginf: Weak = None
) -> Any:
    if type(x) is not Tensor and not copy:
        return NotImplemented
    x = tensor(x)
    result = core.copy(x) if copy else x
    if x.dtype.kind in "fc":
        for part in (result.real, result.imag) if x.dtype.kind == "c" else (result,):
            part[...] = _finite(part, nan, posinf, neginf)
    return result


def _is_infinity(x: Tensor, infinity: float) -> Any:
    if x.dtype.kind == "c":
        raise TypeError("a complex infinity has no sign")
    return x == infinity


@implements()
def isposinf(x: Tensor, out: Out = None) -> Any:
    return _is_infinity(x, math.inf)


@implements()
def isneginf(x: Tensor, out: Out = None) -> Any:
    return _is_infinity(x, -math.inf)


@implements()
def iscomplex(x: Tensor) -> Any:
    return core.imag(x) != 0


@implements()
def isreal(x: Tensor) -> Any:
    return core.imag(x) == 0


@implements()
def real_if_close(a: Tensor, tol: float = 100) -> Any:
    if a.dtype.kind != "c":
        return a
    bound = tol * float(np.finfo(a.dtype).eps) if tol > 1 else tol
    return a.real if core.all(abs(a.imag.detach()) < bound) else a

"""Integrals of elementary functions: exponential, trigonometric, Fresnel's and the dilogarithm."""

import math
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.special._loops import by_scipy
from tdispatch.operators.special._pieces import polynomial, split

_EXPREL = tuple(1 / math.factorial(k + 1) for k in range(24))
_SINC = _EXPREL[::2]  # in -x ** 2


def _expn_slope(n: Tensor, x: Tensor, result: Tensor) -> Any:
    """SciPy has no order below 0, where the function is exp(-x) / x."""
    is_first = n < 1
    first, other = split(is_first, x, 1, 1)
    lower = expn(core.where(is_first, 0, core.trunc(n) - 1), other)
    return -core.where(is_first, core.where(is_first, result, 0) * (1 + 1 / first), lower)


def _sici_slopes(x: Tensor) -> tuple[Any, Any]:
    is_small = abs(x) < 1
    small, large = split(is_small, x, 0, 1)
    angle = core.where(core.isinf(x), 0, x)
    sinc = core.where(is_small, polynomial(_SINC, -small * small), core.sin(angle) / large)
    return sinc, core.cos(angle) / x


def _fresnel_slopes(x: Tensor) -> tuple[Any, Any]:
    angle = math.pi / 2 * x * x
    return core.sin(angle), core.cos(angle)


def _spence_slope(x: Tensor) -> Any:
    """log(x) / (1 - x), which is -1 / exprel(log(x))."""
    logarithm = core.log(x)
    is_small = abs(logarithm) < 1
    small, large = split(is_small, logarithm, 0, 1)
    return core.where(
        is_small, -1 / polynomial(_EXPREL, small), large / core.where(is_small, 1, 1 - x)
    )


exp1 = by_scipy("exp1(x)", "The integral of exp(-t) / t from x on.", x=lambda x: -core.exp(-x) / x)
expi = by_scipy("expi(x)", "The integral of exp(t) / t up to x.", x=lambda x: core.exp(x) / x)
expn = by_scipy(
    "expn(n, x)", "The integral of exp(-x * t) / t ** n from 1 on, for whole n.", x=_expn_slope
)
sici = by_scipy("sici(x)", "The sine and cosine integrals.", results="si, ci", x=_sici_slopes)
fresnel = by_scipy(
    "fresnel(x)",
    "The integrals of sin(pi * t ** 2 / 2) and cos(pi * t ** 2 / 2) from 0 to x.",
    results="S, C",
    x=_fresnel_slopes,
)
spence = by_scipy("spence(x)", "The dilogarithm of 1 - x.", x=_spence_slope)

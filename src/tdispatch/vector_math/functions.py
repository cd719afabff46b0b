"""The built-ins that have vector code, and the operands that it is given.

For an ordinary operand, no loop of NumPy's raises a flag, not even for a term of its polynomial,
and libmvec needs no scalar code. The bounds leave a margin, since the rest is only slower.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from tdispatch._core.cpu.special import expit
from tdispatch._core.loops.vector_ufuncs import vector_ufunc


class Range(NamedTuple):
    """From `low` to `high`, without what is nearer to 0 than `tiny` and yet not 0."""

    low: float
    high: float
    tiny: float


class Function(NamedTuple):
    name: str  # of the built-in
    plain: np.ufunc
    symbol: str  # libmvec's function, by its name in C
    float32: Range
    float64: Range
    recipe: str = "one input"


_TINY, _HUGE = (2.0**-24, 2.0**-100), (2.0**24, 2.0**100)
_LEAST, _MOST = (2.0**-120, 2.0**-1000), (2.0**120, 2.0**1000)
_BELOW_ONE = (1 - 2.0**-24, 1 - 2.0**-53)
_EXPONENTIAL, _PERIODIC = (80, 700), (1e4, 2.0**22)

Pair = tuple[float, float]  # for float32 and float64


def _between(low: Pair, high: Pair, tiny: Pair = _TINY) -> tuple[Range, Range]:
    return Range(low[0], high[0], tiny[0]), Range(low[1], high[1], tiny[1])


def _within(high: Pair) -> tuple[Range, Range]:
    return _between((-high[0], -high[1]), high)


FUNCTIONS = (
    Function("exp", np.exp, "exp", *_within(_EXPONENTIAL)),
    Function("expm1", np.expm1, "expm1", *_within(_EXPONENTIAL)),
    Function("special_expit", expit, "exp", *_within(_EXPONENTIAL), "logistic"),
    Function("log", np.log, "log", *_between(_LEAST, _MOST, _LEAST)),
    Function("log2", np.log2, "log2", *_between(_LEAST, _MOST, _LEAST)),
    Function("log10", np.log10, "log10", *_between(_LEAST, _MOST, _LEAST)),
    Function("log1p", np.log1p, "log1p", *_between((-_BELOW_ONE[0], -_BELOW_ONE[1]), _HUGE)),
    Function("sin", np.sin, "sin", *_within(_PERIODIC)),
    Function("cos", np.cos, "cos", *_within(_PERIODIC)),
    Function("tan", np.tan, "tan", *_within(_PERIODIC)),
    Function("asin", np.arcsin, "asin", *_within((1, 1))),
    Function("acos", np.arccos, "acos", *_within((1, 1))),
    Function("atan", np.arctan, "atan", *_within(_HUGE)),
    Function("sinh", np.sinh, "sinh", *_within(_EXPONENTIAL)),
    Function("cosh", np.cosh, "cosh", *_within(_EXPONENTIAL)),
    Function("tanh", np.tanh, "tanh", *_within(_HUGE)),
    Function("asinh", np.arcsinh, "asinh", *_within(_HUGE)),
    Function("acosh", np.arccosh, "acosh", *_between((1, 1), _HUGE)),
    Function("atanh", np.arctanh, "atanh", *_within(_BELOW_ONE)),
    Function("atan2", np.arctan2, "atan2", *_within(_HUGE), "two inputs"),
    Function("hypot", np.hypot, "hypot", *_within(_HUGE), "two inputs"),
    Function("pow", np.power, "pow", *_within((120, 1000)), "power"),  # as binary exponents
)


@cache
def ufunc_of(function: Function, vector_bytes: int) -> np.ufunc | None:
    """None where libmvec lacks the function, or the processor vectors of this width."""
    ranges = function.float32, function.float64
    return vector_ufunc(function.plain, function.symbol, function.recipe, ranges, vector_bytes)

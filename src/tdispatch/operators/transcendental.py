"""Elementwise exponentials, logarithms, and circular and hyperbolic functions."""

import math
from typing import Any

import numpy as np

from tdispatch._core.formulas import conjugate
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import elementwise
from tdispatch.operators._rules import nonzero_or_one
from tdispatch.operators.arithmetic import sqrt, square

__all__ = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "exp", "expm1",
    "hypot", "log", "log1p", "log2", "log10", "logaddexp", "sin", "sinh", "tan", "tanh",
]  # fmt: skip

exp = elementwise(
    "exp", np.exp, "e ** x.", derivative={"x": lambda grad, result: grad * conjugate(result)}
)
expm1 = elementwise(
    "expm1",
    np.expm1,
    "e ** x - 1, accurate near 0.",
    derivative={"x": lambda grad, x: grad * conjugate(exp(x))},
)
log = elementwise(
    "log", np.log, "The natural logarithm.", derivative={"x": lambda grad, x: grad / conjugate(x)}
)
log1p = elementwise(
    "log1p",
    np.log1p,
    "log(1 + x), accurate near 0.",
    derivative={"x": lambda grad, x: grad / conjugate(1 + x)},
)
log2 = elementwise(
    "log2",
    np.log2,
    "The logarithm to base 2.",
    derivative={"x": lambda grad, x: grad / conjugate(x * math.log(2))},
)
log10 = elementwise(
    "log10",
    np.log10,
    "The logarithm to base 10.",
    derivative={"x": lambda grad, x: grad / conjugate(x * math.log(10))},
)
logaddexp = elementwise(
    "logaddexp",
    np.logaddexp,
    "log(exp(x1) + exp(x2)), without overflow.",
    derivative={
        "x1": lambda grad, x1, x2: grad * exp(-logaddexp(0, x2 - x1)),
        "x2": lambda grad, x1, x2: grad * exp(-logaddexp(0, x1 - x2)),
    },
)

sin = elementwise(
    "sin", np.sin, "The sine.", derivative={"x": lambda grad, x: grad * conjugate(cos(x))}
)
cos = elementwise(
    "cos", np.cos, "The cosine.", derivative={"x": lambda grad, x: -grad * conjugate(sin(x))}
)
tan = elementwise(
    "tan",
    np.tan,
    "The tangent.",
    derivative={"x": lambda grad, result: grad * conjugate(1 + square(result))},
)
asin = elementwise(
    "asin",
    np.arcsin,
    "The inverse sine.",
    derivative={"x": lambda grad, x: grad / conjugate(sqrt((1 - x) * (1 + x)))},
)
acos = elementwise(
    "acos",
    np.arccos,
    "The inverse cosine.",
    derivative={"x": lambda grad, x: -grad / conjugate(sqrt((1 - x) * (1 + x)))},
)
atan = elementwise(
    "atan",
    np.arctan,
    "The inverse tangent.",
    derivative={"x": lambda grad, x: grad / conjugate(1 + square(x))},
)


def _over_squares(value: Tensor, x1: Tensor, x2: Tensor) -> Any:
    radius = nonzero_or_one(hypot(x1, x2))
    return value / radius / radius


atan2 = elementwise(
    "atan2",
    np.arctan2,
    "The angle of the point (x2, x1).",
    derivative={
        "x1": lambda grad, x1, x2: grad * _over_squares(x2, x1, x2),
        "x2": lambda grad, x1, x2: -grad * _over_squares(x1, x1, x2),
    },
)
hypot = elementwise(
    "hypot",
    np.hypot,
    "sqrt(x1 ** 2 + x2 ** 2), without overflow. Its gradient at (0, 0) is 0.",
    derivative={
        "x1": lambda grad, x1, result: grad * (x1 / nonzero_or_one(result)),
        "x2": lambda grad, x2, result: grad * (x2 / nonzero_or_one(result)),
    },
)

sinh = elementwise(
    "sinh",
    np.sinh,
    "The hyperbolic sine.",
    derivative={"x": lambda grad, x: grad * conjugate(cosh(x))},
)
cosh = elementwise(
    "cosh",
    np.cosh,
    "The hyperbolic cosine.",
    derivative={"x": lambda grad, x: grad * conjugate(sinh(x))},
)
tanh = elementwise(
    "tanh",
    np.tanh,
    "The hyperbolic tangent.",
    derivative={"x": lambda grad, result: grad * conjugate(1 - square(result))},
)
asinh = elementwise(
    "asinh",
    np.arcsinh,
    "The inverse of sinh.",
    derivative={"x": lambda grad, result: grad / conjugate(cosh(result))},
)
acosh = elementwise(
    "acosh",
    np.arccosh,
    "The inverse of cosh.",
    derivative={"x": lambda grad, x: grad / conjugate(sqrt(x - 1) * sqrt(x + 1))},
)
atanh = elementwise(
    "atanh",
    np.arctanh,
    "The inverse of tanh.",
    derivative={"x": lambda grad, x: grad / conjugate((1 - x) * (1 + x))},
)

"""Elementwise exponentials, logarithms, and circular and hyperbolic functions."""

import math
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core, elementwise
from tdispatch.operators._overflow import is_in_range, relative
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
    derivative={"x": lambda grad, x: grad * conjugate(exp(wide(x)))},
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
    derivative={"x": lambda grad, x: grad / conjugate(x) / math.log(2)},
)
log10 = elementwise(
    "log10",
    np.log10,
    "The logarithm to base 10.",
    derivative={"x": lambda grad, x: grad / math.log(10) / conjugate(x)},
)


def gap_to(other: Tensor, x: Tensor) -> Any:
    """`other - x`, which is 0 for tied infinities."""
    tied = core.isinf(x) & (x == other)
    return core.where(tied, 0, wide(other)) - core.where(tied, 0, wide(x))


def _logaddexp_by(x: Tensor, other: Tensor, grad: Tensor) -> Any:
    return grad * exp(-logaddexp(0, gap_to(other, x)))


logaddexp = elementwise(
    "logaddexp",
    np.logaddexp,
    "log(exp(x1) + exp(x2)), without overflow. Tied infinities share the gradient.",
    derivative={
        "x1": lambda grad, x1, x2: _logaddexp_by(x1, x2, grad),
        "x2": lambda grad, x1, x2: _logaddexp_by(x2, x1, grad),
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
    derivative={"x": lambda grad, result: grad + grad * conjugate(result) * conjugate(result)},
)


def _on_side(root: Tensor, side: Tensor) -> Any:
    """On a branch cut the root is imaginary, and this gives it the sign of `side`.

    The sign of a zero in x chose the side. Arithmetic on x loses it, so callers read the result.
    """
    return core.where((root.real == 0) & (root.imag * side < 0), -root, root)


def _cosine(sine: Tensor, angle: Tensor) -> Any:
    """`cos(angle)`, but from its sine, which has not been rounded."""
    if sine.dtype.kind != "c":
        return sqrt((1 - sine) * (1 + sine))
    return _on_side(sqrt(1 - sine) * sqrt(1 + sine), -core.sign(angle.real * angle.imag))


def _atan_derivative(grad: Tensor, x: Tensor) -> Any:
    if x.dtype.kind == "c":
        turned = 1j * conjugate(wide(x))
        return grad / (1 + turned) / (1 - turned)
    radius = hypot(1, x)
    return grad / radius / radius


asin = elementwise(
    "asin",
    np.arcsin,
    "The inverse sine.",
    derivative={"x": lambda grad, x, result: grad / conjugate(_cosine(x, result))},
)
acos = elementwise(
    "acos",
    np.arccos,
    "The inverse cosine.",
    derivative={"x": lambda grad, x, result: -grad / conjugate(_cosine(x, math.pi / 2 - result))},
)
atan = elementwise("atan", np.arctan, "The inverse tangent.", derivative={"x": _atan_derivative})


def _over_radius(x: Tensor, other: Tensor, radius: Tensor) -> Any:
    """x over the `hypot` of the two, which may have left the range. It is 0 at the origin."""
    if is_in_range(radius):
        return wide(x) / radius
    x, other = (wide(core.astype(side, radius.dtype, copy=False)) for side in (x, other))
    peak = core.maximum(abs(x.detach()), abs(other.detach()))
    x, other = relative(x, peak), relative(other, peak)
    return x / nonzero_or_one(hypot(x, other))


def _over_squares(grad: Tensor, x: Tensor, other: Tensor) -> Any:
    radius = hypot(wide(x), wide(other))
    return grad * _over_radius(x, other, radius) / nonzero_or_one(radius)


atan2 = elementwise(
    "atan2",
    np.arctan2,
    "The angle of the point (x2, x1).",
    derivative={
        "x1": lambda grad, x1, x2: _over_squares(grad, x2, x1),
        "x2": lambda grad, x1, x2: _over_squares(-grad, x1, x2),
    },
)
hypot = elementwise(
    "hypot",
    np.hypot,
    "sqrt(x1 ** 2 + x2 ** 2), without overflow. Its gradient at (0, 0) is 0.",
    derivative={
        "x1": lambda grad, x1, x2, result: grad * _over_radius(x1, x2, result),
        "x2": lambda grad, x1, x2, result: grad * _over_radius(x2, x1, result),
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


def _asinh_derivative(grad: Tensor, x: Tensor, result: Tensor) -> Any:
    if x.dtype.kind == "c":
        return grad / conjugate(_cosine(1j * x, 1j * result))
    return grad / hypot(1, x)


def _acosh_derivative(grad: Tensor, x: Tensor, result: Tensor) -> Any:
    if x.dtype.kind != "c":
        return grad / (sqrt(x - 1) * sqrt(x + 1))
    # Subtraction keeps the sign of a zero imaginary part, so both roots are on one side of the cut.
    return grad / conjugate(_on_side(sqrt(x - 1) * sqrt(x - -1), result.imag))


asinh = elementwise(
    "asinh", np.arcsinh, "The inverse of sinh.", derivative={"x": _asinh_derivative}
)
acosh = elementwise(
    "acosh", np.arccosh, "The inverse of cosh.", derivative={"x": _acosh_derivative}
)
atanh = elementwise(
    "atanh",
    np.arctanh,
    "The inverse of tanh.",
    derivative={"x": lambda grad, x: grad / conjugate(1 - x) / conjugate(1 + x)},
)

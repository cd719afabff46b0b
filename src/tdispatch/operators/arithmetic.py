"""Elementwise arithmetic, signs, rounding and the parts of complex numbers.

Formulas follow PyTorch's convention for complex numbers: `grad` times the conjugate derivative.
The order of their factors matters: see `_overflow`.
"""

import math
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.autograd.common_formulas import (
    conjugate,
    divide_for_x1,
    divide_for_x2,
    multiply_for_x1,
    multiply_for_x2,
    negated,
)
from tdispatch._core.autograd.formulas import passes_on, selects, unchanged
from tdispatch._core.cpu import views
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.registry import BROADCASTING
from tdispatch.operators._declare import compiled, composite, core, elementwise
from tdispatch.operators._rules import flat, is_complex_array, nonzero_or_one

__all__ = [
    "abs", "add", "ceil", "conj", "copysign", "divide", "floor", "floor_divide", "imag", "maximum",
    "minimum", "multiply", "negative", "nextafter", "positive", "pow", "real", "reciprocal",
    "remainder", "round", "sign", "sqrt", "square", "subtract", "trunc",
]  # fmt: skip

add = elementwise("add", np.add, "x1 + x2.", derivative={"x1": unchanged, "x2": unchanged})
subtract = elementwise(
    "subtract",
    np.subtract,
    "x1 - x2.",
    derivative={"x1": unchanged, "x2": passes_on(negated)},
)
multiply = elementwise(
    "multiply",
    np.multiply,
    "x1 * x2.",
    derivative={"x1": multiply_for_x1, "x2": multiply_for_x2},
)
divide = elementwise(
    "divide",
    np.divide,
    "x1 / x2.",
    derivative={"x1": divide_for_x1, "x2": divide_for_x2},
)
floor_divide = elementwise(
    "floor_divide", np.floor_divide, "x1 // x2.", derivative={"x1": flat, "x2": flat}
)
remainder = elementwise(
    "remainder",
    np.remainder,
    "x1 % x2, with the sign of x2.",
    derivative={"x1": unchanged, "x2": lambda grad, x1, x2: -grad * (wide(x1) // wide(x2))},
)
negative = elementwise("negative", np.negative, "-x.", derivative={"x": lambda grad: -grad})
positive = elementwise("positive", np.positive, "+x: a copy.", derivative={"x": unchanged})
square = elementwise(
    "square", np.square, "x * x.", derivative={"x": lambda grad, x: grad * conjugate(x) * 2}
)
sqrt = elementwise(
    "sqrt",
    np.sqrt,
    "The principal square root.",
    derivative={"x": lambda grad, result: grad / conjugate(2 * result)},
)
reciprocal = elementwise(
    "reciprocal",
    np.reciprocal,
    "1 / x.",
    derivative={"x": lambda grad, result: -grad * conjugate(result) * conjugate(result)},
)


def _by_constant_power(grad: Tensor, x: Tensor, power: complex) -> Any:
    if power == 0:
        return flat(grad)
    if power == 2:
        return grad * x * power
    if power == -1:
        return -grad / x / x
    in_turn = power.real < 0
    powers = x ** (power if in_turn else power - 1)
    scaled = grad * (powers * power) if -1 < power.real < 1 else grad * powers * power
    return scaled / x if in_turn else scaled


def _pow_by_base(grad: Tensor, x1: Tensor, x2: Tensor) -> Any:
    """`x ** 0` has the gradient 0, at 0 too.

    `x1 ** (x2 - 1)` lies between 1 and the result or `1 / x1`, unless x2 is negative. Then it is
    beyond both, and they are applied in turn.
    """
    if x2.ndim == 0 and x2.device == "cpu" and not x2.requires_grad and x1.dtype == grad.dtype:
        power = x2.item()
        if power == 2 or (math.isfinite(power.real + power.imag) and grad.dtype.char != "e"):
            return _by_constant_power(grad, conjugate(x1), power.conjugate())
    dtype = wide(grad).dtype
    x1, x2 = core.astype(x1, dtype, copy=False), core.astype(x2, dtype, copy=False)
    in_turn = (real(x2) <= 0) & (x1 != 0)
    powers = x1 ** core.where(in_turn | (x2 == 0), x2, x2 - 1)
    factor = core.where(core.isinf(x2) & (powers == 0), 0, x2)  # a power outruns its exponent
    return grad * conjugate(factor * powers) / conjugate(core.where(in_turn, x1, 1))


def _pow_by_exponent(grad: Tensor, x1: Tensor, result: Tensor) -> Any:
    """Where the result vanishes it outruns the logarithm, be that of 0 or of an infinity."""
    grad = wide(grad)
    base = core.astype(x1, grad.dtype, copy=False)
    base = core.where((base == 0) | (core.isinf(base) & (result == 0)), 1, base)
    return grad * conjugate(result) * conjugate(core.log(base))


pow = elementwise(
    "pow", np.power, "x1 ** x2.", derivative={"x1": _pow_by_base, "x2": _pow_by_exponent}
)


def share(grad: Tensor, loses: Tensor, ties: Tensor) -> Any:
    return core.where(loses, 0, core.where(ties, grad / 2, grad))


maximum = elementwise(
    "maximum",
    np.maximum,
    "The larger of each pair, or NaN if either is. Ties share the gradient.",
    derivative={
        "x1": lambda grad, x1, x2: share(grad, x1 < x2, x1 == x2),
        "x2": lambda grad, x1, x2: share(grad, x2 < x1, x1 == x2),
    },
)
minimum = elementwise(
    "minimum",
    np.minimum,
    "The smaller of each pair, or NaN if either is. Ties share the gradient.",
    derivative={
        "x1": lambda grad, x1, x2: share(grad, x1 > x2, x1 == x2),
        "x2": lambda grad, x1, x2: share(grad, x2 > x1, x1 == x2),
    },
)


def _sign_derivative(grad: Tensor, x: Tensor) -> Any:
    """A complex sign moves along the unit circle."""
    if x.dtype.kind != "c":
        return flat(grad)
    x = wide(x)
    unit = sign(x)
    return 1j * unit * imag(conj(unit) * grad) / nonzero_or_one(abs(x))


abs = elementwise(
    "abs",
    np.absolute,
    "The magnitude. Its gradient at 0 is 0.",
    derivative={"x": lambda grad, x: real(grad) * sign(x)},
)
sign = elementwise("sign", np.sign, "x / abs(x), and 0 at 0.", derivative={"x": _sign_derivative})
copysign = elementwise(
    "copysign",
    np.copysign,
    "The magnitude of x1 with the sign of x2.",
    derivative={"x1": lambda grad, x1, result: grad * sign(x1) * sign(result), "x2": flat},
)
nextafter = elementwise(
    "nextafter",
    np.nextafter,
    "The next float after x1, towards x2.",
    derivative={"x1": unchanged, "x2": flat},
)

ceil = elementwise("ceil", np.ceil, "Rounded up.", derivative={"x": flat})
floor = elementwise("floor", np.floor, "Rounded down.", derivative={"x": flat})
trunc = elementwise("trunc", np.trunc, "Rounded towards 0.", derivative={"x": flat})
rint = elementwise("rint", np.rint, "Rounded to the nearest whole float.", derivative={"x": flat})


@composite("round(Tensor x, int decimals=0) -> Tensor")
def round(x: Tensor, decimals: int) -> Any:
    """Rounded to this many decimals, with halves going to the even neighbour."""
    kind = x.dtype.kind
    if kind in "iu" and decimals >= 0:
        return core.copy(x)
    if decimals == 0:
        return rint(x)
    if kind == "c":
        return _with_parts(x, round(real(x), decimals), round(imag(x), decimals))
    if kind == "b":
        raise TypeError("core::round can't round a bool tensor to decimals")
    if decimals > 0:
        rounded = core.rint_(x * 10.0**decimals)
        rounded /= 10.0**decimals
    else:
        rounded = core.rint_(x / 10.0**-decimals)
        rounded *= 10.0**-decimals
    return rounded if kind == "f" else core.cast(rounded, x.dtype)


def _with_parts(like: Tensor, real_part: Tensor, imaginary_part: Tensor) -> Any:
    """A sum spreads NaN and loses -0, but not every backend can write to a part."""
    if like.device.type != "cpu":
        return real_part + 1j * imaginary_part
    joined = core.copy(like)
    real(joined)[...], imag(joined)[...] = real_part, imaginary_part
    return joined


conj = elementwise(
    "conj", np.conjugate, "The complex conjugate.", derivative={"x": lambda grad: conjugate(grad)}
)
real = compiled(
    "real(Tensor(a) x) -> Tensor(a)",
    "The real part, as a view.",
    cpu=views.real,
    portable=lambda xp, x: xp.real(x) if is_complex_array(xp, x) else x,
    derivative={"x": selects(lambda grad: grad)},
    batching=BROADCASTING,
)
imag = compiled(
    "imag(Tensor(a) x) -> Tensor(a)",
    "The imaginary part: a view, or zeros if x is real.",
    cpu=views.imag.or_else(np.imag),
    portable=lambda xp, x: xp.imag(x) if is_complex_array(xp, x) else xp.zeros_like(x),
    derivative={"x": selects(lambda grad: grad * 1j)},
    batching=BROADCASTING,
)

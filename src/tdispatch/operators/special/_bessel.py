"""Bessel functions. Their derivatives by the order have no closed form.

Those of orders 0 and 1 are differentiated among themselves: their loops are the quicker, and other
libraries have no others.
"""

import math
from typing import Any

from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.operators import OverloadPacket
from tdispatch.operators._declare import Function, core
from tdispatch.operators.special._loops import by_scipy
from tdispatch.operators.special._pieces import polynomial, split

# i1(x) / x as a polynomial in x ** 2, and j1(x) / x in -x ** 2.
_OVER_X = tuple(0.5 / (4**k * math.factorial(k) * math.factorial(k + 1)) for k in range(13))
_HANKEL_TERMS = 16


def _over_x(x: Tensor, result: Tensor, sign: int, scaled: bool = False) -> Any:
    """`result / x` for j1, i1 or i1e, which are 0 at 0."""
    is_small = abs(x) < 1
    small, large = split(is_small, x, 0, 1)
    series = polynomial(_OVER_X, sign * small * small)
    series = series * core.exp(-abs(small)) if scaled else series
    # An overflow of i1 is to leave i0's infinity as it is.
    return core.where(is_small, series, core.where(core.isinf(result), 0, result) / large)


def _mean_of_neighbours(op: OverloadPacket, v: Tensor, x: Tensor, sign: int) -> Any:
    return op(v - 1, x) / 2 + sign * op(v + 1, x) / 2


def _scaled_slope(v: Any, x: Tensor, result: Tensor, side: Any, plain: Function) -> Any:
    """The slope of `kve`, with no `side`, or of `ive`, with the sign of x's real part.

    `plain(x)` gives it as a difference, whose terms agree ever more closely as x grows. Far out
    the function is a multiple of Hankel's series, whose logarithmic derivative has no such fault.
    """
    is_far = abs(x if side is None else core.real(x)) > 32 + v * v / 2
    far, near = split(is_far, x, 1, 1)
    step = core.where(is_far, (1 if side is None else -side) / far / 8, 0)
    term, total, weighted = 1, 1, 0.5
    for k in range(1, _HANKEL_TERMS):
        term = term * step * ((4 * v * v - (2 * k - 1) ** 2) / k)
        total, weighted = total + term, weighted + (k + 0.5) * term
    tail = core.where(is_far, result, 0) * weighted / total / -far
    return core.where(is_far, tail, plain(near))


def _i0e_slope(x: Tensor, result: Tensor) -> Any:
    side = core.sign(x)
    return _scaled_slope(0, x, result, side, lambda x: i1e(x) - side * result)


def _i1e_slope(x: Tensor, result: Tensor) -> Any:
    side = core.sign(x)
    return _scaled_slope(
        1, x, result, side, lambda x: i0e(x) - _over_x(x, result, 1, scaled=True) - side * result
    )


def _ive_gradient(grad: Tensor, v: Tensor, x: Tensor, result: Tensor) -> Any:
    """Its scale `exp(-abs(x.real))` is not holomorphic: it is constant along the imaginary axis."""
    side = core.sign(core.real(x))
    slope = _scaled_slope(
        v, x, result, side, lambda x: _mean_of_neighbours(ive, v, x, 1) - side * result
    )
    if x.dtype.kind != "c":
        return grad * slope
    return grad * conjugate(slope) + 1j * side * core.imag(grad * conjugate(result))


def _kve_slope(v: Tensor, x: Tensor, result: Tensor) -> Any:
    return _scaled_slope(v, x, result, None, lambda x: result - _mean_of_neighbours(kve, v, x, 1))


j0 = by_scipy("j0(x)", "jv(0, x) for real x.", x=lambda x: -j1(x))
j1 = by_scipy("j1(x)", "jv(1, x) for real x.", x=lambda x, result: j0(x) - _over_x(x, result, -1))
jv = by_scipy(
    "jv(v, x)",
    "The Bessel function of the first kind, of order v.",
    x=lambda v, x: _mean_of_neighbours(jv, v, x, -1),
)
jn = jv

y0 = by_scipy("y0(x)", "yv(0, x) for real x.", x=lambda x: -y1(x))
y1 = by_scipy("y1(x)", "yv(1, x) for real x.", x=lambda x, result: y0(x) - result / x)
yn = by_scipy(
    "yn(n, x)",
    "yv(n, x) for whole n and real x.",
    x=lambda n, x: _mean_of_neighbours(yn, core.trunc(n), x, -1),
)
yv = by_scipy(
    "yv(v, x)",
    "The Bessel function of the second kind, of order v.",
    x=lambda v, x: _mean_of_neighbours(yv, v, x, -1),
)

i0 = by_scipy("i0(x)", "iv(0, x) for real x.", x=lambda x: i1(x))
i1 = by_scipy("i1(x)", "iv(1, x) for real x.", x=lambda x, result: i0(x) - _over_x(x, result, 1))
iv = by_scipy(
    "iv(v, x)",
    "The modified Bessel function of the first kind, of order v.",
    x=lambda v, x: _mean_of_neighbours(iv, v, x, 1),
)
i0e = by_scipy("i0e(x)", "i0(x) * exp(-abs(x)), without overflow.", x=_i0e_slope)
i1e = by_scipy("i1e(x)", "i1(x) * exp(-abs(x)), without overflow.", x=_i1e_slope)
ive = by_scipy("ive(v, x)", "iv(v, x) * exp(-abs(x.real)), without overflow.", x=_ive_gradient)

k0 = by_scipy("k0(x)", "kv(0, x) for real x.", x=lambda x: -k1(x))
k1 = by_scipy("k1(x)", "kv(1, x) for real x.", x=lambda x, result: -k0(x) - result / x)
kv = by_scipy(
    "kv(v, x)",
    "The modified Bessel function of the second kind, of order v.",
    x=lambda v, x: -_mean_of_neighbours(kv, v, x, 1),
)
k0e = by_scipy(
    "k0e(x)",
    "k0(x) * exp(x), without underflow.",
    x=lambda x, result: _scaled_slope(0, x, result, None, lambda x: result - k1e(x)),
)
k1e = by_scipy(
    "k1e(x)",
    "k1(x) * exp(x), without underflow.",
    x=lambda x, result: _scaled_slope(1, x, result, None, lambda x: result * (1 - 1 / x) - k0e(x)),
)
kve = by_scipy("kve(v, x)", "kv(v, x) * exp(x), without underflow.", x=_kve_slope)

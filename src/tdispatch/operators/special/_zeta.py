"""The zeta functions of Hurwitz and of Riemann."""

import math
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import MissingDerivativeError
from tdispatch.operators._declare import core
from tdispatch.operators.special._gamma import gammaln, psi, sin_and_cos_of_pi_times
from tdispatch.operators.special._loops import by_scipy
from tdispatch.operators.special._pieces import BERNOULLI, outrunning, split

_TERMS = 10  # that are summed before the rest is taken for an integral


def _by_exponent(x: Tensor, q: Tensor) -> Any:
    """The Euler-Maclaurin formula for the sum of `(q + k) ** -x`, differentiated term by term."""
    if x.dtype.kind == "c":
        raise MissingDerivativeError("td.special.zeta has no derivative for a complex 'x'")
    x = core.clip(x, None, 1e15)  # beyond which the products below would overflow, to no effect
    edge = q + _TERMS
    rest, rest_slope = edge / (x - 1) + 0.5, -edge / (x - 1) / (x - 1)
    rising, rising_slope = x / edge, 1 / edge
    for k, number in enumerate(BERNOULLI, 1):
        weight = number / math.factorial(2 * k)
        rest, rest_slope = rest + weight * rising, rest_slope + weight * rising_slope
        for step in (2 * k - 1, 2 * k):
            factor = (x + step) / edge
            rising, rising_slope = rising * factor, rising_slope * factor + rising / edge
    tail = edge**-x * (rest_slope - core.log(edge) * rest)
    total = tail - sum(core.log(q + k) * (q + k) ** -x for k in range(_TERMS))
    return core.where(q == math.inf, 0, total)


def _riemann_slope(x: Tensor) -> Any:
    """On the left the sum's terms grow, and the functional equation leads to the right."""
    is_left = core.real(x) < -0.5
    left, right = split(is_left, x, -1, 2)
    slope = _by_exponent(core.where(is_left, 1 - left, right), core.ones_like(x))
    sine, cosine = sin_and_cos_of_pi_times(left / 2)
    size = 2 * core.exp(gammaln(1 - left) + (left - 1) * math.log(2 * math.pi))
    turn = (math.log(2 * math.pi) - psi(1 - left)) * sine + math.pi / 2 * cosine
    mirrored = core.where(is_left, slope, 0)
    return core.where(is_left, size * (turn * _riemann(1 - left) - sine * mirrored), slope)


_hurwitz = by_scipy(
    "zeta(x, q)",
    "The sum of (q + k) ** -x over k = 0, 1, 2 and so on.",
    x=_by_exponent,
    q=lambda x, q: -outrunning(_hurwitz(x + 1, core.real(q)), x),
)
_riemann = by_scipy("riemann_zeta(x)", "Riemann's zeta function.", x=_riemann_slope)


def zeta(x: Any, q: Any = None, out: Tensor | None = None) -> Tensor:
    """The sum of (q + k) ** -x over k = 0, 1, 2 and so on. Without q, Riemann's zeta function."""
    op, arguments = (_riemann, [x]) if q is None else (_hurwitz, [x, q])
    result: Tensor = op(*arguments) if out is None else op(*arguments, out=out)
    return result

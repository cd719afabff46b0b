"""Ratios of gamma functions: the beta function, rising factorials and binomial coefficients."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators._rules import nonzero_or_one
from tdispatch.operators.special._gamma import (
    gamma,
    gammaln,
    gammasgn,
    psi,
    refuse_exact,
    rgamma,
    rgamma_slope,
    sin_and_cos_of_pi_times,
)
from tdispatch.operators.special._loops import by_scipy
from tdispatch.operators.special._pieces import BERNOULLI, as_doubles, outrunning, polynomial, split

_LARGEST = 30  # an argument whose gamma even float32 holds
_FARTHEST = 1e6  # and one whose gammaln still has 8 digits after the point
# psi(x) = log(x) - 1 / (2 * x) - this polynomial in 1 / x ** 2
_PSI_TAIL = (0, *(number / (2 * k) for k, number in enumerate(BERNOULLI[:6], 1)))


def _psi_gap(x: Tensor, step: Tensor) -> Any:
    """psi(x + step) - psi(x). Far out the two nearly cancel, so their series are subtracted."""
    is_far = (x > 16) & (abs(step) < x / 4)
    (far, near), (short, long) = split(is_far, x, 16, 1), split(is_far, step, 0, 0)
    ratio, start, end = short / far, 1 / far, 1 / (far + short)
    tails = polynomial(_PSI_TAIL, start * start) - polynomial(_PSI_TAIL, end * end)
    return core.where(
        is_far, core.log1p(ratio) + ratio * end / 2 + tails, psi(near + long) - psi(near)
    )


def _is_among_poles(x: Tensor, *others: Any) -> Any:
    """Where a ratio with gamma(x) below is better differentiated as a product with rgamma(x).

    At a pole the ratio is 0 and psi is infinite. Between poles the product is the more accurate
    too, as long as its factors, the gammas of x and of the others, are within range.
    """
    is_in_range = x > -_LARGEST
    for other in others:
        is_in_range = is_in_range & (abs(other) < _LARGEST)
    return (x < 0.5) & (is_in_range | (x == core.floor(x)))


def _cotangents(top: Tensor, bottom: Tensor, gap: Tensor) -> Any:
    """What reflection adds to `psi(top) - psi(bottom)`. It is 0 at a whole gap, but has a slope."""
    first, second, third = (sin_and_cos_of_pi_times(x)[0] for x in (gap, top, bottom))
    return math.pi * first / nonzero_or_one(second * third)


def _cancels(top: Tensor, bottom: Tensor, gap: Tensor) -> Any:
    """Whether the poles of gamma(top) and gamma(bottom) come together."""
    return (top < 0.5) & (bottom < 0.5) & (gap == core.floor(gap))


def _log_ratio_slope(top: Tensor, bottom: Tensor, gap: Tensor) -> Any:
    """`psi(top) - psi(bottom)`, where `gap` is `top - bottom` without its rounding.

    If that is whole, the poles above and below cancel, and reflection does that on paper.
    """
    cancels = _cancels(top, bottom, gap)
    plain = _psi_gap(core.where(cancels, 1 - top, bottom), gap)
    reflected = (core.where(cancels, x, 0) for x in (top, bottom, gap))
    return core.where(cancels, _cotangents(*reflected) - plain, plain)


def _is_far(*arguments: Tensor) -> Any:
    """Whether the gamma of any of them may be out of range, while its logarithm will serve."""
    largest = reduce(core.maximum, (abs(x.detach()) for x in arguments))
    return (largest > _LARGEST + 1) & (largest < _FARTHEST)


def _far_pole(
    is_far: Tensor, pole: Tensor, above: Sequence[Tensor], below: Sequence[Tensor]
) -> tuple[Any, Any]:
    """The gammas of `above` over those of `below` and of `pole`, and the slope of that by `pole`.

    Each factor may be out of range where the whole is not, so their logarithms are added.
    """
    pole = core.where(is_far, pole, 0)
    logarithm, sign = gammaln(1 - pole), 1
    for power, factors in ((1, above), (-1, below)):
        for x in (core.where(is_far, each, 1) for each in factors):
            logarithm, sign = logarithm + power * gammaln(x), sign * gammasgn(x.detach())
    size, (sine, cosine) = sign * core.exp(logarithm), sin_and_cos_of_pi_times(pole)
    value = outrunning(sine, size) / math.pi
    return value, size * cosine - psi(1 - pole) * value


def _ratio_slope(
    top: Tensor, bottom: Tensor, gap: Tensor, result: Tensor, other: Tensor, is_above: bool = False
) -> Any:
    """The slope of `gamma(top) / gamma(bottom)` as both rise together, over or times gamma(other).

    `gap` is `top - bottom` without its rounding.
    """
    is_product = _is_among_poles(bottom, top, other) & ~_cancels(top, bottom, gap)
    start, end, gap = (core.where(is_product, 1, x) for x in (bottom, top, gap))
    logarithmic = _log_ratio_slope(end, start, gap)
    # With gamma(other) at a pole below, the product is 0 at any distance.
    is_far = is_product & _is_far(top, bottom, other) & ((other > 0) | (other % 1 != 0))
    above, below = ([top, other], []) if is_above else ([top], [other])
    value, slope = _far_pole(is_far, bottom, above, below)
    far = slope + psi(core.where(is_far, top, 1)) * value
    top, bottom, other = (core.where(is_product & ~is_far, x, 1) for x in (top, bottom, other))
    factor = gamma(top) * (gamma(other) if is_above else rgamma(other))
    near = factor * (psi(top) * rgamma(bottom) + rgamma_slope(bottom))
    return core.where(is_product, core.where(is_far, far, near), result * logarithmic)


def _poch_by_z(z: Tensor, m: Tensor, result: Tensor) -> Any:
    is_limit = z == math.inf
    far, z = split(is_limit, z, 1, 1)
    slope = _ratio_slope(z + m, z, m, core.where(is_limit, 0, result), core.ones_like(z))
    return core.where(is_limit, m * far ** (m - 1), slope)


def _binom_by_k(n: Tensor, k: Tensor, result: Tensor) -> Any:
    chosen, rest = k + 1, n - k + 1
    is_first = _is_among_poles(chosen, n, rest)
    is_product = is_first | _is_among_poles(rest, n, chosen)
    is_far = is_product & _is_far(n, chosen, rest)
    pole, other = core.where(is_first, chosen, rest), core.where(is_first, rest, chosen)
    value, slope = _far_pole(is_far, pole, [n + 1], [other])
    far = slope + psi(core.where(is_far, other, 1)) * value
    top, left, right = (core.where(is_product & ~is_far, x, 1) for x in (n + 1, chosen, rest))
    near = gamma(top) * (rgamma_slope(left) * rgamma(right) - rgamma(left) * rgamma_slope(right))
    product = core.where(is_far, core.where(is_first, far, -far), near)
    chosen, rest = (core.where(is_product, 1, x) for x in (chosen, rest))
    return core.where(is_product, product, result * _psi_gap(chosen, rest - chosen))


def _beta_slope(a: Tensor, b: Tensor, result: Tensor) -> Any:
    is_left = a + b <= 0
    (first, a), (second, b) = split(is_left, a, 1, 1), split(is_left, b, 1, 1)
    left = _ratio_slope(
        first, first + second, -second, core.where(is_left, result, 0), second, True
    )
    return core.where(is_left, left, -outrunning(result, _psi_gap(a, b)))


def _betaln_slope(a: Tensor, b: Tensor) -> Any:
    cancels = _cancels(a, a + b, b) & (b > 0)
    (first, a), (second, b) = split(cancels, a, 1, 1), split(cancels, b, 1, 1)
    first = core.clip(first, float(np.finfo(first.dtype).min))  # the limit at -inf is 0
    return core.where(cancels, _log_ratio_slope(first, first + second, -second), -_psi_gap(a, b))


beta = by_scipy(
    "beta(a, b)",
    "gamma(a) * gamma(b) / gamma(a + b).",
    a=_beta_slope,
    b=lambda a, b, result: _beta_slope(b, a, result),
)
betaln = by_scipy(
    "betaln(a, b)",
    "log(abs(beta(a, b))).",
    a=_betaln_slope,
    b=lambda a, b: _betaln_slope(b, a),
)
poch = by_scipy(
    "poch(z, m)",
    "The rising factorial gamma(z + m) / gamma(z).",
    z=_poch_by_z,
    m=lambda z, m, result: outrunning(result, psi(z + m)),
)
binom = by_scipy(
    "binom(n, k)",
    "The binomial coefficient, for any real n and k.",
    n=lambda n, k, result: _ratio_slope(n + 1, n - k + 1, k, result, k + 1),
    k=_binom_by_k,
)


def comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Tensor:
    """The number of ways to choose k of N things, as a float. It is 0 unless 0 <= k <= N."""
    refuse_exact("comb", exact)
    N, k = as_doubles("td.special.comb", N, k)
    if repetition:
        is_one = (k == 0) & (N >= 0) & (N - 1 == -1)  # where `binom` has a pole
        result: Tensor = binom(core.where(is_one, 1, N) + k - 1, k)
    else:
        counts = (k >= 0) & (k <= N)
        result = core.where(counts, binom(core.where(counts, N, 0), core.where(counts, k, 0)), 0)
    return result

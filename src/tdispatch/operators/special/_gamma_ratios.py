"""Ratios of gamma functions: the beta function, rising factorials and binomial coefficients."""

import math
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators._rules import nonzero_or_one
from tdispatch.operators.special._gamma import (
    gamma,
    psi,
    refuse_exact,
    rgamma,
    rgamma_slope,
    sin_and_cos_of_pi_times,
)
from tdispatch.operators.special._loops import by_scipy
from tdispatch.operators.special._pieces import BERNOULLI, as_doubles, outrunning, polynomial, split

_LARGEST = 30  # an argument whose gamma even float32 holds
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


def _ratio_slope(top: Tensor, bottom: Tensor, gap: Tensor, result: Tensor, other: Tensor) -> Any:
    """The slope of `gamma(top) / gamma(bottom) / gamma(other)` as top and bottom rise together.

    `gap` is `top - bottom` without its rounding. If it is whole, the poles above and below cancel,
    and reflection does that on paper.
    """
    cancels = (top < 0.5) & (bottom < 0.5) & (gap == core.floor(gap))
    is_product = _is_among_poles(bottom, top, other) & ~cancels
    start = core.where(is_product, 1, core.where(cancels, 1 - top, bottom))
    logarithmic = _psi_gap(start, core.where(is_product, 0, gap))
    reflected = (core.where(cancels, x, 0) for x in (top, bottom, gap))
    logarithmic = core.where(cancels, _cotangents(*reflected) - logarithmic, logarithmic)
    top, bottom, other = (core.where(is_product, x, 1) for x in (top, bottom, other))
    product = gamma(top) * rgamma(other) * (psi(top) * rgamma(bottom) + rgamma_slope(bottom))
    return core.where(is_product, product, result * logarithmic)


def _poch_by_z(z: Tensor, m: Tensor, result: Tensor) -> Any:
    is_limit = z == math.inf
    far, z = split(is_limit, z, 1, 1)
    slope = _ratio_slope(z + m, z, m, core.where(is_limit, 0, result), core.ones_like(z))
    return core.where(is_limit, m * far ** (m - 1), slope)


def _binom_by_k(n: Tensor, k: Tensor, result: Tensor) -> Any:
    chosen, rest = k + 1, n - k + 1
    is_product = _is_among_poles(chosen, n, rest) | _is_among_poles(rest, n, chosen)
    (left, chosen), (right, rest) = split(is_product, chosen, 1, 1), split(is_product, rest, 1, 1)
    product = rgamma_slope(left) * rgamma(right) - rgamma(left) * rgamma_slope(right)
    product = gamma(core.where(is_product, n + 1, 1)) * product
    return core.where(is_product, product, result * _psi_gap(chosen, rest - chosen))


def _beta_slope(a: Tensor, b: Tensor, result: Tensor) -> Any:
    is_product = _is_among_poles(a + b, a, b) & (a + b <= 0)
    (first, a), (second, b) = split(is_product, a, 1, 1), split(is_product, b, 1, 1)
    product = psi(first) * rgamma(first + second) + rgamma_slope(first + second)
    product = gamma(first) * gamma(second) * product
    return core.where(is_product, product, -outrunning(result, _psi_gap(a, b)))


beta = by_scipy(
    "beta(a, b)",
    "gamma(a) * gamma(b) / gamma(a + b).",
    a=_beta_slope,
    b=lambda a, b, result: _beta_slope(b, a, result),
)
betaln = by_scipy(
    "betaln(a, b)",
    "log(abs(beta(a, b))).",
    a=lambda a, b: -_psi_gap(a, b),
    b=lambda a, b: -_psi_gap(b, a),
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

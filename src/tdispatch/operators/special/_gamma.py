"""The gamma function, its logarithm and its reciprocal, and their derivatives."""

import math
from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.library.registry import BROADCASTING
from tdispatch.operators._declare import composite, core
from tdispatch.operators._rules import flat
from tdispatch.operators.special._loops import by_scipy, no_derivative
from tdispatch.operators.special._pieces import (
    BERNOULLI,
    as_doubles,
    outrunning,
    polynomial,
    refusing,
    split,
)


def sin_and_cos_of_pi_times(x: Tensor) -> tuple[Any, Any]:
    """The sine is exactly 0 at every integer."""
    whole = core.round(core.real(x.detach()))
    angle, sign = math.pi * (x - whole), 1 - 2 * (whole % 2)
    return sign * core.sin(angle), sign * core.cos(angle)


def _trigamma_on_the_right(x: Tensor) -> Any:
    if x.dtype.kind != "c":
        return core.special_zeta(2, x)
    # SciPy has no complex one. The recurrence leads to where Stirling's series is exact.
    steps = 12
    inverse = 1 / (x + steps)
    tail = inverse * (1 + inverse * (0.5 + inverse * polynomial(BERNOULLI, inverse * inverse)))
    return sum((core.square(1 / (x + k)) for k in range(steps)), tail)


def _trigamma(x: Tensor) -> Any:
    """It is reflected on the left, where SciPy's `zeta` takes time in proportion to -x."""
    is_left = core.real(x) < 0
    right = _trigamma_on_the_right(core.where(is_left, 1 - x, x))
    has_poles = is_left & (abs(core.imag(x)) < 20) if x.dtype.kind == "c" else is_left
    sine, _ = sin_and_cos_of_pi_times(core.where(has_poles, x, 0.5))
    poles = core.where(has_poles, core.square(math.pi / sine), 0)
    return core.where(is_left, poles - right, right)


def rgamma_slope(x: Tensor) -> Any:
    """Near the poles of gamma it comes from `rgamma(x) = gamma(1 - x) * sin(pi * x) / pi`."""
    is_left = (core.real(x) < 0.5) & (abs(x - core.real(x)) < 1)
    left, right = split(is_left, x, 0, 1)
    sine, cosine = sin_and_cos_of_pi_times(left)
    reflected = gamma(1 - left) * (cosine - psi(1 - left) * sine / math.pi)
    return core.where(is_left, reflected, -outrunning(rgamma(right), psi(right)))


gamma = by_scipy("gamma(x)", "The gamma function.", x=lambda x, result: result * psi(x))
gammaln = by_scipy("gammaln(x)", "log(abs(gamma(x))) for real x.", x=lambda x: psi(x))
loggamma = by_scipy("loggamma(x)", "The principal branch of log(gamma(x)).", x=lambda x: psi(x))
gammasgn = by_scipy("gammasgn(x)", "The sign of gamma(x).", x=flat)
rgamma = by_scipy("rgamma(x)", "1 / gamma(x), which is smooth everywhere.", x=rgamma_slope)
psi = by_scipy("psi(x)", "The digamma function, the derivative of `gammaln`.", x=_trigamma)
digamma = psi


@composite(
    "special_polygamma(Tensor n, Tensor x) -> Tensor",
    derivative={
        "n": no_derivative("polygamma", "n"),
        "x": lambda grad, n, x: grad * polygamma(core.astype(n, grad.dtype) + 1, x),
    },
    batching=BROADCASTING,
    keep_scalars=True,
)
def polygamma(n: Any, x: Any) -> Any:
    """The n-th derivative of `digamma`, for real x and in double precision."""
    n, x = as_doubles("td.special.polygamma", n, x)
    with np.errstate(invalid="ignore", over="ignore"):
        return core.where(
            n == 0, psi(x), (-1) ** (n + 1) * gamma(n + 1) * core.special_zeta(n + 1, x)
        )


def multigammaln(a: Any, d: Any) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension d, for a > (d - 1) / 2."""
    if d != int(d) or d < 1:
        raise ValueError(f"td.special.multigammaln: d must be a positive integer, got {d}")
    a, given = as_doubles("td.special.multigammaln", a, d)
    d = int(d)
    is_too_small = a <= (d - 1) / 2
    if peek_any(is_too_small):
        raise ValueError(f"td.special.multigammaln: a must exceed (d - 1) / 2 = {(d - 1) / 2}")
    halves = core.arange(d, dtype=a.dtype, device=a.device) / 2
    total = core.sum(gammaln(a[..., None] - halves), -1) + d * (d - 1) / 4 * math.log(math.pi)
    message = "td.special.multigammaln has no derivative for 'd', which is a count. Pass int(d)"
    result: Tensor = refusing(core.where(is_too_small, math.nan, total), given, message)
    return result


def factorial(n: Any, exact: bool = False, extend: str = "zero") -> Tensor:
    """gamma(n + 1). A negative n gives 0, unless `extend` is "complex"."""
    refuse_exact("factorial", exact)
    if extend not in ("zero", "complex"):
        raise ValueError(f"td.special.factorial: extend is 'zero' or 'complex', got {extend!r}")
    if extend == "complex":
        n = core.add(n, 1.0)
        result: Tensor = core.where(n == 0, math.nan, gamma(n))
    else:
        (n,) = as_doubles("td.special.factorial without extend='complex'", n)
        result = core.where(n < 0, 0, gamma(core.where(n < 0, 0, n) + 1))
    return result


def refuse_exact(name: str, exact: bool) -> None:
    if exact:
        raise ValueError(
            f"td.special.{name} gives floats, since no dtype holds every integer. "
            f"For exact=True use math.{name}"
        )

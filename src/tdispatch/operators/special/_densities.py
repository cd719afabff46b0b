"""The densities of the gamma, beta and t distributions: the slopes of the incomplete integrals.

Written as in a textbook, the logarithm of each is a small difference of terms that grow with the
parameters. So for large ones those terms are cancelled on paper, with Stirling's series.
"""

import math
from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.special._gamma import gammaln, rgamma
from tdispatch.operators.special._gamma_ratios import betaln
from tdispatch.operators.special._pieces import BERNOULLI, log_ratio, polynomial, split

_LARGE = 16
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# What Stirling's formula lacks of gammaln(a), times a, as a polynomial in 1 / a ** 2.
_STIRLING = tuple(number / (2 * k * (2 * k - 1)) for k, number in enumerate(BERNOULLI[:6], 1))
# The same for gammaln(a + 1 / 2) - gammaln(a) - log(a) / 2.
_HALF_STEP = tuple(term * (2 ** (1 - 2 * k) - 2) for k, term in enumerate(_STIRLING, 1))


def _series(coefficients: tuple[float, ...], a: Tensor) -> Any:
    inverse = 1 / a
    return inverse * polynomial(coefficients, inverse * inverse)


def log_gamma_density(a: Tensor, x: Tensor) -> Any:
    is_large, logarithm = a > _LARGE, core.log(x)
    large, small = split(is_large, a, _LARGE, 1)
    deviance = large * log_ratio(large, x) + (x - large)
    height = core.log(large) / 2 - LOG_ROOT_TWO_PI - _series(_STIRLING, large)
    plain = (small - 1) * logarithm - x - gammaln(small)
    return core.where(is_large, height - deviance - logarithm, plain)


def gamma_density(a: Tensor, x: Tensor) -> Any:
    """x ** (a - 1) * exp(-x) / gamma(a). Near 0 it is computed so, for a power's derivatives."""
    is_near = x < 1
    near, far = split(is_near, core.clip(x, None, float(np.finfo(x.dtype).max)), 1, 1)
    plain = near ** (a - 1) * core.exp(-near) * rgamma(a)
    return core.where(is_near, plain, core.exp(log_gamma_density(a, far)))


def beta_density(a: Tensor, b: Tensor, x: Tensor) -> Any:
    """x ** (a - 1) * (1 - x) ** (b - 1) / beta(a, b). For large a + b, from gamma densities."""
    n = a + b
    is_plain = (n < 2 * _LARGE) | (x == 0) | (x == 1)
    plain, inner = split(is_plain, x, 0.5, 0.5)
    # Any constant serves where it would overflow: a and b are then both large, and the powers 0.
    constant = core.exp(core.clip(-betaln(a, b), None, math.log(np.finfo(x.dtype).max) - 1))
    plain = plain ** (a - 1) * (1 - plain) ** (b - 1) * constant
    sides = log_gamma_density(a, n * inner) + log_gamma_density(b, n * (1 - inner))
    return core.where(is_plain, plain, n * core.exp(sides - log_gamma_density(n, n)))


def log1p_square(x: Tensor) -> Any:
    """log(1 + x ** 2), without overflow."""
    is_small = abs(x) < 1
    small, large = split(is_small, x, 0, 1)
    return core.log1p(core.square(core.where(is_small, small, 1 / large))) + 2 * core.log(
        abs(large)
    )


def log_t_density(df: Tensor, t: Tensor) -> Any:
    """With infinite `df` it is the normal distribution's."""
    is_large, is_normal = df > 2 * _LARGE, df == math.inf
    large, small = split(is_large, df / 2, _LARGE, 1)
    plain = gammaln(small + 0.5) - gammaln(small) - core.log(small) / 2
    height = core.where(is_large, _series(_HALF_STEP, large), plain) - LOG_ROOT_TWO_PI
    df, (normal, t) = core.where(is_normal, 1, df), split(is_normal, t, 0, 0)
    return height - ((df + 1) * log1p_square(t / core.sqrt(df)) + normal * normal) / 2

"""The logarithms of probabilities that are too small to be computed first.

Each is a density times a continued fraction or a series, of which a few terms are exact so far out.
Where it is a parameter and not the point that makes a tail small, the result may be NaN.
"""

import math
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators import special
from tdispatch.operators._declare import core
from tdispatch.operators.special._densities import log_gamma_density, log_t_density

_DEPTH = 10


def log_gammainc(a: Any, x: Tensor) -> Any:
    fraction = 1
    for k in reversed(range(_DEPTH)):
        even = (k + 1) / (a + 2 * k + 1) * (x / (a + 2 * k + 2))
        odd = (a + k) / (a + 2 * k) * (x / (a + 2 * k + 1))
        fraction = 1 - odd / (1 + even / fraction)
    return log_gamma_density(a + 1, x) - core.log(fraction)


def log_gammaincc(a: Any, x: Tensor) -> Any:
    rest = 0
    for k in range(_DEPTH, 0, -1):
        rest = k * ((k - a) / (x - a + (2 * k + 1) - rest))
    value = log_gamma_density(a, x) + core.log(x / (x - a + 1 - rest))
    return core.where(x > a + 10, value, math.nan)


def _log_beta_tail(a: Any, b: Any, x: Tensor, log_x: Tensor, log_rest: Tensor) -> Any:
    fraction = 1
    for k in reversed(range(_DEPTH)):
        even = (k + 1) / (a + 2 * k + 1) * ((b - k - 1) * x / (a + 2 * k + 2))
        odd = (a + k) / (a + 2 * k) * ((a + b + k) * x / (a + 2 * k + 1))
        fraction = 1 - odd / (1 + even / fraction)
    value = a * log_x + b * log_rest - special.betaln(a, b) - core.log(a * fraction)
    return core.where(a * log_x < -10, value, math.nan)


def log_betainc(a: Any, b: Any, x: Tensor) -> Any:
    return _log_beta_tail(a, b, x, core.log(x), core.log1p(-x))


def log_betaincc(a: Any, b: Any, x: Tensor) -> Any:
    """For a tiny x, `1 - x` has lost its digits. Then b is huge, and the tail is a gamma's."""
    is_tiny = x < 1e-7
    point = core.where(is_tiny, -(b + (a - 1) / 2) * core.log1p(-x), 100)
    limit = log_gammaincc(core.where(is_tiny, a, 1), point)
    x = core.where(is_tiny, 0.5, x)
    return core.where(is_tiny, limit, _log_beta_tail(b, a, 1 - x, core.log1p(-x), core.log(x)))


def log_stdtr(df: Tensor, t: Tensor) -> Any:
    """The series is Mills's for the normal distribution if `df` is infinite."""
    series: Any = 1
    inverse = 1 / df
    for k in reversed(range(2 * _DEPTH)):
        series = 1 - (2 * k + 1) / (1 + (2 * k + 2) * inverse) / t / t * series
    return log_t_density(df, t) + core.log(series * (1 / -t - t * inverse))

"""Continuous distributions on the whole real line."""

import math
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators import special
from tdispatch.operators._declare import core
from tdispatch.operators.special._densities import LOG_ROOT_TWO_PI, log1p_square, log_t_density
from tdispatch.operators.special._pieces import split
from tdispatch.operators.stats._families import ContinuousFamily
from tdispatch.operators.stats._tails import log_stdtr
from tdispatch.operators.stats._univariate import Continuous


class _Symmetric(Continuous):
    def _sf(self, z: Tensor, *shapes: Any) -> Any:
        return self._cdf(-z, *shapes)

    def _logsf(self, z: Tensor, *shapes: Any) -> Any:
        return self._logcdf(-z, *shapes)


class Normal(_Symmetric):
    """The normal distribution, with mean `loc` and standard deviation `scale`."""

    def _logpdf(self, z: Tensor) -> Any:
        return z * z / -2 - LOG_ROOT_TWO_PI

    def _cdf(self, z: Tensor) -> Any:
        return special.ndtr(z)

    def _logcdf(self, z: Tensor, *_: Any) -> Any:
        return special.log_ndtr(z)

    def _ppf(self, q: Tensor) -> Any:
        return special.ndtri(q)


class Student(_Symmetric):
    """Student's t distribution, with `df` degrees of freedom."""

    _constants = ("df",)

    def __init__(self, df: Any, loc: Any = 0, scale: Any = 1) -> None:
        self._freeze(loc, scale, df)

    def _logpdf(self, z: Tensor, df: Tensor) -> Any:
        return log_t_density(df, z)

    def _cdf(self, z: Tensor, df: Tensor) -> Any:
        return special.stdtr(df, z)

    def _left_tail(self, z: Tensor, df: Tensor) -> Any:
        return log_stdtr(df, z)

    def _ppf(self, q: Tensor, df: Tensor) -> Any:
        return special.stdtrit(df, q)


class Cauchy(_Symmetric):
    """The Cauchy distribution."""

    def _logpdf(self, z: Tensor) -> Any:
        return -math.log(math.pi) - log1p_square(z)

    def _cdf(self, z: Tensor) -> Any:
        return core.atan2(1, -z) / math.pi

    def _left_tail(self, z: Tensor) -> Any:
        return -core.log(-z) - math.log(math.pi)

    def _ppf(self, q: Tensor) -> Any:
        """Each piece takes the tangent of a small angle, which pi's rounding does not spoil."""
        is_central = abs(q - 0.5) < 0.25
        central, outer = split(is_central, q, 0.5, 0.25)
        tail = -1 / core.tan(math.pi * core.where(outer < 0.5, outer, outer - 1))
        return core.where(is_central, core.tan(math.pi * (central - 0.5)), tail)


class Laplace(_Symmetric):
    """The Laplace distribution."""

    def _logpdf(self, z: Tensor) -> Any:
        return -abs(z) - math.log(2)

    def _cdf(self, z: Tensor) -> Any:
        left, right = split(z < 0, z, 0, 0)
        return (core.exp(left) - core.expm1(-right)) / 2

    def _logcdf(self, z: Tensor, *_: Any) -> Any:
        left, right = split(z < 0, z, 0, 0)
        return left + core.log1p(core.exp(-right) / -2)

    def _ppf(self, q: Tensor) -> Any:
        left, right = split(q < 0.5, q, 0.5, 0.5)
        return core.log(2 * left) - core.log(2 * (1 - right))


class Logistic(_Symmetric):
    """The logistic distribution."""

    def _logpdf(self, z: Tensor) -> Any:
        return -special.softplus(z) - special.softplus(-z)

    def _cdf(self, z: Tensor) -> Any:
        return special.expit(z)

    def _logcdf(self, z: Tensor, *_: Any) -> Any:
        return -special.softplus(-z)

    def _ppf(self, q: Tensor) -> Any:
        return special.logit(q)


def _decay(z: Tensor) -> Any:
    """exp(-z), and a constant where that overflows."""
    overflows = core.isinf(core.exp(-z.detach()))
    return core.where(overflows, math.inf, core.exp(-core.where(overflows, 0, z)))


class Gumbel(Continuous):
    """The Gumbel distribution of maxima."""

    _wild_end = -math.inf

    def _logpdf(self, z: Tensor) -> Any:
        return -z - _decay(z)

    def _cdf(self, z: Tensor) -> Any:
        return core.exp(-_decay(z))

    def _logcdf(self, z: Tensor, *_: Any) -> Any:
        return -_decay(z)

    def _sf(self, z: Tensor) -> Any:
        return -core.expm1(-_decay(z))

    def _right_tail(self, z: Tensor) -> Any:
        return -z - _decay(z) / 2

    def _ppf(self, q: Tensor) -> Any:
        return -core.log(-core.log(q))


norm = ContinuousFamily("norm", Normal)
t = ContinuousFamily("t", Student)
cauchy = ContinuousFamily("cauchy", Cauchy)
laplace = ContinuousFamily("laplace", Laplace)
logistic = ContinuousFamily("logistic", Logistic)
gumbel_r = ContinuousFamily("gumbel_r", Gumbel)

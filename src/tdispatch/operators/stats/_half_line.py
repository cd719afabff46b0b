"""Continuous distributions from `loc` on."""

import math
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators import special
from tdispatch.operators._declare import core
from tdispatch.operators.special._densities import LOG_ROOT_TWO_PI, gamma_density
from tdispatch.operators.stats._families import ContinuousFamily
from tdispatch.operators.stats._masking import steep_edge, xlogy
from tdispatch.operators.stats._tails import log_gammainc, log_gammaincc
from tdispatch.operators.stats._univariate import Continuous


class Exponential(Continuous):
    """The exponential distribution, whose rate is `1 / scale`."""

    _low = 0

    def _logpdf(self, z: Tensor) -> Any:
        return -z

    def _cdf(self, z: Tensor) -> Any:
        return -core.expm1(-z)

    def _sf(self, z: Tensor) -> Any:
        return core.exp(-z)

    def _logsf(self, z: Tensor, *_: Any) -> Any:
        return -z

    def _ppf(self, q: Tensor) -> Any:
        return -core.log1p(-q)


class Gamma(Continuous):
    """The gamma distribution with the shape `a`, whose rate is `1 / scale`."""

    _low, _wild_end, _constants = 0, math.inf, ("a",)

    def __init__(self, a: Any, loc: Any = 0, scale: Any = 1) -> None:
        self._freeze(loc, scale, a)

    def _logpdf(self, z: Tensor, a: Tensor) -> Any:
        return xlogy(a - 1, z) - z - special.gammaln(a)

    def _pdf(self, z: Tensor, *shapes: Any) -> Any:
        (a,) = shapes
        is_steep, constant = steep_edge(z == 0, a)
        return core.where(is_steep, constant, gamma_density(a, core.where(is_steep, 1, z)))

    def _cdf(self, z: Tensor, a: Tensor) -> Any:
        return special.gammainc(a, z)

    def _sf(self, z: Tensor, a: Tensor) -> Any:
        return special.gammaincc(a, z)

    def _left_tail(self, z: Tensor, a: Tensor) -> Any:
        return log_gammainc(a, z)

    def _right_tail(self, z: Tensor, a: Tensor) -> Any:
        return log_gammaincc(a, z)

    def _ppf(self, q: Tensor, a: Tensor) -> Any:
        return special.gammaincinv(a, q)


class ChiSquared(Gamma):
    """The chi-squared distribution, with `df` degrees of freedom."""

    _constants = ("df",)

    def __init__(self, df: Any, loc: Any = 0, scale: Any = 1) -> None:
        self._freeze(loc, scale, df)

    def _operands(self, x: Any) -> tuple[Any, Any, Any, list[Any], Any]:
        x, loc, scale, (df,), is_valid = super()._operands(x)
        return x, loc, 2 * scale, [df / 2], is_valid


class InverseGamma(Continuous):
    """The distribution of the reciprocal of a gamma variable with the shape `a`."""

    _low, _has_edges, _constants = 0, False, ("a",)

    def __init__(self, a: Any, loc: Any = 0, scale: Any = 1) -> None:
        self._freeze(loc, scale, a)

    def _logpdf(self, z: Tensor, a: Tensor) -> Any:
        return -(a + 1) * core.log(z) - special.gammaln(a) - 1 / z

    def _cdf(self, z: Tensor, a: Tensor) -> Any:
        return special.gammaincc(a, 1 / z)

    def _sf(self, z: Tensor, a: Tensor) -> Any:
        return special.gammainc(a, 1 / z)

    def _left_tail(self, z: Tensor, a: Tensor) -> Any:
        return log_gammaincc(a, 1 / z)

    def _right_tail(self, z: Tensor, a: Tensor) -> Any:
        return log_gammainc(a, 1 / z)

    def _ppf(self, q: Tensor, a: Tensor) -> Any:
        return 1 / special.gammainccinv(a, q)


class LogNormal(Continuous):
    """The distribution of exp(y), for a normal y with mean `log(scale)` and deviation `s`."""

    _low, _has_edges = 0, False

    def __init__(self, s: Any, loc: Any = 0, scale: Any = 1) -> None:
        self._freeze(loc, scale, s)

    def _logpdf(self, z: Tensor, s: Tensor) -> Any:
        y = core.log(z)
        return core.square(y / s) / -2 - y - core.log(s) - LOG_ROOT_TWO_PI

    def _cdf(self, z: Tensor, s: Tensor) -> Any:
        return special.ndtr(core.log(z) / s)

    def _logcdf(self, z: Tensor, *shapes: Any) -> Any:
        return special.log_ndtr(core.log(z) / shapes[0])

    def _sf(self, z: Tensor, s: Tensor) -> Any:
        return special.ndtr(-core.log(z) / s)

    def _logsf(self, z: Tensor, *shapes: Any) -> Any:
        return special.log_ndtr(-core.log(z) / shapes[0])

    def _ppf(self, q: Tensor, s: Tensor) -> Any:
        return core.exp(s * special.ndtri(q))


expon = ContinuousFamily("expon", Exponential)
gamma = ContinuousFamily("gamma", Gamma)
chi2 = ContinuousFamily("chi2", ChiSquared)
invgamma = ContinuousFamily("invgamma", InverseGamma)
lognorm = ContinuousFamily("lognorm", LogNormal)

"""Continuous distributions from `loc` to `loc + scale`."""

from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators import special
from tdispatch.operators._declare import core
from tdispatch.operators.special._densities import beta_density
from tdispatch.operators.stats._families import ContinuousFamily
from tdispatch.operators.stats._masking import steep_edge, xlog1py, xlogy
from tdispatch.operators.stats._tails import log_betainc, log_betaincc
from tdispatch.operators.stats._univariate import Continuous


class Uniform(Continuous):
    """The uniform distribution from `loc` to `loc + scale`."""

    _low, _high = 0, 1

    def _logpdf(self, z: Tensor) -> Any:
        return 0 * z  # so that the gradient is 0, and not missing

    def _cdf(self, z: Tensor) -> Any:
        return z

    def _sf(self, z: Tensor) -> Any:
        return 1 - z

    def _ppf(self, q: Tensor) -> Any:
        return q


class Beta(Continuous):
    """The beta distribution with the shapes `a` and `b`."""

    _low, _high, _constants = 0, 1, ("a", "b")

    def __init__(self, a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> None:
        self._freeze(loc, scale, a, b)

    def _logpdf(self, z: Tensor, a: Tensor, b: Tensor) -> Any:
        return xlog1py(b - 1, -z) + xlogy(a - 1, z) - special.betaln(a, b)

    def _pdf(self, z: Tensor, *shapes: Any) -> Any:
        a, b = shapes
        is_steep, constant = steep_edge((z == 0) | (z == 1), core.where(z == 0, a, b))
        return core.where(is_steep, constant, beta_density(a, b, core.where(is_steep, 0.5, z)))

    def _cdf(self, z: Tensor, a: Tensor, b: Tensor) -> Any:
        return special.betainc(a, b, z)

    def _sf(self, z: Tensor, a: Tensor, b: Tensor) -> Any:
        return special.betaincc(a, b, z)

    def _left_tail(self, z: Tensor, a: Tensor, b: Tensor) -> Any:
        return log_betainc(a, b, z)

    def _right_tail(self, z: Tensor, a: Tensor, b: Tensor) -> Any:
        return log_betaincc(a, b, z)

    def _ppf(self, q: Tensor, a: Tensor, b: Tensor) -> Any:
        return special.betaincinv(a, b, q)


uniform = ContinuousFamily("uniform", Uniform)
beta = ContinuousFamily("beta", Beta)

"""Distributions of one count.

Each probability is a gamma or a beta density of the parameter. Written so, it is accurate for large
counts, and has its slope where the parameter is at an end of its range.
"""

import math
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators import special
from tdispatch.operators._declare import core
from tdispatch.operators.special._densities import beta_density, gamma_density
from tdispatch.operators.stats._families import DiscreteFamily
from tdispatch.operators.stats._masking import as_count, xlog1py, xlogy
from tdispatch.operators.stats._tails import log_betainc, log_betaincc, log_gammainc, log_gammaincc
from tdispatch.operators.stats._univariate import Discrete


class Poisson(Discrete):
    """The Poisson distribution with mean `mu`."""

    _typical_shapes, _wild_end = (1,), math.inf

    def __init__(self, mu: Any, loc: Any = 0) -> None:
        self._freeze(loc, mu)

    def _is_valid(self, mu: Tensor) -> Any:
        return mu >= 0

    def _logpmf(self, k: Tensor, mu: Tensor) -> Any:
        return xlogy(k, mu) - special.gammaln(k + 1) - mu

    def _pmf(self, k: Tensor, mu: Tensor) -> Any:
        return gamma_density(k + 1, mu)

    def _cdf(self, k: Tensor, mu: Tensor) -> Any:
        return special.gammaincc(k + 1, mu)

    def _sf(self, k: Tensor, mu: Tensor) -> Any:
        return special.gammainc(k + 1, mu)

    def _left_tail(self, k: Tensor, mu: Tensor) -> Any:
        return log_gammaincc(k + 1, mu)

    def _right_tail(self, k: Tensor, mu: Tensor) -> Any:
        return log_gammainc(k + 1, mu)


class Binomial(Discrete):
    """The number of successes in `n` trials, each of probability `p`."""

    _typical_shapes, _constants = (1, 0.5), ("n",)

    def __init__(self, n: Any, p: Any, loc: Any = 0) -> None:
        self._freeze(loc, n, p)

    def _operands(self, k: Any, is_mass: bool) -> tuple[Any, list[Any], Any]:
        k, (n, p), is_defined = super()._operands(k, is_mass)
        return k, [as_count(n, "n"), p], is_defined

    def _is_valid(self, n: Tensor, p: Tensor) -> Any:
        return (n >= 0) & (n == core.floor(n)) & (p >= 0) & (p <= 1)

    def _last(self, *shapes: Any) -> Any:
        return shapes[0]

    def _logpmf(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        ways = special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
        return ways + xlogy(k, p) + xlog1py(n - k, -p)

    def _pmf(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        return beta_density(k + 1, n - k + 1, p) / (n + 1)

    # With no trials even the typical count is the last, and the result is not used.
    def _cdf(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        return special.betaincc(k + 1, core.clip(n - k, 1), p)

    def _sf(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        return special.betainc(k + 1, core.clip(n - k, 1), p)

    def _left_tail(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        return log_betaincc(k + 1, n - k, p)

    def _right_tail(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        return log_betainc(k + 1, n - k, p)


class Bernoulli(Discrete):
    """One trial, which gives 1 with probability `p`."""

    _high, _typical_shapes = 1, (0.5,)

    def __init__(self, p: Any, loc: Any = 0) -> None:
        self._freeze(loc, p)

    def _is_valid(self, p: Tensor) -> Any:
        return (p >= 0) & (p <= 1)

    def _logpmf(self, k: Tensor, p: Tensor) -> Any:
        return xlogy(k, p) + xlog1py(1 - k, -p)

    def _pmf(self, k: Tensor, p: Tensor) -> Any:
        return k * p + (1 - k) * (1 - p)

    def _cdf(self, _k: Tensor, p: Tensor) -> Any:
        return 1 - p

    def _sf(self, _k: Tensor, p: Tensor) -> Any:
        return p


class NegativeBinomial(Discrete):
    """The number of failures before `n` successes of probability `p`. `n` need not be whole."""

    _typical_shapes, _wild_end, _constants = (1, 0.5), math.inf, ("n",)

    def __init__(self, n: Any, p: Any, loc: Any = 0) -> None:
        self._freeze(loc, n, p)

    def _is_valid(self, n: Tensor, p: Tensor) -> Any:
        return (n > 0) & (p > 0) & (p <= 1)

    def _logpmf(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        ways = special.gammaln(n + k) - special.gammaln(k + 1) - special.gammaln(n)
        return ways + n * core.log(p) + xlog1py(k, -p)

    def _pmf(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        return beta_density(n, k + 1, p) * p / (n + k)

    def _cdf(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        return special.betainc(n, k + 1, p)

    def _sf(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        return special.betaincc(n, k + 1, p)

    def _left_tail(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        return log_betainc(n, k + 1, p)

    def _right_tail(self, k: Tensor, n: Tensor, p: Tensor) -> Any:
        return log_betaincc(n, k + 1, p)


class Geometric(Discrete):
    """The number of trials up to and with the first success, of probability `p`."""

    _low = _typical = 1
    _typical_shapes = (0.5,)

    def __init__(self, p: Any, loc: Any = 0) -> None:
        self._freeze(loc, p)

    def _is_valid(self, p: Tensor) -> Any:
        return (p > 0) & (p <= 1)

    def _logpmf(self, k: Tensor, p: Tensor) -> Any:
        return xlog1py(k - 1, -p) + core.log(p)

    def _pmf(self, k: Tensor, p: Tensor) -> Any:
        return (1 - p) ** (k - 1) * p

    def _cdf(self, k: Tensor, p: Tensor) -> Any:
        return special.betainc(1, k, p)

    def _sf(self, k: Tensor, p: Tensor) -> Any:
        return special.betaincc(1, k, p)

    def _logsf(self, z: Tensor, *shapes: Any) -> Any:
        return xlog1py(z, -shapes[0])


poisson = DiscreteFamily("poisson", Poisson)
binom = DiscreteFamily("binom", Binomial)
bernoulli = DiscreteFamily("bernoulli", Bernoulli)
nbinom = DiscreteFamily("nbinom", NegativeBinomial)
geom = DiscreteFamily("geom", Geometric)

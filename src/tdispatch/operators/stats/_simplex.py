"""Distributions of shares, and of counts in several categories."""

import math
from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators import special
from tdispatch.operators._declare import core
from tdispatch.operators.special._pieces import as_doubles
from tdispatch.operators.stats._families import Family
from tdispatch.operators.stats._masking import as_count, checked, flat_if_infinite, snapshot, xlogy


def _own_dtype(given: Any, doubled: Tensor) -> np.dtype[Any]:
    """The dtype to which shares were rounded."""
    if isinstance(given, list | tuple):
        return min((_own_dtype(each, doubled) for each in given), default=doubled.dtype)
    dtype = np.dtype(getattr(given, "dtype", doubled.dtype))
    return min(dtype, doubled.dtype) if dtype.kind == "f" else doubled.dtype


def _slack(given: Any, doubled: Tensor, least: float) -> float:
    """By how much rounding lets shares miss a sum of 1. Those from large logits lose digits."""
    return min(max(100 * float(np.finfo(_own_dtype(given, doubled)).eps), least), 0.01)


def _exp_of_terms(logarithm: Tensor, shares: Tensor, powers: Tensor, axis: int) -> Tensor:
    """`exp(logarithm) * prod(shares ** powers)`. A share of 0 is a power, to keep its slope."""
    is_zero = shares == 0
    logarithm = logarithm + core.sum(powers * core.log(core.where(is_zero, 1, shares)), axis)
    result: Tensor = core.exp(logarithm) * core.prod(core.where(is_zero, shares, 1) ** powers, axis)
    return result


class Dirichlet:
    """The Dirichlet distribution with the concentrations `alpha`.

    The shares of a point lie along the first axis of x, and the last of them may be left out.
    """

    def __init__(self, alpha: Any, seed: Any = None) -> None:
        self.alpha = snapshot(alpha, of_arrays=False)

    def logpdf(self, x: Any) -> Tensor:
        """The logarithm of `pdf`."""
        height, shares, powers = self._terms(x)
        return flat_if_infinite(core.squeeze(height + core.sum(xlogy(powers, shares), 0)))

    def pdf(self, x: Any) -> Tensor:
        """The density at x."""
        result: Tensor = core.squeeze(_exp_of_terms(*self._terms(x), 0))
        return result

    def _terms(self, given: Any) -> tuple[Any, Any, Any]:
        x, alpha = as_doubles("td.stats.dirichlet", given, self.alpha)
        if alpha.ndim != 1 or not x.ndim or len(alpha) - len(x) not in (0, 1):
            raise ValueError(
                "td.stats.dirichlet: alpha must be a vector, and x as long or shorter by one. "
                f"Got the shapes {alpha.shape} and {x.shape}"
            )
        if len(x) < len(alpha):
            # In a wider dtype than their own, shares that sum to 1 may leave less than 0.
            rest = 1 - core.sum(core.astype(x, _own_dtype(given, x)), 0, keepdims=True)
            x = core.concat([x, core.astype(rest, x.dtype)])
        powers = core.reshape(alpha - 1, (-1, *[1] * (x.ndim - 1)))
        height = special.gammaln(core.sum(alpha)) - core.sum(special.gammaln(alpha))
        misses = abs(core.sum(x.detach(), 0) - 1) > _slack(given, x, 1e-9)
        for is_wrong, rule in [
            (alpha <= 0, "alpha must be positive"),
            ((x < 0) | (x > 1), "x must be from 0 to 1"),
            ((x == 0) & (powers < 0), "x must be positive where alpha is below 1"),
            (misses, "x must sum to 1 along its first axis"),
        ]:
            height = checked(height, is_wrong, f"td.stats.dirichlet: {rule}")
        return height, x, powers


class Multinomial:
    """How `n` trials fall into categories whose probabilities `p` lie along the last axis."""

    def __init__(self, n: Any, p: Any, seed: Any = None) -> None:
        self.n, self.p = snapshot(n), snapshot(p)

    def logpmf(self, x: Any) -> Tensor:
        """The logarithm of `pmf`."""
        ways, p, x, is_possible, is_valid = self._terms(x)
        value = core.where(is_possible, ways + core.sum(xlogy(x, p), -1), -math.inf)
        return flat_if_infinite(core.where(is_valid, value, math.nan))

    def pmf(self, x: Any) -> Tensor:
        """The probability of the counts x."""
        ways, p, x, is_possible, is_valid = self._terms(x)
        value = core.where(is_possible, _exp_of_terms(ways, p, x, -1), 0)
        result: Tensor = core.where(is_valid, value, math.nan)
        return result

    @np.errstate(invalid="ignore")
    def _terms(self, x: Any) -> tuple[Any, Any, Any, Any, Any]:
        x, n, p = as_doubles("td.stats.multinomial", x, self.n, self.p)
        if not x.ndim or x.shape[-1:] != p.shape[-1:]:
            raise ValueError(
                "td.stats.multinomial: x and p must have the same last axis. "
                f"Got the shapes {x.shape} and {p.shape}"
            )
        x, n = as_count(x, "x"), core.trunc(as_count(n, "n"))
        is_whole = core.all((x >= 0) & (x % 1 == 0), -1)
        is_possible = is_whole & (core.sum(x, -1) == n)
        is_fair = core.all(p >= 0, -1) & (abs(core.sum(p, -1) - 1) <= _slack(self.p, p, 1e-6))
        x, p = core.where(is_possible[..., None], x, 0), core.where(is_fair[..., None], p, 1)
        ways = special.gammaln(core.where(is_possible, n, 0) + 1)
        ways = ways - core.sum(special.gammaln(x + 1), -1)
        return ways, p, x, is_possible, is_fair & (n >= 0)


class _DirichletFamily(Family[..., Dirichlet]):
    def logpdf(self, x: Any, alpha: Any) -> Tensor:
        """The logarithm of `pdf`."""
        return Dirichlet(alpha).logpdf(x)

    def pdf(self, x: Any, alpha: Any) -> Tensor:
        """The density at x."""
        return Dirichlet(alpha).pdf(x)


class _MultinomialFamily(Family[..., Multinomial]):
    def logpmf(self, x: Any, n: Any, p: Any) -> Tensor:
        """The logarithm of `pmf`."""
        return Multinomial(n, p).logpmf(x)

    def pmf(self, x: Any, n: Any, p: Any) -> Tensor:
        """The probability of the counts x."""
        return Multinomial(n, p).pmf(x)


dirichlet = _DirichletFamily("dirichlet", Dirichlet)
multinomial = _MultinomialFamily("multinomial", Multinomial)

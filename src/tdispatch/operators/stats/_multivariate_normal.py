"""The multivariate normal distribution, by a Cholesky factor of its covariance."""

import math
from typing import Any, NamedTuple

import numpy as np

from tdispatch._core.base.context import GradMode, is_grad_enabled
from tdispatch._core.base.observers import current_observer
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators import linalg
from tdispatch.operators._declare import core
from tdispatch.operators.special._densities import LOG_ROOT_TWO_PI
from tdispatch.operators.special._pieces import as_doubles
from tdispatch.operators.stats._families import Family
from tdispatch.operators.stats._masking import checked, snapshot

_NAME = "td.stats.multivariate_normal"


class _Factored(NamedTuple):
    lower: Tensor
    log_volume: Tensor  # half the logarithm of the product of the eigenvalues that count
    rank: Any
    # For a covariance that may be singular: the projection on its null space, and how far a point
    # may lie within that.
    null: Tensor | None = None
    slack: Any = None


def _log_root_of_determinant(lower: Tensor) -> Any:
    return core.sum(core.log(linalg.diagonal(lower)))


def _definite(cov: Tensor) -> _Factored:
    lower = linalg.cholesky(cov)
    return _Factored(lower, _log_root_of_determinant(lower), len(cov))


def _semidefinite(cov: Tensor) -> _Factored:
    """The null space is filled in with a constant, so that no gradient passes through `eigh`.

    That has none at repeated eigenvalues. The inverse of the filled matrix still inverts `cov`
    within its range. Its determinant is off by the angle between the constant null space and that
    of a `cov` nearby, which `turned` makes up for: it is the identity, but has second derivatives.
    """
    values, vectors = linalg.eigh(cov.detach())
    largest = core.max(abs(values))
    # SciPy's threshold, which is for float64.
    noise = largest * (float(np.finfo(cov.dtype).eps) * (1e6 if cov.itemsize == 8 else 1e3))
    is_null = core.astype(abs(values) <= noise, cov.dtype)
    null, filling = (vectors * is_null) @ vectors.mT, core.where(largest == 0, 1, largest)
    filled, nullity = cov + filling * null, core.sum(is_null)
    lower, log_volume = _definite(filled)[:2]
    moved = linalg.cho_solve((lower, True), filling * null, check_finite=False)
    turned = moved.mT @ moved + (core.eye(len(cov), dtype=cov.dtype, device=cov.device) - null)
    log_volume = log_volume + _definite(turned).log_volume - nullity * core.log(filling) / 2
    return _Factored(lower, log_volume, len(cov) - nullity, null, 1e3 * noise)


def _vector_and_matrix(mean: Tensor | None, cov: Tensor) -> tuple[Any, Any]:
    """A number or a vector for `cov` stands for a diagonal matrix."""
    size = mean.size if mean is not None else len(cov) if cov.ndim > 1 else 1
    if mean is None:
        mean = core.zeros(size, dtype=cov.dtype, device=cov.device)
    fits = cov.shape in ((), (size,), (size, size)) or cov.size == size == 1
    if not fits or (size != 1 and mean.ndim != 1):
        raise ValueError(
            f"{_NAME}: mean must be a vector, and cov a number, a vector as long or a square "
            f"matrix as wide. Got the shapes {mean.shape} and {cov.shape}"
        )
    if cov.ndim < 2:
        cov = core.diag(core.broadcast_to(cov, size))
    cov = checked(cov, ~core.isfinite(cov), f"{_NAME}: cov must be finite")
    return core.reshape(mean, size), core.reshape(cov, (size, size))


def _operands(x: Any, mean: Any, cov: Any) -> tuple[Any, Any, Any]:
    x, vector, matrix = as_doubles(_NAME, x, 0 if mean is None else mean, 1 if cov is None else cov)
    return x, *_vector_and_matrix(None if mean is None else vector, matrix)


def _factored(cov: Tensor, allow_singular: bool) -> _Factored:
    return _semidefinite(cov) if allow_singular else _definite(cov)


@np.errstate(over="ignore", invalid="ignore")
def _logpdf(x: Tensor, mean: Tensor, cov: _Factored) -> Tensor:
    offsets = (x[..., None] if x.ndim == len(mean) == 1 else x) - mean
    if offsets.shape[-1] != len(mean):
        raise ValueError(f"{_NAME}: x of shape {x.shape} has no vectors of size {len(mean)}")
    rows = core.reshape(offsets, (-1, len(mean)))
    is_inside = core.all(core.isfinite(rows), -1)
    if cov.null is not None:
        is_near = linalg.vector_norm(rows.detach() @ cov.null, axis=-1) < cov.slack
        is_inside = is_inside & (is_near | (cov.rank == len(mean)))
    white = core.linalg_solve_triangular(
        cov.lower, core.where(is_inside[:, None], rows, 0).mT, True
    )
    value = core.sum(white * white, 0) / -2 - (cov.log_volume + cov.rank * LOG_ROOT_TWO_PI)
    value = core.where(is_inside, value, -math.inf)
    value = core.where(core.any(core.isnan(rows), -1), math.nan, value)
    result: Tensor = core.squeeze(core.reshape(value, offsets.shape[:-1]))
    return result


def _entropy(cov: _Factored) -> Tensor:
    result: Tensor = cov.log_volume + cov.rank * (LOG_ROOT_TWO_PI + 0.5)
    return result


class MultivariateNormal:
    """The normal distribution of vectors, which lie along the last axis of x.

    With `allow_singular`, `cov` may be semidefinite, and the density is that within its range.
    """

    def __init__(
        self, mean: Any = None, cov: Any = 1, allow_singular: bool = False, seed: Any = None
    ) -> None:
        self._mean, self._cov = snapshot(mean, of_arrays=False), snapshot(cov)
        self.allow_singular = allow_singular
        with GradMode(True):
            _, vector, matrix = _operands(0, self._mean, self._cov)
        self.dim, self._has_gradient = len(vector), matrix.requires_grad
        self._kept = _factored(matrix.detach(), allow_singular)

    @property
    def mean(self) -> Tensor:
        """The mean, as a vector."""
        result: Tensor = _operands(0, self._mean, self._cov)[1]
        return result

    @property
    def cov(self) -> Tensor:
        """A copy of the covariance, as a matrix."""
        result: Tensor = _operands(0, self._mean, self._cov)[2].copy()
        return result

    def _parts(self, x: Any) -> tuple[Any, Any, _Factored]:
        """The kept factor has no history, which one backward pass would use up for the next.

        Nor can `jit` find it here, while it replays what is computed from lists and numbers.
        """
        point, mean = as_doubles(_NAME, x, 0 if self._mean is None else self._mean)
        is_recorded = (self._has_gradient and is_grad_enabled()) or current_observer() is not None
        if not is_recorded and point.device == mean.device == self._kept.lower.device:
            return point, core.broadcast_to(core.reshape(mean, -1), self.dim), self._kept
        point, mean, cov = _operands(x, self._mean, self._cov)
        return point, mean, _factored(cov, self.allow_singular)

    def logpdf(self, x: Any) -> Tensor:
        """The logarithm of `pdf`."""
        return _logpdf(*self._parts(x))

    def pdf(self, x: Any) -> Tensor:
        """The density at x."""
        result: Tensor = core.exp(self.logpdf(x))
        return result

    def entropy(self) -> Tensor:
        """The differential entropy."""
        return _entropy(self._parts(0)[2])


class _MultivariateNormalFamily(Family[..., MultivariateNormal]):
    def logpdf(
        self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False
    ) -> Tensor:
        """The logarithm of `pdf`."""
        x, mean, cov = _operands(x, mean, cov)
        return _logpdf(x, mean, _factored(cov, allow_singular))

    def pdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Tensor:
        """The density at x."""
        result: Tensor = core.exp(self.logpdf(x, mean, cov, allow_singular))
        return result

    def entropy(self, mean: Any = None, cov: Any = 1) -> Tensor:
        """The differential entropy. As in SciPy, `cov` may be singular."""
        return _entropy(_semidefinite(_operands(0, mean, cov)[2]))


multivariate_normal = _MultivariateNormalFamily("multivariate_normal", MultivariateNormal)

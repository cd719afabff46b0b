"""Weighted averages, ranges and covariances."""

import warnings
from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import Axes, Dtype, Out, implements
from tdispatch.operators.numpy_functions._tools import axes_of, cast, double, refuse, with_ndim


@implements()
def ptp(a: Tensor, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Any:
    return core.max(a, axis, keepdims=bool(keepdims)) - core.min(a, axis, keepdims=bool(keepdims))


def _lined_up(weights: Tensor, a: Tensor, axis: Axes) -> Any:
    """Weights that have the shape of a, or of the axes that are averaged, in their order."""
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError(f"weights of shape {weights.shape} need an axis of shape {a.shape}")
    axes = axes_of(axis, a.ndim)
    if weights.shape != tuple(a.shape[i] for i in axes):
        raise ValueError(f"weights of shape {weights.shape} don't fit axis {axis} of {a.shape}")
    return core.moveaxis(with_ndim(weights, a.ndim), range(-len(axes), 0), axes)


@implements()
def average(
    a: Tensor,
    axis: Axes = None,
    weights: Tensor | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        result = core.mean(a, axis, keepdims=bool(keepdims))
        return (result, core.full_like(result, a.size / result.size)) if returned else result
    dtype = np.result_type(a.dtype if a.dtype.kind in "fc" else np.float64, weights.dtype)
    weights = cast(_lined_up(weights, a, axis), dtype)
    total = core.sum(weights, axis, keepdims=bool(keepdims))
    refuse(total == 0, ZeroDivisionError("the weights sum to zero"))
    result = core.sum(cast(a, dtype) * weights, axis, keepdims=bool(keepdims)) / total
    return (result, core.copy(core.broadcast_to(total, result.shape))) if returned else result


def _checked(name: str, weights: Tensor, count: int) -> Any:
    if weights.shape != (count,):
        raise RuntimeError(f"{count} observations need as many {name}, got shape {weights.shape}")
    refuse(weights < 0, ValueError(f"{name} must not be negative"))
    return double(weights)


@implements()
def cov(
    m: Tensor,
    y: Tensor | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
    *,
    dtype: Dtype = None,
) -> Any:
    given = [m] if y is None else [m, y]
    if any(x.ndim > 2 for x in given) or (ddof is not None and ddof != int(ddof)):
        raise ValueError("cov takes vectors or matrices, and a whole ddof")
    rows = [with_ndim(m if rowvar else m.T, 2)]
    if not len(rows[0]):
        return NotImplemented
    if y is not None:
        rows.append(with_ndim(y if rowvar or len(with_ndim(y, 2)) == 1 else y.T, 2))
    x = rows[0] if y is None else core.concat(rows)
    x = double(x) if dtype is None else cast(x, dtype)
    ddof, count = int(not bias) if ddof is None else ddof, x.shape[1]
    weights = None
    if fweights is not None:
        refuse(fweights != core.round(double(fweights)), TypeError("fweights must be whole"))
        weights = _checked("fweights", fweights, count)
    if aweights is not None:
        aweights = _checked("aweights", aweights, count)
        weights = aweights if weights is None else weights * aweights
    x = x - cast(average(x, 1, weights, keepdims=True), x.dtype)
    if weights is None:
        if count <= ddof:
            warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=2)
        product, freedom = x @ x.T.conj(), core.asarray(count - ddof, device=x.device)
    else:
        total = core.sum(weights)
        lost = ddof if aweights is None else ddof * core.sum(weights * aweights) / total
        product, freedom = x @ (x * weights).T.conj(), total - lost
    product *= 1 / core.maximum(freedom, 0)
    return core.squeeze(product)


@implements()
def corrcoef(
    x: Tensor, y: Tensor | None = None, rowvar: bool = True, *, dtype: Dtype = None
) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if c is NotImplemented or not c.ndim:
        return c if c is NotImplemented else c / c
    spreads = core.sqrt(core.real(core.diagonal(c)))
    c = c / spreads[:, None] / spreads
    if c.dtype.kind == "c":
        return _within_one(c.real) + 1j * _within_one(c.imag)
    return _within_one(c)


def _within_one(x: Tensor) -> Any:
    """Only rounding takes a correlation further, so its gradient stays."""
    return x + (core.clip(x.detach(), -1, 1) - x.detach())

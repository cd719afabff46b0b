"""Counting by bins. A gradient flows to the weights, and to the edges where a result has them."""

import math
import operator
from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import NotOurs, implements, tensor, weak
from tdispatch.operators.numpy_functions._tools import cast, flat, read, refuse, with_ndim


def _tally(bins: Tensor, weights: Tensor | None, count: int) -> Any:
    dtype = np.int64 if weights is None else np.result_type(weights.dtype, np.float64)
    totals = core.zeros(count, dtype, device=bins.device)
    core.scatter_add_(totals, [bins], 1 if weights is None else cast(weights, dtype))
    return totals


@implements()
def bincount(x: Tensor, /, weights: Tensor | None = None, minlength: int = 0) -> Any:
    """Under `vmap`, `minlength` must cover every value."""
    if not x.size or x.dtype.kind in "fc" or (weights is not None and weights.dtype.kind == "c"):
        return NotImplemented
    if x.ndim != 1 or minlength < 0 or (weights is not None and weights.shape != x.shape):
        raise ValueError("bincount takes a vector, a weight for each element, and a minlength >= 0")
    x = cast(x, np.int64)
    refuse(core.min(x) < 0, ValueError("bincount takes no negative values"))
    top = core.max(x)
    return _tally(
        x,
        weights,
        minlength if peek_any(top >= minlength) is False else max(int(top) + 1, minlength),
    )


@implements()
def digitize(x: Tensor, bins: Tensor, right: bool = False) -> Any:
    if bins.ndim != 1 or "c" in (x.dtype.kind, bins.dtype.kind) or peek_any(core.isnan(bins)):
        return NotImplemented
    rises, falls = core.any(bins[1:] > bins[:-1]), core.any(bins[1:] < bins[:-1])
    refuse(rises & falls, ValueError("bins must be increasing or decreasing"))
    found = core.searchsorted(core.sort(bins.detach()), x, "left" if right else "right")
    return core.where(falls, bins.size - found, found)


def _even_edges(a: Tensor, count: int, bounds: Any, least: Any) -> Any:
    if count < 1:
        raise ValueError(f"the number of bins must be positive, got {count}")
    if bounds is None:
        bounds = (core.min(a), core.max(a)) if a.size else (0, 1)
    given = [weak(bound, a) for bound in bounds]
    dtype = np.result_type(least, *(getattr(bound, "dtype", bound) for bound in given))
    low, high = (tensor(bound, a) for bound in given)
    is_valid = core.isfinite(low) & core.isfinite(high) & (low <= high)
    refuse(~is_valid, ValueError("the range of a histogram must be finite, and not reversed"))
    if peek_any(low == high) is not False:
        low, high = (core.where(low == high, low + gap, x) for gap, x in ((-0.5, low), (0.5, high)))
    edges = core.linspace(low, high, count + 1, dtype=dtype if dtype.kind == "f" else np.float64)
    refuse(edges[1:] <= edges[:-1], ValueError(f"the range is too narrow for {count} bins"))
    return edges


def _is_sequence(bins: Any) -> bool:
    return isinstance(bins, list | tuple) or np.ndim(bins) > 0


def _edges(a: Tensor, bins: Any, bounds: Any, least: Any = bool) -> Any:
    """Even ones have the dtype of the bounds, promoted with `least`."""
    if a.dtype.kind in "bc" or getattr(bins, "size", 1) == 0:
        raise NotOurs
    if isinstance(bins, str):
        bins = np.histogram_bin_edges(read(a), bins, read(bounds)).size - 1
    if not _is_sequence(bins):
        return _even_edges(a, operator.index(bins), bounds, least)
    edges = tensor(bins, a)
    if edges.ndim != 1:
        raise ValueError(f"the edges of the bins must be a vector, got shape {edges.shape}")
    if peek_any(core.isnan(edges)):
        raise NotOurs
    refuse(edges[1:] < edges[:-1], ValueError("the edges of the bins must increase"))
    return edges


def _bins_of(a: Tensor, edges: Tensor, is_even: bool) -> Any:
    """Each element's bin, the last with its right edge. For one in none, the number of bins."""
    a, edges, count = a.detach(), edges.detach(), edges.size - 1
    is_inside = (a >= edges[0]) & (a <= edges[-1])
    is_all = peek_any(~core.all(is_inside)) is False
    a = a if is_all else core.where(is_inside, a, edges[0])
    if is_even:  # a guess that rounding leaves off by one at most, and cheaper than a search
        span = cast(edges[::count], np.float64)
        found = cast((a - span[0]) * (count / (span[1] - span[0])), np.int64)
        found -= a < edges[found]
        found += a >= core.concat([edges[1:], edges[-1:]])[found]
    else:
        found = core.searchsorted(edges, a, "right") - 1
    core.minimum(found, count - 1, out=found)
    return found if is_all else core.where(is_inside, found, count)


@implements()
def histogram_bin_edges(
    a: Tensor, bins: Any = 10, range: Any = None, weights: Tensor | None = None
) -> Any:
    if weights is not None and isinstance(bins, str):
        return NotImplemented
    if weights is not None and weights.shape != a.shape:
        raise ValueError(f"weights of shape {weights.shape} don't fit shape {a.shape}")
    return _edges(flat(a), bins, range, a.dtype)


@implements()
def histogram(
    a: Tensor,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Tensor | None = None,
) -> Any:
    edges = histogram_bin_edges(a, bins, range, weights)
    if edges is NotImplemented:
        return edges
    found = _bins_of(flat(a), edges, not _is_sequence(bins) and edges.dtype == np.float64)
    counts = _tally(found, weights if weights is None else flat(weights), edges.size)[:-1]
    counts = counts if weights is None else cast(counts, weights.dtype)
    if density:
        counts = counts / cast(core.diff(edges), np.float64) / core.sum(counts)
    return counts, edges


@implements()
def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Tensor | None = None,
) -> Any:
    points = tensor(sample, weights)
    columns = with_ndim(points if isinstance(sample, list | tuple) else points.T, 2)
    if columns.ndim > 2 or (weights is not None and weights.shape != columns.shape[1:]):
        raise ValueError(
            f"a sample of shape {points.shape} is no matrix with a weight for each point"
        )
    each = bins if _is_sequence(bins) else [bins] * len(columns)
    bounds = [None] * len(columns) if range is None else range
    edges = [_edges(*along_one) for along_one in zip(columns, each, bounds, strict=True)]
    places = 0
    for column, sides in zip(columns, edges, strict=True):
        places = places * sides.size + _bins_of(column, sides, False)
    shape = [sides.size for sides in edges]
    counts = core.reshape(_tally(tensor(places), weights, math.prod(shape)), shape)
    counts = core.cast(counts[(slice(-1),) * len(shape)], np.float64)
    if density:
        widths = core.meshgrid([core.diff(sides) for sides in edges], indexing="ij", sparse=True)
        counts = counts / math.prod(widths) / core.sum(counts)
    return counts, edges


@implements()
def histogram2d(
    x: Tensor,
    y: Tensor,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Tensor | None = None,
) -> Any:
    is_shared = _is_sequence(bins) and len(bins) > 2
    counts, edges = histogramdd(
        [x, y], [bins, bins] if is_shared else bins, range, density, weights
    )
    return counts, *edges

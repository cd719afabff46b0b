"""Distinct elements and rows, and the algebra of sets."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import implements
from tdispatch.operators.numpy_functions._tools import flat
from tdispatch.operators.numpy_functions.order_statistics import lexsort


def _distinct(x: Tensor, wanted: tuple[bool, ...], equal_nan: bool) -> list[Any]:
    """What `unique_all` gives, with None for some of what is not wanted."""
    indices = inverse = counts = None
    if wanted[1] or wanted[2]:
        values, indices, inverse, counts = core.unique_all(x)
    elif wanted[3]:
        values, counts = core.unique_counts(x)
    else:
        values = core.unique_values(x)
    nans = int(core.count_nonzero(core.isnan(values))) if equal_nan else 0
    if nans > 1:  # they are at the end
        last = values.size - nans
        values = values[: last + 1]
        if counts is not None:
            counts = core.concat([counts[:last], core.sum(counts[last:])[None]])
        if indices is not None:
            indices = core.concat([indices[:last], core.min(indices[last:])[None]])
            inverse = core.minimum(inverse, last)
    return [values, indices, inverse, counts]


def _distinct_slices(x: Tensor, axis: int) -> list[Any]:
    rows = core.moveaxis(x.detach(), axis, 0)
    rows = core.reshape(rows, (len(rows), -1))
    order = lexsort(list(core.flip(rows, 1).T))
    ordered = rows[order]
    is_first = core.pad(core.any(ordered[1:] != ordered[:-1], 1), (1, 0), constant_values=True)
    (starts,) = core.nonzero(is_first)
    inverse = (core.cumulative_sum(is_first) - 1)[core.argsort(order)]
    counts = core.diff(starts, append=len(rows))
    return [core.take(x, order[starts], axis), order[starts], inverse, counts]


@implements()
def unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    wanted = (True, return_index, return_inverse, return_counts)
    if axis is None or ar.ndim == 1:
        normalize_axis_index(axis or 0, 1)  # for its refusal of an axis that a vector lacks
        found = _distinct(ar, wanted, equal_nan)
    elif ar.size:
        found = _distinct_slices(ar, axis)
    else:
        return NotImplemented
    results = tuple(part for part, is_wanted in zip(found, wanted, strict=True) if is_wanted)
    return results if len(results) > 1 else results[0]


@implements()
def union1d(ar1: Tensor, ar2: Tensor) -> Any:
    return unique(core.concat([ar1, ar2], None))


@implements()
def intersect1d(
    ar1: Tensor, ar2: Tensor, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    (first, in_first), (second, in_second) = unique(ar1, True), unique(ar2, True)
    is_shared = core.isin(first, second)
    shared = core.astype(first[is_shared], np.result_type(first.dtype, second.dtype))
    if not return_indices:
        return shared
    return shared, in_first[is_shared], in_second[core.isin(second, first)]


@implements()
def setdiff1d(ar1: Tensor, ar2: Tensor, assume_unique: bool = False) -> Any:
    values = flat(ar1) if assume_unique else unique(ar1)
    return values[core.isin(values, ar2, invert=True)]


@implements()
def setxor1d(ar1: Tensor, ar2: Tensor, assume_unique: bool = False) -> Any:
    return core.sort(core.concat([setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)]))


@implements()
def isin(
    element: Tensor,
    test_elements: Tensor,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Any:
    return core.isin(element, test_elements, invert=bool(invert))

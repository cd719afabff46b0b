"""A ufunc's `reduce`, `accumulate`, `reduceat` and `at`."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import (
    FUNCTIONS,
    Axes,
    Dtype,
    NotOurs,
    Target,
    Weak,
    implements,
    returned,
    tensor,
)
from tdispatch.operators.numpy_functions._tools import (
    as_lines,
    axes_of,
    cast,
    flat,
    read,
    reduced_axis,
)
from tdispatch.operators.numpy_functions.ufunc_calls import only_out, operator_of

_REDUCTIONS = {
    np.add: "sum",
    np.multiply: "prod",
    np.maximum: "max",
    np.minimum: "min",
}
_SCANS = {np.add: core.cumulative_sum, np.multiply: core.cumulative_prod}
# These may combine their elements in any grouping, and so in a few large steps.
_ASSOCIATIVE = {
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.logaddexp, np.logaddexp2),
    *(np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
}


def _for_folding(ufunc: np.ufunc, x: Tensor, dtype: Any) -> Any:
    """In the dtype in which NumPy would combine its elements."""
    if ufunc is np.hypot:  # its steps have kinks where the whole has none. That is `linalg.norm`
        raise NotOurs
    with np.errstate(all="ignore"):
        return cast(x, ufunc.reduce(np.ones(1, x.dtype), dtype=dtype, keepdims=True).dtype)


def _folded(ufunc: np.ufunc, lines: Tensor) -> Any:
    """Along the last axis, which has elements."""
    op = operator_of(ufunc)
    if ufunc not in _ASSOCIATIVE:
        return _running(ufunc, lines)[..., -1]
    while (size := lines.shape[-1]) > 1:
        pairs = op(lines[..., : size - 1 : 2], lines[..., 1::2])
        lines = core.concat([pairs, lines[..., -1:]], -1) if size % 2 else pairs
    return core.copy(lines[..., 0])


def _running(ufunc: np.ufunc, lines: Tensor) -> Any:
    op, size = operator_of(ufunc), lines.shape[-1]
    if ufunc in _SCANS:
        return _SCANS[ufunc](lines, axis=-1, dtype=lines.dtype)
    if size < 2:
        return core.copy(lines)
    if ufunc not in _ASSOCIATIVE:
        totals = [lines[..., 0]]
        for i in range(1, size):
            totals.append(op(totals[-1], lines[..., i]))
        return core.stack(totals, -1)
    # The totals at odd places are those of the pairs, and each at an even place is one step on.
    odd = _running(ufunc, op(lines[..., : size - 1 : 2], lines[..., 1::2]))
    result = core.copy(lines)
    result[..., 1::2] = odd
    result[..., 2::2] = op(odd[..., : (size - 1) // 2], lines[..., 2::2])
    return result


@implements("ufunc.reduce")
def reduce(
    ufunc: np.ufunc,
    array: Tensor,
    /,
    axis: Axes = 0,
    dtype: Dtype = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Weak = None,
    where: Weak = True,
) -> Any:
    out, array = only_out(out), _for_folding(ufunc, array, dtype)
    axis = reduced_axis(array, axis)
    if ufunc in _REDUCTIONS:
        options = {"keepdims": keepdims, "initial": initial, "where": where}
        options |= {"dtype": array.dtype} if ufunc in _SCANS else {}
        return returned(FUNCTIONS[_REDUCTIONS[ufunc]].fn(array, axis, **options), out)
    if where is not True or (ufunc not in _ASSOCIATIVE and len(axes_of(axis, array.ndim)) > 1):
        return NotImplemented
    lines, kept = as_lines(array, axis)
    initial = ufunc.identity if initial is None else initial
    if initial is not None:
        first = cast(core.asarray(initial, device=lines.device), lines.dtype)
        lines = core.concat([core.broadcast_to(first, (*lines.shape[:-1], 1)), lines], -1)
    if not lines.shape[-1]:
        raise ValueError(f"{ufunc.__name__} has no neutral value, so it can't reduce no elements")
    result = _folded(ufunc, lines)
    return returned(core.reshape(result, kept) if keepdims else result, out)


@implements("ufunc.accumulate")
def accumulate(
    ufunc: np.ufunc, array: Tensor, /, axis: int = 0, dtype: Dtype = None, out: Any = None
) -> Any:
    if not array.ndim or not isinstance(axis, int | np.integer):
        return NotImplemented
    out, lines = only_out(out), core.moveaxis(_for_folding(ufunc, array, dtype), axis, -1)
    return returned(core.moveaxis(_running(ufunc, lines), -1, axis), out)


@implements("ufunc.reduceat")
def reduceat(
    ufunc: np.ufunc,
    array: Tensor,
    /,
    indices: Any,
    axis: int = 0,
    dtype: Dtype = None,
    out: Any = None,
) -> Any:
    out, starts = only_out(out), np.asarray(read(indices))
    if starts.ndim != 1 or not starts.size or starts.dtype.kind not in "iu":
        return NotImplemented
    axis, starts = normalize_axis_index(axis, array.ndim), starts.astype(np.int64)
    rows = core.moveaxis(_for_folding(ufunc, array, dtype), axis, 0)
    if starts.min() < 0 or starts.max() >= len(rows):
        raise IndexError(f"an index is out of bounds for an axis of size {len(rows)}")
    # Runs of one length are reduced together, and few lengths fit in one axis.
    lengths = np.maximum(np.diff(starts, append=len(rows)), 1)
    order = np.argsort(lengths, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)
    runs = (rows[starts[group, None] + np.arange(lengths[group[0]])] for group in groups)
    totals = core.concat([reduce(ufunc, x, 1, x.dtype) for x in runs])
    return returned(core.moveaxis(totals[np.argsort(order)], 0, axis), out)


def _turns(places: np.ndarray[Any, Any]) -> list[np.ndarray[Any, Any]]:
    """The first visits to each place, then the second ones, and so on."""
    order = np.argsort(places, kind="stable")
    ordered = places[order]
    turns = np.arange(places.size) - np.searchsorted(ordered, ordered)
    return np.split(order[np.argsort(turns, kind="stable")], np.cumsum(np.bincount(turns))[:-1])


def _places(a: Tensor, indices: Any) -> list[Tensor]:
    """For each axis, where the elements of `a[indices]` lie along it."""
    items = indices if type(indices) is tuple else (indices,)
    if 0 < len(items) <= a.ndim and not any(
        x is None or x is ... or type(x) is slice for x in items
    ):
        leading = [tensor(item, a) for item in items]
        if all(x.dtype.kind in "iu" for x in leading):  # in time that follows these, and not `a`
            rest = np.indices(a.shape[len(items) :], sparse=True)
            leading = [x[(...,) + (None,) * len(rest)] for x in leading]
            grids = [core.asarray(x, device=leading[0].device) for x in rest]
            return list(core.broadcast_arrays([*leading, *grids]))
    grids = [core.asarray(x, device=a.device) for x in np.indices(a.shape, sparse=True)]
    return [core.broadcast_to(grid, a.shape)[indices] for grid in grids]


@implements("ufunc.at")
def at(ufunc: np.ufunc, a: Target, indices: Any, b: Weak = None, /) -> Any:
    op = operator_of(ufunc)
    if not a.ndim or ufunc.nout > 1 or ufunc.signature or ufunc.nin != 1 + (b is not None):
        return NotImplemented
    places = _places(a, indices)
    values = [] if b is None else [core.broadcast_to(tensor(b, a), places[0].shape)]
    if ufunc in (np.add, np.subtract) and np.can_cast(values[0].dtype, a.dtype, "same_kind"):
        terms = cast(values[0], a.dtype)
        return core.scatter_add_(a, places, terms if ufunc is np.add else -terms)
    places, values = list(map(flat, places)), list(map(flat, values))
    core.gather(a.detach(), places)  # for its check of the bounds
    positions = np.ravel_multi_index(read(places), a.shape, "wrap")
    # On a copy, so that an error in a later turn leaves `a` as it was.
    distinct, first, inverse = np.unique(positions, return_index=True, return_inverse=True)
    index = tuple(place[first] for place in places)
    changed = a[index]
    for turn in _turns(inverse) if distinct.size else ():
        changed[inverse[turn]] = op(changed[inverse[turn]], *(x[turn] for x in values))
    a[index] = changed
    return None

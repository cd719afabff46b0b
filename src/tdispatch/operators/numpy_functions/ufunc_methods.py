"""Calling any ufunc that has an operator, with any of its options, and its other methods."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tdispatch._core.base.locking import locked
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.operators import get_operator
from tdispatch.library.ufuncs import operator_made_from
from tdispatch.operators._declare import core
from tdispatch.operators._rules import broadcast_shapes, built_in_for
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
from tdispatch.operators.numpy_functions._tools import as_lines, axes_of, cast, flat, read
from tdispatch.operators.numpy_functions.ufuncs import BY_UFUNC

Operator = Callable[..., Any]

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
    *(np.logaddexp, np.logaddexp2, np.hypot),
    *(np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
}


@cache
def _numpys(ufunc: np.ufunc) -> Any:
    return BY_UFUNC.get(ufunc) or built_in_for(ufunc)


def built_in_of(ufunc: np.ufunc) -> Any:
    """What computes one of NumPy's or SciPy's ufuncs, or None."""
    name = ufunc.__name__
    if vars(np).get(name) is ufunc:
        return _numpys(ufunc)
    if getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is not ufunc:
        return None
    with locked():
        special = import_module("tdispatch.operators.special")
    name = "zeta" if name in ("_zeta", "_riemann_zeta") else name  # which SciPy's zeta calls
    return getattr(special, name) if name in special.__all__ else None


def _operator(ufunc: np.ufunc) -> Any:
    found = built_in_of(ufunc)
    if found is None and (name := operator_made_from(ufunc)):
        found = get_operator(name)
    if found is None:
        raise NotOurs
    return found


def _only(out: Any) -> Any:
    """The one tensor in a ufunc's `out`, or None."""
    (out,) = out if type(out) is tuple else (out,)
    if out is not None and type(out) is not Tensor:
        raise NotOurs
    return out


def _in_dtype(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any, casting: Any) -> list[Any]:
    """The inputs as the loop that gives this dtype takes them."""
    samples = [np.empty(0, x.dtype) if type(x) is Tensor else x for x in inputs]
    ufunc(*samples, dtype=dtype, casting=casting)  # for its refusals
    given = [np.asarray(x).dtype for x in samples]
    loop = ufunc.resolve_dtypes(
        (*given, *[None] * ufunc.nout),
        signature=(*[None] * ufunc.nin, *[dtype] * ufunc.nout),
        casting="unsafe",
    )
    device = next((x.device for x in inputs if type(x) is Tensor), None)
    return [core.asarray(x, to, device) for x, to in zip(inputs, loop, strict=False)]


@implements("ufunc.__call__")
def call(
    ufunc: np.ufunc,
    /,
    *inputs: Weak,
    out: Any = None,
    where: Weak = True,
    casting: str = "same_kind",
    order: str = "K",
    dtype: Dtype = None,
    subok: bool = True,
    **options: Any,
) -> Any:
    op, outs = _operator(ufunc), [_only(x) for x in out or [None] * ufunc.nout]
    is_plain = where is True and dtype is None
    if options.keys() - {"axis"} or (options and ufunc is not np.vecdot):
        return NotImplemented
    if (ufunc.signature and not is_plain) or casting not in ("same_kind", "unsafe"):
        return NotImplemented
    operands = list(inputs) if dtype is None else _in_dtype(ufunc, inputs, dtype, casting)
    if where is not True:
        if type(where) is Tensor and where.dtype != bool:
            raise TypeError(f"where must be bool, got {where.dtype}")
        # What is left out must neither warn nor put a NaN in a gradient.
        harmless = int(ufunc is not np.arctanh)
        operands = [
            core.where(where, x, x.dtype.type(harmless)) if type(x) is Tensor else x
            for x in operands
        ]
    results = op(*operands, **options)
    pairs = list(zip(results if ufunc.nout > 1 else [results], outs, strict=True))
    for result, target in pairs:  # all before the first write
        if target is not None:
            _check_fit(ufunc, result, target, where, casting)
    results = tuple(_stored(result, target, where) for result, target in pairs)
    return results if ufunc.nout > 1 else results[0]


def _check_fit(ufunc: np.ufunc, result: Tensor, out: Tensor, where: Any, casting: Any) -> None:
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"{ufunc.__name__} can't write {result.dtype} to an 'out' of {out.dtype}")
    if broadcast_shapes(result.shape, np.shape(where), out.shape) != out.shape:
        raise ValueError(f"{ufunc.__name__} can't broadcast {result.shape} to 'out', {out.shape}")


def _stored(result: Tensor, out: Tensor | None, where: Any) -> Any:
    if out is None:
        return result if where is True else core.where(where, result, result.dtype.type(0))
    out[...] = result if where is True else core.where(where, cast(result, out.dtype), out)
    return out


@implements("ufunc.outer")
def outer(ufunc: np.ufunc, A: Tensor, B: Tensor, /, **kwargs: Any) -> Any:
    if ufunc.nin != 2 or ufunc.signature:
        return NotImplemented
    A = A[(...,) + (None,) * B.ndim]
    if not kwargs:
        return _operator(ufunc)(A, B)
    return FUNCTIONS["ufunc.__call__"].attempt((ufunc, A, B), kwargs)


def _for_folding(ufunc: np.ufunc, x: Tensor, dtype: Any) -> Any:
    """In the dtype in which NumPy would combine its elements."""
    with np.errstate(all="ignore"):
        return cast(x, ufunc.reduce(np.ones(1, x.dtype), dtype=dtype, keepdims=True).dtype)


def _folded(ufunc: np.ufunc, lines: Tensor) -> Any:
    """Along the last axis, which has elements."""
    op = _operator(ufunc)
    if ufunc not in _ASSOCIATIVE:
        return _running(ufunc, lines)[..., -1]
    while (size := lines.shape[-1]) > 1:
        pairs = op(lines[..., : size - 1 : 2], lines[..., 1::2])
        lines = core.concat([pairs, lines[..., -1:]], -1) if size % 2 else pairs
    return core.copy(lines[..., 0])


def _running(ufunc: np.ufunc, lines: Tensor) -> Any:
    op, size = _operator(ufunc), lines.shape[-1]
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
    out, array = _only(out), _for_folding(ufunc, array, dtype)
    axis = None if not array.ndim and axis in (0, -1) else axis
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
    out, lines = _only(out), core.moveaxis(_for_folding(ufunc, array, dtype), axis, -1)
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
    out, starts = _only(out), np.asarray(read(indices))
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


@implements("ufunc.at")
def at(ufunc: np.ufunc, a: Target, indices: Any, b: Weak = None, /) -> Any:
    op = _operator(ufunc)
    if not a.ndim or ufunc.nout > 1 or ufunc.signature or ufunc.nin != 1 + (b is not None):
        return NotImplemented
    grids = [core.asarray(x, device=a.device) for x in np.indices(a.shape, sparse=True)]
    places = [core.broadcast_to(grid, a.shape)[indices] for grid in grids]
    values = [] if b is None else [core.broadcast_to(tensor(b, a), places[0].shape)]
    if ufunc in (np.add, np.subtract) and np.can_cast(values[0].dtype, a.dtype, "same_kind"):
        terms = cast(values[0], a.dtype)
        return core.scatter_add_(a, places, terms if ufunc is np.add else -terms)
    places, values = list(map(flat, places)), list(map(flat, values))
    positions = np.ravel_multi_index(read(places), a.shape)
    # On a copy, so that an error in a later turn leaves `a` as it was.
    distinct, first, inverse = np.unique(positions, return_index=True, return_inverse=True)
    index = tuple(place[first] for place in places)
    changed = a[index]
    for turn in _turns(inverse) if distinct.size else ():
        changed[inverse[turn]] = op(changed[inverse[turn]], *(x[turn] for x in values))
    a[index] = changed
    return None

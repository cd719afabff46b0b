"""Finding elements, and choosing between them."""

from typing import Any

import numpy as np

from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.cpu import searching as kernels
from tdispatch._core.cpu.arg_reductions import ArgReduction
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.registry import BROADCASTING
from tdispatch.operators._batching import (
    Batch,
    along_axes,
    along_axis_or_flat,
    by_others,
    shaped_by_values,
)
from tdispatch.operators._declare import compiled, composite, core, primitive
from tdispatch.operators._operands import written_to

__all__ = ["argmax", "argmin", "clip", "count_nonzero", "nonzero", "searchsorted", "where"]

Array = Any

where = compiled(
    "where(Tensor condition, Tensor x1, Tensor x2) -> Tensor",
    "x1 where the condition is not zero, and x2 elsewhere. Only those two decide the dtype.",
    cpu=kernels.where,
    portable=lambda xp, condition, x1, x2: xp.where(xp.cast(condition, xp.bool), x1, x2),
    promotes=("x1", "x2"),
    derivative={
        "condition": None,
        "x1": lambda grad, condition: where(condition, grad, 0),
        "x2": lambda grad, condition: where(condition, 0, grad),
    },
    batching=BROADCASTING,
)


def _clip(xp: Any, x: Array, min: Array | None, max: Array | None) -> Array:
    """Not the library's `clip`, which may refuse bounds that cross, and reads them to find out."""
    x = xp.numeric(x)
    x = x if min is None else xp.maximum(x, xp.numeric(min))
    return x if max is None else xp.minimum(x, xp.numeric(max))


# Each formula masks only where its operand is known to lose. So, as in `maximum`, the gradient of a
# result that is NaN goes on, and does not turn into a harmless 0.
def _clip_by_x(grad: Tensor, x: Tensor, min: Tensor | None, max: Tensor | None) -> Any:
    grad = grad if min is None else where(x < min, 0, grad)
    return grad if max is None else where(x > max, 0, grad)


def _clip_by_min(grad: Tensor, x: Tensor, min: Tensor, max: Tensor | None) -> Any:
    return where(x >= min if max is None else (x >= min) | (min > max), 0, grad)


def _clip_by_max(grad: Tensor, x: Tensor, min: Tensor | None, max: Tensor) -> Any:
    return where(x <= max if min is None else (x <= max) & (min <= max), 0, grad)


clip = compiled(
    "clip(Tensor x, Tensor? min=None, Tensor? max=None) -> Tensor",
    "x raised to `min`, then lowered to `max`. On a bound, x gets all the gradient.",
    cpu=kernels.Clip("core::clip"),
    portable=_clip,
    promotes=("x", "min", "max"),
    derivative={"x": _clip_by_x, "min": _clip_by_min, "max": _clip_by_max},
    batching=BROADCASTING,
)


@composite(
    "clip.out(Tensor x, Tensor? min=None, Tensor? max=None, *, Tensor(a!) out) -> Tensor(a!)",
    keep_scalars=True,
)
def _clip_out(x: Any, min: Any, max: Any, *, out: Tensor) -> Any:
    return written_to(out, clip(x, min, max), "core::clip")


def _count_nonzero(xp: Any, x: Array, axis: tuple[int, ...] | None, keepdims: bool) -> Array:
    if axis == ():  # which a library may take for all axes
        return xp.cast(x, xp.bool)
    return xp.count_nonzero(x, axis=axis, keepdims=keepdims)


argmax = compiled(
    "argmax(Tensor x, int? axis=None, *, bool keepdims=False) -> Tensor",
    "The index of the first largest element or NaN, along an axis or in the flattened tensor.",
    cpu=ArgReduction(largest=True),
    portable=lambda xp, x, axis, keepdims: xp.argmax(xp.numeric(x), axis=axis, keepdims=keepdims),
    derivative=None,
    batching=along_axis_or_flat,
)
argmin = compiled(
    "argmin(Tensor x, int? axis=None, *, bool keepdims=False) -> Tensor",
    "The index of the first smallest element or NaN, along an axis or in the flattened tensor.",
    cpu=ArgReduction(largest=False),
    portable=lambda xp, x, axis, keepdims: xp.argmin(xp.numeric(x), axis=axis, keepdims=keepdims),
    derivative=None,
    batching=along_axis_or_flat,
)
count_nonzero = compiled(
    "count_nonzero(Tensor x, int[1]? axis=None, *, bool keepdims=False) -> Tensor",
    "How many elements are not zero, over some axes or all.",
    cpu=kernels.count_nonzero,
    portable=_count_nonzero,
    derivative=None,
    batching=along_axes,
)


def _nonzero(xp: Any, x: Array) -> Any:
    if x.ndim == 0:
        raise ValueError("core::nonzero: a 0-d tensor has no indices. Use x.reshape(1) first")
    return xp.nonzero(x)


nonzero = primitive(
    "nonzero(Tensor x) -> Tensor[]",
    "For each axis, the indices of the elements that are not zero.",
    rule=None,
    cpu=kernels.nonzero,
    portable=_nonzero,
    derivative=None,
    batching=shaped_by_values,
)


def _searchsorted_rule(x1: Tensor, x2: Tensor, side: str, sorter: Tensor | None) -> TensorSpec:
    if x1.ndim != 1:
        raise ValueError(f"core::searchsorted: 'x1' must be a vector, got shape {x1.shape}")
    if side not in ("left", "right"):
        raise ValueError(f"core::searchsorted: 'side' must be 'left' or 'right', got {side!r}")
    if sorter is not None and sorter.dtype.kind not in "iu":
        raise TypeError(f"core::searchsorted: 'sorter' must hold integers, got {sorter.dtype}")
    if sorter is not None and sorter.shape != x1.shape:
        raise ValueError(
            f"core::searchsorted: 'sorter' must have the shape {x1.shape} of 'x1', "
            f"got {sorter.shape}"
        )
    return TensorSpec(x2.shape, np.dtype(np.intp))


def _searchsorted(xp: Any, x1: Array, x2: Array, side: str, sorter: Array | None) -> Array:
    x1, x2 = map(xp.numeric, xp.promote(x1, x2))
    return xp.searchsorted(x1 if sorter is None else xp.take_rows(x1, sorter), x2, side=side)


def _sorts_before(first: Tensor, second: Tensor) -> Any:
    """NaN comes last."""
    return (first < second) | ((second != second) & (first == first))


@by_others
def _batched_searchsorted(batch: Batch, *_: Any) -> Any:
    """Where each example has its own x1, a binary search of them all in step."""
    x1, x2, side, sorter = batch.with_tensors()
    if not batch.has([x1, sorter]):
        return batch.call()
    x1 = x1 if sorter is None else x1[sorter]
    dtype = np.result_type(x1.dtype, x2.dtype)
    x1, x2 = core.astype(x1.detach(), dtype), core.astype(x2.detach(), dtype)
    found = core.zeros(x2.shape, batch.example.dtype, device=batch.device)
    for bit in reversed(range(x1.size.bit_length())):
        further = found + (1 << bit)
        last = x1[core.minimum(further, x1.size) - 1]
        with np.errstate(invalid="ignore"):
            is_before = _sorts_before(last, x2) if side == "left" else ~_sorts_before(x2, last)
        found = where(is_before & (further <= x1.size), further, found)
    return batch.full(found)


searchsorted = primitive(
    'searchsorted(Tensor x1, Tensor x2, str side="left", Tensor? sorter=None) -> Tensor',
    "Where each of x2 would go in the vector x1, which is sorted or has the argsort `sorter`.",
    rule=_searchsorted_rule,
    cpu=kernels.searchsorted,
    portable=_searchsorted,
    derivative=None,
    batching=_batched_searchsorted,
)

"""Reductions along axes."""

import math
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.autograd.common_formulas import conjugate, sum_for_x, unreduce
from tdispatch._core.cpu.reductions import Reduction
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import along_axes
from tdispatch.operators._declare import compiled, core
from tdispatch.operators._overflow import shared
from tdispatch.operators._rules import Shape, axis_indices

__all__ = ["all", "any", "max", "min", "prod", "sum"]

_PLAIN = "(Tensor x, int[1]? axis=None, *, bool keepdims=False) -> Tensor"
_TYPED = "(Tensor x, int[1]? axis=None, ScalarType? dtype=None, *, bool keepdims=False) -> Tensor"

sum = compiled(
    f"sum{_TYPED}",
    "The sum over some axes, or all. Small integers and bools are summed in 64 bits.",
    cpu=Reduction(np.add),
    portable=lambda xp, x, axis, _dtype, keepdims: xp.sum(
        xp.numeric(x), axis=axis, keepdims=keepdims
    ),
    promotes=("x",),
    derivative={"x": sum_for_x},
    batching=along_axes,
)


def _product_of_the_others(x: Tensor, axis: Shape | None) -> Any:
    """From the products before and after each element. Dividing by it would fail at 0."""
    axes = axis_indices("prod", axis, x.ndim)
    kept = tuple(i for i in range(x.ndim) if i not in axes)
    order = kept + axes
    moved = core.permute_dims(x, order)
    lines = moved.reshape((*moved.shape[: len(kept)], math.prod(moved.shape[len(kept) :])))
    before = core.cumulative_prod(lines[..., :-1], axis=-1, include_initial=True)
    after = core.cumulative_prod(lines[..., :0:-1], axis=-1, include_initial=True)
    others = (before * after[..., ::-1]).reshape(moved.shape)
    return core.permute_dims(others, [order.index(i) for i in range(x.ndim)])


def _prod_derivative(grad: Tensor, x: Tensor, axis: Shape | None) -> Any:
    if not x.size:
        return core.zeros_like(x)
    grad = wide(grad)
    others = _product_of_the_others(core.astype(x, grad.dtype, copy=False), axis)
    return unreduce(grad, x.shape, axis) * conjugate(others)


prod = compiled(
    f"prod{_TYPED}",
    "The product over some axes, or all. Small integers and bools are multiplied in 64 bits.",
    cpu=Reduction(np.multiply),
    portable=lambda xp, x, axis, _dtype, keepdims: xp.prod(
        xp.numeric(x), axis=axis, keepdims=keepdims
    ),
    promotes=("x",),
    derivative={"x": _prod_derivative},
    batching=along_axes,
)


def _shared_among_ties(grad: Tensor, x: Tensor, result: Tensor, axis: Shape | None) -> Any:
    chosen = (x == unreduce(result, x.shape, axis)) | core.isnan(x)  # a NaN always wins
    return shared(unreduce(grad, x.shape, axis), chosen, axis)


max = compiled(
    f"max{_PLAIN}",
    "The largest element over some axes, or all; NaN if there is one. Ties share the gradient.",
    cpu=Reduction(np.maximum),
    portable=lambda xp, x, axis, keepdims: xp.max(xp.numeric(x), axis=axis, keepdims=keepdims),
    derivative={"x": _shared_among_ties},
    batching=along_axes,
)
min = compiled(
    f"min{_PLAIN}",
    "The smallest element over some axes, or all; NaN if there is one. Ties share the gradient.",
    cpu=Reduction(np.minimum),
    portable=lambda xp, x, axis, keepdims: xp.min(xp.numeric(x), axis=axis, keepdims=keepdims),
    derivative={"x": _shared_among_ties},
    batching=along_axes,
)
all = compiled(
    f"all{_PLAIN}",
    "Whether no element is zero, over some axes or all.",
    cpu=Reduction(np.logical_and, of_truth=True),
    portable=lambda xp, x, axis, keepdims: xp.all(x, axis=axis, keepdims=keepdims),
    promotes=("x",),
    derivative=None,
    batching=along_axes,
)
any = compiled(
    f"any{_PLAIN}",
    "Whether some element is not zero, over some axes or all.",
    cpu=Reduction(np.logical_or, of_truth=True),
    portable=lambda xp, x, axis, keepdims: xp.any(x, axis=axis, keepdims=keepdims),
    promotes=("x",),
    derivative=None,
    batching=along_axes,
)

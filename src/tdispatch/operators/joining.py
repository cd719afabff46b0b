"""Joining tensors."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tdispatch._core.outputs import TensorSpec
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import composite, primitive
from tdispatch.operators._rules import Shape, axis_index

__all__ = ["concat", "stack"]


def _concat_rule(arrays: list[Tensor], *, axis: int) -> TensorSpec:
    if not arrays:
        raise ValueError("core::concat needs at least one tensor")
    axis = axis_index("concat", axis, arrays[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in arrays}) > 1:
        shapes = ", ".join(str(x.shape) for x in arrays)
        raise ValueError(f"core::concat: shapes {shapes} differ along an axis other than {axis}")
    shape = list(arrays[0].shape)
    shape[axis] = sum(x.shape[axis] for x in arrays)
    return TensorSpec(shape, np.result_type(*(x.dtype for x in arrays)))


def _pieces(grad: Tensor, arrays_shape: tuple[Shape, ...], axis: int) -> list[Tensor]:
    before = (slice(None),) * (axis % grad.ndim)
    bounds = accumulate((shape[axis] for shape in arrays_shape), initial=0)
    return [grad[(*before, slice(start, stop))] for start, stop in pairwise(bounds)]


concat = primitive(
    "concat(Tensor[] arrays, *, int axis=0) -> Tensor",
    "The tensors end to end along an axis.",
    rule=_concat_rule,
    promotes=("arrays",),
    derivative={"arrays": _pieces},
)


@composite("stack(Tensor[] arrays, int axis=0) -> Tensor")
def stack(arrays: list[Tensor], axis: int) -> Any:
    """Tensors of one shape, side by side along a new axis."""
    axis = axis_index("stack", axis, arrays[0].ndim + 1)
    return concat([x[(slice(None),) * axis + (None,)] for x in arrays], axis=axis)

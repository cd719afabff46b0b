"""Finding elements, and choosing between them."""

import numpy as np

from tdispatch._core.cpu.reduction import ArgReduction, Reduction
from tdispatch._core.outputs import TensorSpec
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import primitive
from tdispatch.operators._rules import broadcast_shape

__all__ = ["argmax", "argmin", "count_nonzero", "nonzero", "where"]


def _where_rule(condition: Tensor, x1: Tensor, x2: Tensor) -> TensorSpec:
    shape = broadcast_shape("where", condition.shape, x1.shape, x2.shape)
    return TensorSpec(shape, np.result_type(x1.dtype, x2.dtype))


where = primitive(
    "where(Tensor condition, Tensor x1, Tensor x2) -> Tensor",
    "x1 where the condition holds, and x2 elsewhere.",
    rule=_where_rule,
    cpu=np.where,
    kernel=lambda xp, condition, x1, x2: xp.where(xp.cast(condition, xp.bool), x1, x2),
    promotes=("x1", "x2"),
    derivative={
        "condition": None,
        "x1": lambda grad, condition: where(condition, grad, 0),
        "x2": lambda grad, condition: where(condition, 0, grad),
    },
)
nonzero = primitive(
    "nonzero(Tensor x) -> Tensor[]",
    "For each axis, the indices of the elements that are not zero.",
    derivative=None,
)
argmax = primitive(
    "argmax(Tensor x, int? axis=None, *, bool keepdims=False) -> Tensor",
    "The index of the first largest element or NaN, along an axis or in the flattened tensor.",
    compiled=ArgReduction(largest=True),
    kernel=lambda xp, x, axis, keepdims: xp.argmax(xp.numeric(x), axis=axis, keepdims=keepdims),
    derivative=None,
)
argmin = primitive(
    "argmin(Tensor x, int? axis=None, *, bool keepdims=False) -> Tensor",
    "The index of the first smallest element or NaN, along an axis or in the flattened tensor.",
    compiled=ArgReduction(largest=False),
    kernel=lambda xp, x, axis, keepdims: xp.argmin(xp.numeric(x), axis=axis, keepdims=keepdims),
    derivative=None,
)
count_nonzero = primitive(
    "count_nonzero(Tensor x, int[1]? axis=None, *, bool keepdims=False) -> Tensor",
    "How many elements are not zero, over some axes or all.",
    compiled=Reduction(np.add, of_truth=True),
    kernel=lambda xp, x, axis, keepdims: xp.count_nonzero(x, axis=axis, keepdims=keepdims),
    derivative=None,
)

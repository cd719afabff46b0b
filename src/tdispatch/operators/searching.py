"""Finding elements, and choosing between them."""

import numpy as np

from tdispatch._core.outputs import TensorSpec
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import primitive
from tdispatch.operators._rules import broadcast_shape

__all__ = ["nonzero", "where"]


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

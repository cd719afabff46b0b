"""Means and spreads."""

import math
from typing import Any

from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import composite, core

__all__ = ["mean"]


@composite(
    "mean(Tensor x, int[1]? axis=None, ScalarType? dtype=None, *, bool keepdims=False) -> Tensor"
)
def mean(x: Tensor, axis: Any, dtype: Any, *, keepdims: bool) -> Any:
    """The average over some axes, or all. That of integers and bools is a float64."""
    dtype = "float64" if dtype is None and x.dtype.kind in "biu" else dtype
    total = core.sum(x, axis, dtype, keepdims=keepdims)
    return total / (x.size if axis is None else math.prod(x.shape[i] for i in axis))

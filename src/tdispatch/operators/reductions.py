"""Reductions along axes."""

import numpy as np

from tdispatch._core import services
from tdispatch._core.cpu.reduction import Reduction
from tdispatch.operators._declare import core, primitive
from tdispatch.operators._rules import unreduce

__all__ = ["sum"]

sum = primitive(
    "sum(Tensor x, int[1]? axis=None, ScalarType? dtype=None, *, bool keepdims=False) -> Tensor",
    "The sum over some axes, or all. Small integers and bools are summed in 64 bits.",
    compiled=Reduction(np.add),
    kernel=lambda xp, x, axis, _dtype, keepdims: xp.sum(
        xp.numeric(x), axis=axis, keepdims=keepdims
    ),
    promotes=("x",),
    derivative={
        "x": lambda grad, x_shape, axis: core.broadcast_to(unreduce(grad, x_shape, axis), x_shape)
    },
)

services.sum = sum

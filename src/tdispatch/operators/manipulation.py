"""Rearranging and repeating elements."""

from typing import Any

import numpy as np

from tdispatch._core.outputs import TensorSpec
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import primitive
from tdispatch.operators._rules import Shape, axis_index

__all__ = ["roll"]


def _roll_rule(x: Tensor, shift: Shape, axis: Shape | None) -> TensorSpec:
    np.broadcast_shapes(len(shift), 1 if axis is None else len(axis))
    for one in axis or ():
        axis_index("roll", one, x.ndim)
    return TensorSpec(x.shape, x.dtype)


def _roll(xp: Any, x: Any, shift: Shape, axis: Shape | None) -> Any:
    if axis is None:
        return xp.roll(x, sum(shift))
    shifts, axes = np.broadcast_arrays(shift, axis)
    return xp.roll(x, tuple(shifts.tolist()), axis=tuple(axes.tolist()))


roll = primitive(
    "roll(Tensor x, int[1] shift, int[1]? axis=None) -> Tensor",
    "A copy with the elements shifted along these axes, and around their ends.",
    rule=_roll_rule,
    kernel=_roll,
    derivative={"x": lambda grad, shift, axis: roll(grad, [-step for step in shift], axis)},
)

"""What many shape rules, composites and formulas need."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core

Shape = tuple[int, ...]


def axis_index(name: str, axis: int, ndim: int) -> int:
    """An axis counted from the front."""
    if not -ndim <= axis < ndim:
        raise AxisError(axis, ndim, f"core::{name}")
    return axis % ndim


def axis_indices(name: str, axes: Sequence[int] | None, ndim: int) -> tuple[int, ...]:
    """The same for several, none of them twice. None stands for all."""
    if axes is None:
        return tuple(range(ndim))
    found = tuple(axis_index(name, axis, ndim) for axis in axes)
    if len(set(found)) < len(found):
        raise ValueError(f"core::{name}: an axis is repeated in {tuple(axes)}")
    return found


def broadcast_shapes(*shapes: int | Sequence[int]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except RuntimeError:  # NumPy's function stops at 32 dimensions, where its arrays go on to 64
        backwards = [np.atleast_1d(shape)[::-1].tolist() for shape in shapes]
        axes = zip_longest(*backwards, fillvalue=1)
        return tuple(np.broadcast_shapes(*sizes)[0] for sizes in axes)[::-1]


@lru_cache(maxsize=256)
def broadcast_shape(name: str, *shapes: Shape) -> Shape:
    try:
        return broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"core::{name}: shapes {listed} do not broadcast") from None


def count_along(shape: Shape, axis: Sequence[int] | None) -> int:
    """How many elements a reduction combines into each of its own."""
    return math.prod(shape if axis is None else [shape[i] for i in axis])


def sliced(x: Tensor, axis: int, part: slice) -> Any:
    """A view of this part along one axis."""
    return x[(slice(None),) * (axis % x.ndim) + (part,)]


def nonzero_or_one(x: Tensor) -> Tensor:
    """A safe denominator, for a formula whose value at 0 is 0."""
    safe: Tensor = core.where(x == 0, 1, x)
    return safe


def inexact(x: Tensor) -> Any:
    """Integers and bools as float64, and any other tensor itself."""
    return x if x.dtype.kind in "fc" else core.cast(x, np.float64)


def flat(grad: Tensor) -> Tensor:
    """The formula of a step function."""
    zeros: Tensor = core.zeros_like(grad)
    return zeros


def is_complex_array(xp: Any, x: Any) -> bool:
    """For a portable kernel."""
    return bool(xp.numpy_dtype(x.dtype).kind == "c")

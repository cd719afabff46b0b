"""Sliding windows, as a view."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view as numpy_windows

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import along_axes
from tdispatch.operators._declare import core, primitive
from tdispatch.operators._rules import Shape, axis_index
from tdispatch.operators.numpy_functions._table import Axes, implements
from tdispatch.operators.numpy_functions._tools import along, read


def _spec(x: Tensor, size: int, axis: int) -> TensorSpec:
    shape, axis = list(x.shape), axis_index("numpy_windows", axis, x.ndim)
    if not 0 <= size <= shape[axis]:
        raise ValueError(f"core::numpy_windows: no window of {size} fits a size of {shape[axis]}")
    shape[axis] -= size - 1
    return TensorSpec((*shape, size), x.dtype)


def _portable(xp: Any, x: Any, size: int, axis: int) -> Any:
    axis %= x.ndim
    count = x.shape[axis] - size + 1
    places = xp.arange(count, dtype=xp.int64)[:, None] + xp.arange(size, dtype=xp.int64)
    rows = xp.take_rows(xp.moveaxis(x, axis, 0), xp.reshape(places, (count * size,)))
    return xp.moveaxis(xp.reshape(rows, (count, size, *rows.shape[1:])), (0, 1), (axis, x.ndim))


def _gradient(grad: Tensor, x_shape: Shape, size: int, axis: int) -> Any:
    """A loop over the places in a window, or over the windows if those are fewer."""
    axis %= len(x_shape)
    grad = wide(grad if size <= grad.shape[axis] else grad.swapaxes(axis, -1))
    total = core.zeros(x_shape, grad.dtype, device=grad.device)
    for start, part in enumerate(core.unstack(grad, axis=-1)):
        total[along(axis, start, start + part.shape[axis])] += part
    return total


_windows = primitive(
    "numpy_windows(Tensor(a) x, int size, int axis) -> Tensor(a)",
    "A read-only view of every run of this size along an axis. Each lies along a new last axis.",
    rule=_spec,
    cpu=numpy_windows,
    portable=_portable,
    derivative={"x": _gradient},
    batching=along_axes,
)


@implements("lib.stride_tricks.sliding_window_view")
def sliding_window_view(
    x: Tensor, window_shape: Any, axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    if writeable:
        return NotImplemented
    sizes = np.atleast_1d(read(window_shape)).tolist()
    axes = (
        range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    )
    if len(sizes) != len(axes):
        raise ValueError(f"a window of shape {tuple(sizes)} does not fit {len(axes)} axes")
    for size, index in zip(sizes, axes, strict=True):
        x = _windows(x, size, index)
    return x

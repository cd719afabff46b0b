"""Picking elements by index tensors, and reading and writing them by flat positions."""

from typing import Any

import numpy as np

from tdispatch._core.cpu import array_indexing
from tdispatch._core.kernels.python_kernel import PythonKernel
from tdispatch._core.kernels.resize_guard import resize_guarded
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library import keys
from tdispatch.operators._batching import by_steps
from tdispatch.operators._declare import composite, core, declare, define, differentiate, lib
from tdispatch.operators._rules import Shape, axis_index
from tdispatch.operators.indexing import scattered

__all__ = ["take", "take_along_axis"]


def _gather(name: str, x: Tensor, indices: list[Tensor], first_axis: int = 0) -> Any:
    """`gather`, whose errors speak of the caller's operator and axis."""
    try:
        return core.gather(x, indices)
    except IndexError as error:
        reason = str(error).removeprefix("core::gather: ").replace("axis 0", f"axis {first_axis}")
        raise IndexError(f"core::{name}: {reason}") from None


def _positions(indices: Any) -> Any:
    indices = indices if type(indices) is Tensor else core.asarray(indices)
    if indices.dtype.kind not in "biu":
        raise TypeError(f"core::take: indices must be integers, got {indices.dtype}")
    return core.cast(indices, "int8") if indices.dtype.kind == "b" else indices


def _take_derivative(grad: Tensor, indices: Any, axis: int | None, x_shape: Shape) -> Any:
    indices = _positions(indices)
    if not x_shape:
        return grad
    if axis is None and len(x_shape) > 1:
        return scattered(grad, unraveled(indices, x_shape))
    first, count = (axis or 0) % len(x_shape), indices.ndim
    if first == 0:
        return scattered(grad, (indices,))
    rows = core.moveaxis(grad, range(first, first + count), range(count))
    return scattered(rows, (indices,), lambda total: core.moveaxis(total, first, 0))


def _take(x: Any, indices: Any, axis: int | None) -> Any:
    indices = _positions(indices)
    x = x if type(x) is Tensor else core.asarray(x, device=indices.device)
    if x.ndim == 0 or (axis is None and x.ndim > 1):
        x = x.reshape(-1)
    axis = axis_index("take", axis, x.ndim) if axis else 0
    if axis == 0:
        return _gather("take", x, [indices])
    picked = _gather("take", core.moveaxis(x, axis, 0), [indices], axis)
    front, back = indices.ndim, indices.ndim + axis
    axes = (*range(front, back), *range(front), *range(back, picked.ndim))
    turned = core.permute_dims(picked, axes)
    return turned if turned.device == "cpu" else core.copy(turned)  # NumPy's is in C order


def _register_take() -> None:
    """A composite, but that on the CPU NumPy's `take` is quicker, and gives a result in C order."""
    op = define("take(Tensor x, Tensor indices, int? axis=None) -> Tensor")
    kernel = array_indexing.take.or_else(PythonKernel(_take, keep_scalars=True))
    lib.impl(op, resize_guarded(kernel), keys.EXPLICIT)
    differentiate(op, {"x": _take_derivative, "indices": None}, by_steps(_take))


take = declare(
    "take",
    """A copy of the slices of x at these indices along an axis; by default of x flattened.

    The axes of `indices` take the place of that axis. Negative indices count from the end.
    """,
    _register_take,
)


@composite("take_along_axis(Tensor x, Tensor indices, int? axis=-1) -> Tensor")
def take_along_axis(x: Tensor, indices: Tensor, axis: int | None) -> Any:
    """From each line of x along an axis, the elements that the same line of `indices` names.

    Along the other axes the two broadcast. With `axis=None`, x is flattened first.
    """
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = axis_index("take_along_axis", axis, x.ndim)
    if indices.dtype.kind not in "iu":
        raise IndexError(f"core::take_along_axis: indices must be integers, got {indices.dtype}")
    if indices.ndim != x.ndim:
        raise ValueError(
            f"core::take_along_axis: indices of shape {indices.shape} must have as many "
            f"dimensions as x, of shape {x.shape}"
        )
    places = [
        indices
        if other == axis
        else core.arange(size, device=indices.device).reshape((size,) + (1,) * (x.ndim - 1 - other))
        for other, size in enumerate(x.shape)
    ]
    return _gather("take_along_axis", x, places)


def unraveled(positions: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """Positions in C order as indices. Only the first can be negative or out of bounds."""
    dtype, places = positions.dtype, []
    is_narrow = len(shape) > 1 and dtype.kind in "iu" and dtype.itemsize < 8
    if is_narrow and np.iinfo(dtype).max < max(shape):  # so it could not be divided by each size
        positions = core.cast(positions, np.int32 if max(shape) < 2**31 else np.int64)
    for size in shape[:0:-1]:
        positions, place = positions // max(size, 1), positions % max(size, 1)
        places.append(place)
    return positions, *places[::-1]


def put_cycled(x: Tensor, positions: Any, values: Tensor) -> None:
    """Write to a vector of positions. Too few values are repeated, and the surplus is left."""
    if values.size:
        target, turns = x if x.ndim else x[None], np.arange(positions.size) % values.size
        target[unraveled(positions, target.shape)] = core.take(values, turns)

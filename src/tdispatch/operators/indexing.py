"""The operators behind indexing and assignment. `tensor.subscripts` reduces all to them."""

import math
from typing import Any

import numpy as np

from tdispatch._core.cpu import gathering, slicing
from tdispatch._core.graph import Addend, Edited
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import core, primitive
from tdispatch.operators._rules import Shape, broadcast_shapes

__all__: list[str] = []

Array = Any


def _value_derivative(grad: Tensor, index: Any, value_shape: Shape) -> Any:
    # Not a view, so that the engine may go on to edit `grad`.
    return _padded(core.copy(grad[index]), value_shape)


def _padded(grad: Tensor, value_shape: Shape) -> Tensor:
    """With the leading axes of size 1 that an assignment dropped from its value."""
    extra = len(value_shape) - grad.ndim
    return grad.reshape((1,) * extra + grad.shape) if extra > 0 else grad


getitem = primitive(
    "getitem(Tensor(a) x, Any index) -> Tensor(a)",
    "x[index] for ints, slices, None and `...`: a view, or a copy of one element.",
    compiled=slicing.getitem,
    kernel="get_at",
    inverse=lambda xp, x, value, index: xp.put_at(x, index, value),
    derivative={"x": slicing.getitem_derivative},
)
setitem = primitive(
    "setitem(Tensor(a!) x, Any index, Tensor value) -> ()",
    "x[index] = value, for the same indices.",
    compiled=slicing.setitem,
    kernel="put_at",
    promotes=("value",),
    derivative={
        "x": lambda grad, index: Edited(grad, lambda edited: setitem(edited, index, 0)),
        "value": _value_derivative,
    },
)


def _check_bounds(index: Array, axis: int, size: int) -> None:
    for extreme in (int(index.min()), int(index.max())):
        if not -size <= extreme < size:
            raise IndexError(f"index {extreme} is out of bounds for axis {axis} with size {size}")


def _as_rows(xp: Any, x: Array, indices: list[Array]) -> tuple[Array, Array, Shape]:
    """x with its indexed axes as one, the indices along that one, and the selection's shape."""
    shape = broadcast_shapes(*(index.shape for index in indices))
    rows = None
    for axis, (index, size) in enumerate(zip(indices, x.shape, strict=False)):
        if type(index) is np.ndarray:  # from the host, and the shape rule has checked it
            index = xp.asarray(index.astype(np.int64))
        elif not xp.can_peek(index):
            index = xp.bounded(index, axis, size)
        elif math.prod(shape) or not index.ndim:
            _check_bounds(xp.peek(index), axis, size)
        index = xp.cast(index, xp.int64)
        index = xp.where(index < 0, index + size, index)
        rows = index if rows is None else rows * size + index
    rest = x.shape[len(indices) :]
    table = xp.reshape(x, (math.prod(x.shape[: len(indices)]), *rest))
    return table, xp.reshape(rows, (math.prod(shape),)), (*shape, *rest)


def _gather(xp: Any, x: Array, indices: list[Array]) -> Array:
    table, rows, shape = _as_rows(xp, x, indices)
    if not math.prod(shape):
        return xp.empty(shape, dtype=x.dtype)
    return xp.reshape(xp.take_rows(table, rows), shape)


def _scatter(how: str, xp: Any, x: Array, indices: list[Array], value: Array) -> Array:
    table, rows, shape = _as_rows(xp, x, indices)
    if not math.prod(shape):
        return x
    value = xp.reshape(value, value.shape[max(value.ndim - len(shape), 0) :])
    values = xp.reshape(xp.broadcast_to(value, shape), (rows.shape[0], *table.shape[1:]))
    return xp.reshape(getattr(xp, how)(table, rows, values), x.shape)


def _winners_derivative(grad: Tensor, indices: tuple[Tensor, ...], value_shape: Shape) -> Any:
    """Of the values that went to one place, only the last is still there."""
    picked = gather(grad, indices)
    rest = grad.ndim - len(indices)
    shape = picked.shape[: picked.ndim - rest]
    order = core.asarray(np.arange(math.prod(shape)).reshape(shape), device=grad.device)
    last = core.empty(grad.shape[: len(indices)], dtype=order.dtype, device=grad.device)
    scatter_(last, indices, order)
    won = (gather(last, indices) == order).reshape(shape + (1,) * rest)
    return _padded(core.where(won, picked, 0), value_shape)


gather = primitive(
    "gather(Tensor x, Tensor[] indices) -> Tensor",
    "x[*indices]: a copy, by integer tensors for the leading axes, which broadcast together.",
    compiled=gathering.gather,
    kernel=_gather,
    derivative={
        "x": lambda grad, indices: Addend(lambda total: scatter_add_(total, indices, grad)),
        "indices": None,
    },
)
scatter_ = primitive(
    "scatter_(Tensor(a!) x, Tensor[] indices, Tensor value) -> ()",
    "x[*indices] = value. Of the values for one place, the last wins.",
    compiled=gathering.scatter,
    kernel=lambda xp, x, indices, value: _scatter("put_rows", xp, x, indices, value),
    promotes=("value",),
    derivative={
        "x": lambda grad, indices: Edited(grad, lambda edited: scatter_(edited, indices, 0)),
        "indices": None,
        "value": _winners_derivative,
    },
)
scatter_add_ = primitive(
    "scatter_add_(Tensor(a!) x, Tensor[] indices, Tensor value) -> ()",
    "x[*indices] += value, where a repeated index adds each of its values.",
    compiled=gathering.scatter_add,
    kernel=lambda xp, x, indices, value: _scatter("add_rows", xp, x, indices, value),
    promotes=("value",),
    derivative={
        "x": lambda grad: grad,
        "indices": None,
        "value": lambda grad, indices, value_shape: _padded(gather(grad, indices), value_shape),
    },
)

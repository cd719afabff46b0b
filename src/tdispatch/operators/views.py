"""Views that rearrange a tensor's axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tdispatch._core.autograd.formulas import selects
from tdispatch._core.cpu import axis_views
from tdispatch._core.cpu import views as kernels
from tdispatch._core.kernels import composite_forwarding as forwarding
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators import _rules
from tdispatch.operators._batching import (
    Batch,
    along_axes,
    batch_axes,
    by_others,
    by_reshape,
    on_last_axes,
)
from tdispatch.operators._declare import compiled, composite, core
from tdispatch.operators._operands import as_tensors
from tdispatch.operators._rules import Shape, axis_index, broadcast_shape
from tdispatch.operators.indexing import getitem, scattered

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "diag", "expand_dims", "flip",
    "matrix_transpose", "moveaxis", "permute_dims", "reshape", "squeeze", "unstack",
]  # fmt: skip

Array = Any


def _axes(axes: tuple[int, ...] | None, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim))[::-1] if axes is None else tuple(axis % ndim for axis in axes)


def _inverted(axes: tuple[int, ...] | None, ndim: int) -> tuple[int, ...]:
    return tuple(sorted(range(ndim), key=_axes(axes, ndim).__getitem__))


def _reshape(xp: Any, x: Any, shape: tuple[int, ...], *, copy: bool | None) -> Any:
    return xp.reshape(x, shape)  # the adapter copies where the shape rule did


def _batched_permute(batch: Batch, x: Tensor, axes: Shape | None) -> Any:
    return permute_dims(batch.of(x), (0, *(axis + 1 for axis in _axes(axes, x.ndim))))


reshape = compiled(
    "reshape(Tensor(a) x, int[1] shape, *, bool? copy=None) -> Tensor(a)",
    "The same elements in another shape, of which one size may be -1. A view where strides allow.",
    cpu=kernels.reshape,
    portable=_reshape,
    inverse=lambda xp, x, value, _shape, copy: xp.reshape(value, x.shape),
    derivative={"x": selects(lambda grad, x_shape: reshape(grad, x_shape))},
    batching=lambda batch, *_: batch.call(shape=batch.shape, copy=None),
)
permute_dims = compiled(
    "permute_dims(Tensor(a) x, int[1]? axes=None) -> Tensor(a)",
    "A view with its axes in this order; by default reversed.",
    cpu=kernels.permute,
    portable=lambda xp, x, axes: xp.permute_dims(x, _axes(axes, x.ndim)),
    inverse=lambda xp, x, value, axes: xp.permute_dims(value, _inverted(axes, x.ndim)),
    derivative={
        "x": selects(lambda grad, axes: permute_dims(grad, axes and _inverted(axes, grad.ndim)))
    },
    batching=_batched_permute,
)
broadcast_to = compiled(
    "broadcast_to(Tensor(a) x, int[1] shape) -> Tensor(a)",
    "A read-only view of x, repeated to fill this shape.",
    cpu=kernels.broadcast_to,
    derivative={"x": selects(lambda grad: grad)},
    batching=lambda batch, x, shape: broadcast_to(batch.of(x, len(shape)), batch.shape),
)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Shape:
    """The shape that tensors of these shapes broadcast to."""
    return _rules.broadcast_shapes(*shapes)


@composite("broadcast_arrays(Tensor(a)[] arrays) -> Tensor(a)[]", keep_scalars=True)
def _broadcast_arrays(arrays: list[Any]) -> list[Tensor]:
    """`tdispatch.broadcast_arrays`, with the tensors in a list."""
    tensors = as_tensors(arrays)
    shape = broadcast_shape("broadcast_arrays", *(x.shape for x in tensors))
    return [x if x.shape == shape else broadcast_to(x, shape) for x in tensors]


def broadcast_arrays(*arrays: Any) -> tuple[Tensor, ...]:
    """The tensors in their common shape. Those that had another become read-only views."""
    tensors: tuple[Tensor, ...] = _broadcast_arrays(arrays)
    return tensors


def _expand_dims(xp: Any, x: Array, axes: Shape) -> Array:
    for axis in sorted(_axes(axes, x.ndim + len(axes))):
        x = xp.expand_dims(x, axis=axis)
    return x


def _squeeze(xp: Any, x: Array, axes: Shape | None) -> Array:
    ones = tuple(axis for axis, size in enumerate(x.shape) if size == 1)
    return xp.squeeze(x, axis=ones if axes is None else axes)


def _in_shape_of(xp: Any, x: Array, value: Array, *_arguments: Any) -> Array:
    return xp.reshape(value, x.shape)


def _batched_moveaxis(batch: Batch, x: Tensor, source: Shape, destination: Shape) -> Any:
    return moveaxis(
        batch.of(x), batch_axes(batch, source, x.ndim), batch_axes(batch, destination, x.ndim)
    )


expand_dims = compiled(
    "expand_dims(Tensor(a) x, int[1] axis) -> Tensor(a)",
    "A view with a new axis of size 1 at each of these places in the result.",
    cpu=axis_views.expand_dims,
    portable=_expand_dims,
    inverse=_in_shape_of,
    derivative={"x": selects(lambda grad, axis: squeeze(grad, axis))},
    batching=by_reshape,
)
squeeze = compiled(
    "squeeze(Tensor(a) x, int[1]? axis=None) -> Tensor(a)",
    "A view without these axes of size 1; by default without all that have that size.",
    cpu=axis_views.squeeze,
    portable=_squeeze,
    inverse=_in_shape_of,
    derivative={"x": selects(lambda grad, x_shape: reshape(grad, x_shape))},
    batching=by_reshape,
)
moveaxis = compiled(
    "moveaxis(Tensor(a) x, int[1] source, int[1] destination) -> Tensor(a)",
    "A view with these axes at new places, and the others in their old order.",
    cpu=axis_views.moveaxis,
    inverse=lambda xp, _x, value, source, destination: xp.moveaxis(value, destination, source),
    derivative={
        "x": selects(lambda grad, source, destination: moveaxis(grad, destination, source))
    },
    batching=_batched_moveaxis,
)
matrix_transpose = compiled(
    "matrix_transpose(Tensor(a) x) -> Tensor(a)",
    "A view with the last two axes swapped.",
    cpu=axis_views.matrix_transpose,
    portable=lambda xp, x: xp.moveaxis(x, -1, -2),
    inverse=lambda xp, _x, value: xp.moveaxis(value, -1, -2),
    derivative={"x": selects(lambda grad: matrix_transpose(grad))},
    batching=on_last_axes,
)
flip = compiled(
    "flip(Tensor(a) x, int[1]? axis=None) -> Tensor(a)",
    "A view with the elements in reverse order along these axes; by default along all.",
    cpu=axis_views.flip,
    portable=lambda xp, x, axis: xp.flip(x, axis=axis) if x.ndim else x,
    inverse=lambda xp, _x, value, axis: xp.flip(value, axis=axis),
    derivative={"x": selects(lambda grad, axis: flip(grad, axis))},
    batching=along_axes,
)


@composite(
    "unstack(Tensor(a) x, *, int axis=0) -> Tensor(a)[]",
    keep_scalars=True,
    forward=forwarding.unstack(getitem),
)
def unstack(x: Any, *, axis: int) -> list[Tensor]:
    """The slices of x along an axis: views, or copies of a vector's elements."""
    if not getattr(x, "ndim", 0):
        raise ValueError("core::unstack needs at least 1 dimension, got a 0-d tensor")
    before = (slice(None),) * axis_index("unstack", axis, x.ndim)
    return [x[(*before, index)] for index in range(x.shape[axis])]


def _ravel(xp: Any, x: Array, order: str) -> Array:
    in_order = xp.permute_dims(x, _axes(None, x.ndim)) if order == "F" else x
    return xp.reshape(in_order, (math.prod(x.shape),))


def _unravel(xp: Any, flat: Array, shape: Shape, order: str) -> Array:
    """`xp` may also be `core`."""
    if order == "C":
        return xp.reshape(flat, shape)
    return xp.permute_dims(xp.reshape(flat, shape[::-1]), _axes(None, len(shape)))


@by_others
def _batched_ravel(batch: Batch, x: Tensor, order: str) -> Any:
    return by_reshape(batch, permute_dims(x) if order == "F" else x)


ravel = compiled(
    'ravel(Tensor(a) x, str order="C") -> Tensor(a)',
    "The elements as a vector, in C or Fortran order. A view if they lie so in memory.",
    cpu=axis_views.ravel,
    portable=_ravel,
    inverse=lambda xp, x, value, order: _unravel(xp, value, x.shape, order),
    derivative={"x": selects(lambda grad, x_shape, order: _unravel(core, grad, x_shape, order))},
    batching=_batched_ravel,
)
flatten = compiled(
    'flatten(Tensor x, str order="C") -> Tensor',
    "A copy of the elements as a vector, in C or Fortran order.",
    cpu=axis_views.flatten,
    portable=lambda xp, x, order: xp.asarray(_ravel(xp, x, order), copy=True),
    derivative={"x": lambda grad, x_shape, order: _unravel(core, grad, x_shape, order)},
    batching=_batched_ravel,
)


def _diagonal(xp: Any, x: Array, offset: int, axis1: int, axis2: int) -> Array:
    offset = max(-x.shape[axis1], min(offset, x.shape[axis2]))
    return xp.linalg.diagonal(xp.moveaxis(x, (axis1, axis2), (-2, -1)), offset=offset)


@selects
def diagonal_derivative(grad: Tensor, offset: int, axis1: int, axis2: int) -> Any:
    starts = (max(-offset, 0), max(offset, 0)) if grad.shape[-1] else (0, 0)
    places = tuple(core.asarray(np.arange(grad.shape[-1]) + start) for start in starts)
    return scattered(
        moveaxis(grad, -1, 0), places, lambda total: moveaxis(total, (axis1, axis2), (0, 1))
    )


def _diag(xp: Any, v: Array, k: int) -> Array:
    if v.ndim == 2:
        return _diagonal(xp, v, k, 0, 1)
    side, margin = v.shape[0] + abs(k), xp.zeros(abs(k), dtype=v.dtype)
    by_column = xp.concat([margin, v] if k > 0 else [v, margin])
    on_diagonal = xp.arange(side) == xp.reshape(xp.arange(k, side + k), (side, 1))
    return xp.where(on_diagonal, by_column, xp.zeros((), dtype=v.dtype))


def _diag_derivative(grad: Tensor, v_shape: Shape, k: int) -> Any:
    return diagonal(grad, k) if len(v_shape) == 1 else diagonal_derivative(grad, k, 0, 1)


@by_others
def _batched_diag(batch: Batch, v: Tensor, k: int) -> Any:
    if v.ndim == 2:
        return diagonal(batch.of(v), k, 1, 2)
    side = batch.shape[-1]
    flat = core.zeros((batch.size, side * side), v.dtype, device=v.device)
    flat[:, max(k, -k * side) :: side + 1][:, : len(v)] = batch.of(v)
    return reshape(flat, batch.shape)


diagonal = compiled(
    "diagonal(Tensor(a) x, int offset=0, int axis1=0, int axis2=1) -> Tensor(a)",
    "A read-only view of the diagonals over two axes, which give way to a new last one.",
    cpu=axis_views.diagonal,
    portable=_diagonal,
    derivative={"x": diagonal_derivative},
    batching=lambda batch, x, k, *axes: diagonal(batch.of(x), k, *batch_axes(batch, axes, x.ndim)),
)
diag = compiled(
    "diag(Tensor(a) v, int k=0) -> Tensor(a)",
    "A read-only view of a matrix's k-th diagonal, or a new matrix with a vector as that diagonal.",
    cpu=axis_views.diag,
    portable=_diag,
    derivative={"v": _diag_derivative},
    batching=_batched_diag,
)

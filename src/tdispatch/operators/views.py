"""Views that rearrange a tensor's axes."""

from typing import Any

from tdispatch._core.cpu import views as compiled
from tdispatch.operators._declare import primitive

__all__ = ["broadcast_to", "permute_dims", "reshape"]


def _axes(axes: tuple[int, ...] | None, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim))[::-1] if axes is None else tuple(axis % ndim for axis in axes)


def _inverted(axes: tuple[int, ...] | None, ndim: int) -> tuple[int, ...]:
    return tuple(sorted(range(ndim), key=_axes(axes, ndim).__getitem__))


def _reshape(xp: Any, x: Any, shape: tuple[int, ...], *, copy: bool | None) -> Any:
    return xp.reshape(x, shape)  # the adapter copies where the shape rule did


reshape = primitive(
    "reshape(Tensor(a) x, int[1] shape, *, bool? copy=None) -> Tensor(a)",
    "The same elements in another shape, of which one size may be -1. A view where strides allow.",
    compiled=compiled.reshape,
    kernel=_reshape,
    inverse=lambda xp, x, value, _shape, copy: xp.reshape(value, x.shape),
    derivative={"x": lambda grad, x_shape: reshape(grad, x_shape)},
)
permute_dims = primitive(
    "permute_dims(Tensor(a) x, int[1]? axes=None) -> Tensor(a)",
    "A view with its axes in this order; by default reversed.",
    compiled=compiled.permute,
    kernel=lambda xp, x, axes: xp.permute_dims(x, _axes(axes, x.ndim)),
    inverse=lambda xp, x, value, axes: xp.permute_dims(value, _inverted(axes, x.ndim)),
    derivative={"x": lambda grad, axes: permute_dims(grad, axes and _inverted(axes, grad.ndim))},
)
broadcast_to = primitive(
    "broadcast_to(Tensor(a) x, int[1] shape) -> Tensor(a)",
    "A read-only view of x, repeated to fill this shape.",
    compiled=compiled.broadcast_to,
    derivative={"x": lambda grad: grad},
)

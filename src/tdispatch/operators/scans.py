"""Running sums and products along an axis, and differences."""

from functools import partial
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide, widened
from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.cpu import scans as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import Batch, along_axis_or_flat, batch_axes
from tdispatch.operators._declare import compiled, core
from tdispatch.operators._rules import Shape, sliced

__all__ = ["cumulative_prod", "cumulative_sum", "diff"]

_SCAN = (
    "(Tensor x, *, int? axis=None, ScalarType? dtype=None, bool include_initial=False) -> Tensor"
)
_REVERSED, _BUT_FIRST, _BUT_LAST = slice(None, None, -1), slice(1, None), slice(-1)


def _scan(
    name: str, xp: Any, x: Any, *, axis: int | None, dtype: Any, include_initial: bool
) -> Any:
    x = xp.numeric(x if x.ndim else xp.reshape(x, (1,)))
    return getattr(xp, name)(x, axis=(axis or 0) % x.ndim, include_initial=include_initial)


def _sum_derivative(grad: Tensor, axis: int | None, include_initial: bool) -> Any:
    axis = axis or 0
    grad = widened(grad, grad.shape[axis])
    backwards = sliced(grad, axis, slice(None, 0, -1) if include_initial else _REVERSED)
    return sliced(cumulative_sum(backwards, axis=axis), axis, _REVERSED)


def _prod_derivative(grad: Tensor, x: Tensor, axis: int | None, include_initial: bool) -> Any:
    """The product before each element, times `tail[i] = grad[i] + x[i + 1] * tail[i + 1]`.

    Each round doubles the number of terms in `tail`. Nothing is divided, so zeros are no special
    case, at any order.
    """
    axis, grad = axis or 0, wide(grad)
    x = conjugate(core.astype(x if x.ndim else x.reshape(1), grad.dtype, copy=False))
    tail = sliced(grad, axis, _BUT_FIRST) if include_initial else grad
    factors, span = sliced(x, axis, _BUT_FIRST), 1  # the products of the next `span` elements
    while span < x.shape[axis]:
        early, late = slice(-span), slice(span, None)
        longer = sliced(tail, axis, early) + factors * sliced(tail, axis, late)
        tail = core.concat([longer, sliced(tail, axis, slice(-span, None))], axis=axis)
        factors, span = sliced(factors, axis, early) * sliced(factors, axis, late), 2 * span
    return cumulative_prod(sliced(x, axis, _BUT_LAST), axis=axis, include_initial=True) * tail


cumulative_sum = compiled(
    f"cumulative_sum{_SCAN}",
    "The running sum along an axis, which only a vector may omit. `include_initial` starts at 0.",
    cpu=kernels.Scan(np.add),
    portable=lambda xp, x, **options: _scan("cumulative_sum", xp, x, **options),
    promotes=("x",),
    derivative={"x": _sum_derivative},
    batching=along_axis_or_flat,
)
cumulative_prod = compiled(
    f"cumulative_prod{_SCAN}",
    "The running product, as `cumulative_sum`. `include_initial` starts at 1.",
    cpu=kernels.Scan(np.multiply),
    portable=lambda xp, x, **options: _scan("cumulative_prod", xp, x, **options),
    promotes=("x",),
    derivative={"x": _prod_derivative},
    batching=along_axis_or_flat,
)


def _diff(xp: Any, x: Any, n: int, axis: int, prepend: Any, append: Any) -> Any:
    if n == 0:
        return x
    axis %= x.ndim
    if prepend is not None or append is not None:
        slab = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        pieces = [piece for piece in (prepend, x, append) if piece is not None]
        x = xp.concat([p if p.ndim else xp.broadcast_to(p, slab) for p in pieces], axis=axis)
    is_bool, whole = xp.numpy_dtype(x.dtype).kind == "b", (slice(None),) * axis
    for _ in range(min(n, x.shape[axis])):
        later, earlier = x[(*whole, _BUT_FIRST, ...)], x[(*whole, _BUT_LAST, ...)]
        x = later != earlier if is_bool else later - earlier
    return x


def _diff_by_piece(
    piece: int,
    grad: Tensor,
    n: int,
    axis: int,
    prepend_shape: Shape | None,
    x_shape: Shape,
    append_shape: Shape | None,
) -> Any:
    """The gradient of `prepend`, x or `append`, which are the pieces 0, 1 and 2."""
    shapes = (prepend_shape, x_shape, append_shape)
    if n == 0 and piece == 1:
        return grad
    if n == 0 or not grad.size:
        return core.zeros(shapes[piece], dtype=grad.dtype, device=grad.device)
    zero = core.zeros((), dtype=grad.dtype, device=grad.device)
    grad = -grad if n % 2 else grad
    for _ in range(n):
        grad = diff(grad, 1, axis, zero, zero)
    lengths = [0 if shape is None else shape[axis] if shape else 1 for shape in shapes]
    return sliced(grad, axis, slice(sum(lengths[:piece]), sum(lengths[: piece + 1])))


def _batched_diff(batch: Batch, x: Any, n: int, axis: int, prepend: Any, append: Any) -> Any:
    if n == 0:
        return batch.full(x)
    axis = batch_axes(batch, axis, x.ndim)
    slab = (batch.size, *x.shape[: axis - 1], 1, *x.shape[axis:])

    def piece(end: Any) -> Any:
        if getattr(end, "ndim", 0):
            return batch.full(end)
        return core.broadcast_to(batch.of(end, x.ndim), slab) if batch.has(end) else end

    return diff(batch.full(x), n, axis, piece(prepend), piece(append))


diff = compiled(
    "diff(Tensor x, int n=1, int axis=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor",
    "Each element less the one before it along an axis, n times over; for bools, `!=`."
    " `prepend` and `append` are joined to x first, unless n is 0.",
    cpu=kernels.diff,
    portable=_diff,
    promotes=("x", "prepend", "append"),
    derivative={
        "prepend": partial(_diff_by_piece, 0),
        "x": partial(_diff_by_piece, 1),
        "append": partial(_diff_by_piece, 2),
    },
    batching=_batched_diff,
)

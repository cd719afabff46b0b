"""The operators behind indexing and assignment. `tensor.subscripts` reduces all to them."""

import math
from typing import Any

import numpy as np

from tdispatch._core.autograd.formulas import passes_on, selects, unchanged
from tdispatch._core.autograd.graph import Addend, Edited
from tdispatch._core.base.observers import as_one_step
from tdispatch._core.calls.dispatch import Operator
from tdispatch._core.cpu import array_indexing, basic_indexing, mask_indexing
from tdispatch._core.protocols.export import on_host
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap
from tdispatch.operators._batching import Batch, by_others, by_steps
from tdispatch.operators._declare import Function, compiled, composite, core
from tdispatch.operators._rules import Shape, broadcast_shapes

__all__: list[str] = []

Array = Any

_ROWS_APART = 8
_FEW_ROWS = 16  # a write to under one row in so many is sorted, rather than replayed on a table


@passes_on
def _value_derivative(grad: Tensor, index: Any, value_shape: Shape) -> Any:
    # Not a view, so that the engine may go on to edit `grad`.
    return _padded(core.copy(grad[index]), value_shape)


def _padded(grad: Tensor, value_shape: Shape) -> Tensor:
    """With the leading axes of size 1 that an assignment dropped from its value."""
    extra = len(value_shape) - grad.ndim
    return grad.reshape((1,) * extra + grad.shape) if extra > 0 else grad


def _for_each_example(index: Any) -> tuple[Any, ...]:
    return (slice(None), *index) if type(index) is tuple else (slice(None), index)


def _assigned(batch: Batch, value: Any, ndim: int) -> Any:
    """The values for a selection that has `ndim` axes in each example."""
    if batch.has(value) and value.ndim > ndim:
        value = value.reshape(value.shape[value.ndim - ndim :])
    return batch.of(value, ndim)


def _batched_setitem(batch: Batch, x: Tensor, index: Any, value: Any) -> None:
    index = _for_each_example(index)
    ndim = x.ndim + sum((item is None) - (type(item) is int) for item in index)
    setitem(batch.of(x), index, _assigned(batch, value, ndim))


getitem = compiled(
    "getitem(Tensor(a) x, Any index) -> Tensor(a)",
    "x[index] for ints, slices, None and `...`: a view, or a copy of one element.",
    cpu=basic_indexing.getitem,
    portable="get_at",
    inverse=lambda xp, x, value, index: xp.put_at(x, index, value),
    derivative={"x": selects(basic_indexing.getitem_derivative)},
    batching=lambda batch, x, index: getitem(batch.of(x), _for_each_example(index)),
)
setitem = compiled(
    "setitem(Tensor(a!) x, Any index, Tensor value) -> ()",
    "x[index] = value, for the same indices.",
    cpu=basic_indexing.setitem,
    written_parts=basic_indexing.selected,
    portable="put_at",
    promotes=("value",),
    derivative={
        "x": passes_on(lambda grad, index: Edited(grad, lambda old: setitem(old, index, 0))),
        "value": _value_derivative,
    },
    batching=_batched_setitem,
)


def check_bounds(index: Array, axis: int, size: int) -> None:
    for extreme in (int(index.min()), int(index.max())):
        if not -size <= extreme < size:
            raise IndexError(
                f"index {extreme} is out of bounds for axis {axis} with size {size}"
            ) from None


def _as_rows(xp: Any, x: Array, indices: list[Array]) -> tuple[Array, Array, Shape]:
    """x with its indexed axes as one, the indices along that one, and the selection's shape."""
    shape = broadcast_shapes(*(index.shape for index in indices))
    rows, strays = None, []
    for axis, (index, size) in enumerate(zip(indices, x.shape, strict=False)):
        if type(index) is np.ndarray:  # from the host, and the shape rule has checked it
            index = xp.asarray(index.astype(np.int64))
        elif not xp.can_peek(index):
            least = 0 if xp.numpy_dtype(index.dtype) == "uint32" else -size  # JAX may lack int64
            index = xp.cast(xp.bounded(index, axis, size), xp.int64)
            strays.append((index < least) | (index >= size))
        elif math.prod(shape) or not index.ndim:
            check_bounds(xp.peek(index), axis, size)
        index = xp.cast(index, xp.int64)
        index = xp.where(index < 0, index + size, index)
        rows = index if rows is None else rows * size + index
    count, rest = math.prod(x.shape[: len(indices)]), x.shape[len(indices) :]
    for is_stray in strays:  # out of range on its own axis, it must not come to be in another row
        rows = xp.where(is_stray, xp.full((), count, dtype=xp.int64), rows)
    table = xp.reshape(x, (count, *rest))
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


def _rows_written(op: Operator, x: Tensor, indices: tuple[Any, ...], value: Any) -> list[Tensor]:
    """A few rows one by one, and more as the box around them."""
    places = [np.array(on_host(index) if type(index) is Tensor else index) for index in indices]
    if not 0 < len(places) <= x.ndim or not x.size:
        return [x]
    if not all(index.size and index.dtype.kind in "iu" for index in places):
        return [x]
    places = [index.astype(np.int64) % size for index, size in zip(places, x.shape, strict=False)]
    count = max(index.size for index in places)
    if count <= _ROWS_APART and len({i.shape for i in places if i.size > 1}) <= 1:
        rows = list(zip(*(np.resize(index, count).tolist() for index in places), strict=True))
    else:
        rows = [tuple(slice(int(index.min()), int(index.max()) + 1) for index in places)]
    return [part for row in rows for part in basic_indexing.selected(op, x, row, value)]


def _last_by_table(grad: Tensor, indices: tuple[Tensor, ...], shape: Shape) -> Any:
    count = math.prod(shape)
    places = np.arange(count, dtype=np.int32 if count < 2**31 else np.int64)  # JAX may lack int64
    order = core.asarray(places.reshape(shape), device=grad.device)
    last = core.empty(grad.shape[: len(indices)], dtype=order.dtype, device=grad.device)
    scatter_(last, indices, order)
    return gather(last, indices) == order


def _last_by_sorting(sizes: Shape, device: Any, indices: tuple[Tensor, ...], shape: Shape) -> Any:
    places = [unwrap(index).astype(np.intp) for index in indices]
    rows = np.ravel_multi_index(places, sizes[: len(indices)], mode="wrap").ravel()
    is_last = np.zeros(rows.size, bool)
    is_last[::-1][np.unique(rows[::-1], return_index=True)[1]] = True
    return core.asarray(is_last.reshape(shape), device=device)


@passes_on
def _winners_derivative(grad: Tensor, indices: tuple[Tensor, ...], value_shape: Shape) -> Any:
    """Of the values that went to one place, only the last is still there."""
    picked = gather(grad, indices)
    rest = grad.ndim - len(indices)
    shape = picked.shape[: picked.ndim - rest]
    if math.prod(shape) > 1:
        is_few = picked.size * _FEW_ROWS < grad.size and all(i.device == "cpu" for i in indices)
        if is_few:
            won = as_one_step(_last_by_sorting, grad.shape, grad.device, indices, shape)
        else:
            won = _last_by_table(grad, indices, shape)
        picked = core.where(won.reshape(shape + (1,) * rest), picked, 0)
    return _padded(picked, value_shape)


def scattered(grad: Tensor, indices: tuple[Tensor, ...], view: Function | None = None) -> Addend:
    """The gradient of a tensor from that of a gather from it, or from `view` of it."""

    def add_to(total: Tensor) -> None:
        target = total if view is None else view(total)
        is_apart = grad.device is not total.device and total.device == "cpu"
        if is_apart and any(i.device is grad.device for i in indices):
            # Only the indices took the gather to a backend that mixes with the CPU.
            scatter_add_(target, [i.to_device("cpu") for i in indices], grad.to_device("cpu"))
        else:
            scatter_add_(target, indices, grad)

    return Addend(add_to, indices)


def _selecting(batch: Batch, x: Any, indices: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...], int]:
    """x and indices that select for all examples, and the axes of one example's selection.

    The example's number is the last index, so that an error names the axis as the user counts it.
    """
    ndim = max(getattr(index, "ndim", 0) for index in indices)
    values, selected = batch.of(indices, ndim), ndim + x.ndim - len(indices)
    if not batch.has(x):
        return x, values, selected
    numbers = core.asarray(np.arange(batch.size).reshape((batch.size,) + (1,) * ndim))
    return core.moveaxis(batch.of(x), 0, len(indices)), (*values, numbers), selected


@by_others
def _batched_gather(batch: Batch, x: Tensor, indices: tuple[Any, ...]) -> Any:
    if len(indices) == 1 and not batch.has(indices):
        return core.take(batch.of(x), indices[0], 1)
    return gather(*_selecting(batch, x, indices)[:2])


def _batched_scatter(batch: Batch, x: Tensor, indices: tuple[Any, ...], value: Any) -> None:
    target, places, ndim = _selecting(batch, x, indices)
    batch.op(target, places, _assigned(batch, value, ndim))


gather = compiled(
    "gather(Tensor x, Tensor[] indices) -> Tensor",
    "x[*indices]: a copy, by integer tensors for the leading axes, which broadcast together.",
    cpu=array_indexing.gather,
    portable=_gather,
    derivative={"x": lambda grad, indices: scattered(grad, indices), "indices": None},
    batching=_batched_gather,
)
scatter_ = compiled(
    "scatter_(Tensor(a!) x, Tensor[] indices, Tensor value) -> ()",
    "x[*indices] = value. Of the values for one place, the last wins.",
    cpu=array_indexing.scatter,
    written_parts=_rows_written,
    portable=lambda xp, x, indices, value: _scatter("put_rows", xp, x, indices, value),
    promotes=("value",),
    derivative={
        "x": passes_on(lambda grad, indices: Edited(grad, lambda old: scatter_(old, indices, 0))),
        "indices": None,
        "value": _winners_derivative,
    },
    batching=_batched_scatter,
)
scatter_add_ = compiled(
    "scatter_add_(Tensor(a!) x, Tensor[] indices, Tensor value) -> ()",
    "x[*indices] += value, where a repeated index adds each of its values.",
    cpu=array_indexing.scatter_add,
    written_parts=_rows_written,
    portable=lambda xp, x, indices, value: _scatter("add_rows", xp, x, indices, value),
    promotes=("value",),
    derivative={
        "x": unchanged,
        "indices": None,
        "value": passes_on(
            lambda grad, indices, value_shape: _padded(gather(grad, indices), value_shape)
        ),
    },
    batching=_batched_scatter,
)


def _by_mask_derivative(grad: Tensor, mask: Tensor, x_shape: Shape) -> Any:
    if grad.size * _FEW_ROWS < math.prod(x_shape):
        return scattered(grad, core.nonzero(mask))
    whole = core.zeros(x_shape, dtype=grad.dtype, device=grad.device)
    masked_scatter_(whole, mask, grad)
    return whole


def _by_mask(x: Tensor, mask: Tensor) -> Any:
    mask_indexing.check_mask("core::masked_gather", x, core.asarray(mask))
    return gather(x, core.nonzero(mask))


@composite(
    "masked_gather(Tensor x, Tensor mask) -> Tensor",
    cpu=mask_indexing.gather,
    derivative={"x": _by_mask_derivative, "mask": None},
    batching=by_steps(_by_mask),
)
def masked_gather(x: Tensor, mask: Tensor) -> Any:
    """x[mask]: a copy, by a bool tensor with the shape of the leading axes."""
    return _by_mask(x, mask)


def _masked_rows_written(op: Operator, x: Tensor, mask: Any, value: Any) -> list[Tensor]:
    if not isinstance(mask, Tensor) or not mask.ndim:
        return [x]
    return _rows_written(op, x, np.nonzero(on_host(mask)), value)


@by_others
def _batched_masked_scatter(batch: Batch, x: Tensor, mask: Any, value: Any) -> None:
    """Each example may have its own mask if the value is one for all the places that it selects."""
    mask_indexing.check_mask("core::masked_scatter_", x, core.asarray(mask))
    rest, shape = x.shape[np.ndim(mask) :], getattr(value, "shape", ())
    if not batch.has(mask) or math.prod(shape[: max(len(shape) - len(rest), 0)]) != 1:
        scatter_(x, core.nonzero(mask), value)
        return
    row = core.empty(rest, x.dtype, device=x.device)
    row[...] = value
    x[...] = core.where(mask.reshape(mask.shape + (1,) * len(rest)), row, x)


@composite(
    "masked_scatter_(Tensor(a!) x, Tensor mask, Tensor value) -> ()",
    cpu=mask_indexing.scatter,
    written_parts=_masked_rows_written,
    keep_scalars=True,
    derivative={
        "x": passes_on(lambda grad, mask: Edited(grad, lambda old: masked_scatter_(old, mask, 0))),
        "mask": None,
        "value": passes_on(
            lambda grad, mask, value_shape: _padded(masked_gather(grad, mask), value_shape)
        ),
    },
    batching=_batched_masked_scatter,
)
def masked_scatter_(x: Tensor, mask: Any, value: Any) -> None:
    """x[mask] = value, for the same masks. The value broadcasts to the shape of x[mask]."""
    mask_indexing.check_mask("core::masked_scatter_", x, core.asarray(mask))
    scatter_(x, core.nonzero(mask), value)

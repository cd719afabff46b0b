"""New tensors."""

from typing import Any

import numpy as np

from tdispatch._core.base.keys import Device
from tdispatch._core.base.observers import StandIn
from tdispatch._core.cpu import creation as kernels
from tdispatch._core.kernels import composite_forwarding as forwarding
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import Batch
from tdispatch.operators._declare import compiled, composite, core
from tdispatch.operators._operands import as_tensors
from tdispatch.operators._rules import Shape, broadcast_shape
from tdispatch.operators.data_types import result_type

__all__ = [
    "arange", "empty", "empty_like", "eye", "full", "full_like", "linspace", "meshgrid", "ones",
    "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip

Array = Any

_OPTIONS = "ScalarType? dtype=None, *, Device? device=None"


def _or_float64(xp: Any, dtype: Any) -> Any:
    return xp.own_dtype(np.dtype("float64")) if dtype is None else dtype


def _constant(xp: Any, shape: Shape, value: complex, dtype: Any) -> Array:
    with np.errstate(over="ignore"):  # the shape rule has warned
        return xp.full(shape, xp.numpy_dtype(dtype).type(value).item(), dtype=dtype)


empty = compiled(
    f"empty(int[1] shape, {_OPTIONS}) -> Tensor",
    "A tensor whose elements are not set. The default dtype is float64.",
    cpu=kernels.empty,
    portable=lambda xp, shape, dtype: xp.empty(shape, dtype=_or_float64(xp, dtype)),
    derivative=None,
)
zeros = compiled(
    f"zeros(int[1] shape, {_OPTIONS}) -> Tensor",
    "A tensor of zeros. The default dtype is float64.",
    cpu=kernels.zeros,
    portable=lambda xp, shape, dtype: xp.zeros(shape, dtype=_or_float64(xp, dtype)),
    derivative=None,
)
ones = compiled(
    f"ones(int[1] shape, {_OPTIONS}) -> Tensor",
    "A tensor of ones. The default dtype is float64.",
    cpu=kernels.ones,
    portable=lambda xp, shape, dtype: xp.ones(shape, dtype=_or_float64(xp, dtype)),
    derivative=None,
)
constant = compiled(
    "constant(int[1] shape, Scalar value, ScalarType dtype, *, Device? device=None) -> Tensor",
    "A tensor that holds one number everywhere.",
    cpu=kernels.constant,
    portable=_constant,
    derivative=None,
)


@composite(
    f"full(int[1] shape, Tensor fill_value, {_OPTIONS}) -> Tensor",
    keep_scalars=True,
    forward=forwarding.full(constant),
)
def full(shape: Shape, fill_value: Any, dtype: Any, *, device: Device | None) -> Any:
    """A tensor filled with a number, or with a tensor that broadcasts to this shape.

    The dtype and the device default to the value's. Gradients flow to the value.
    """
    value = core.asarray(core.asarray(fill_value), dtype)  # a cast, even of a Python number
    if not isinstance(fill_value, Tensor | StandIn):
        return constant(shape, value.item(), value.dtype, device=device)
    if min(shape, default=0) < 0 or broadcast_shape("full", value.shape, shape) != shape:
        raise ValueError(f"core::full: a value of shape {value.shape} can't fill shape {shape}")
    return core.copy(core.broadcast_to(core.asarray(value, device=device), shape))


def _like(create: Any, x: Any, *value: Any, dtype: Any, device: Device | None) -> Any:
    x = core.asarray(x)
    return create(x.shape, *value, x.dtype if dtype is None else dtype, device=device or x.device)


@composite(
    f"empty_like(Tensor x, {_OPTIONS}) -> Tensor",
    keep_scalars=True,
    forward=forwarding.like(empty),
)
def empty_like(x: Any, dtype: Any, *, device: Device | None) -> Any:
    """`empty` with the shape of x, and by default its dtype and device."""
    return _like(empty, x, dtype=dtype, device=device)


@composite(
    f"zeros_like(Tensor x, {_OPTIONS}) -> Tensor",
    keep_scalars=True,
    forward=forwarding.like(zeros),
)
def zeros_like(x: Any, dtype: Any, *, device: Device | None) -> Any:
    """`zeros` with the shape of x, and by default its dtype and device."""
    return _like(zeros, x, dtype=dtype, device=device)


@composite(
    f"ones_like(Tensor x, {_OPTIONS}) -> Tensor",
    keep_scalars=True,
    forward=forwarding.like(ones),
)
def ones_like(x: Any, dtype: Any, *, device: Device | None) -> Any:
    """`ones` with the shape of x, and by default its dtype and device."""
    return _like(ones, x, dtype=dtype, device=device)


@composite(
    f"full_like(Tensor x, Tensor fill_value, {_OPTIONS}) -> Tensor",
    keep_scalars=True,
    forward=forwarding.full_like(full),
)
def full_like(x: Any, fill_value: Any, dtype: Any, *, device: Device | None) -> Any:
    """`full` with the shape of x, and by default its dtype and device."""
    return _like(full, x, fill_value, dtype=dtype, device=device)


def _arange(xp: Any, start: Any, stop: Any, step: Any, dtype: Any) -> Array:
    """Libraries round a range's length and its steps in their own ways, so both are NumPy's."""
    length, dtype = kernels.describe_range(
        start, stop, step, None if dtype is None else xp.numpy_dtype(dtype)
    )
    start = 0 if stop is None else start
    head = np.array([start, start + step][:length], dtype)
    if length <= 2:
        return xp.asarray(head, dtype=xp.own_dtype(dtype))
    head = head.astype(np.float32) if dtype == np.float16 else head
    counts = xp.cast(xp.arange(length), xp.own_dtype(head.dtype))
    return counts * xp.asarray(np.diff(head)) + xp.asarray(head[:1])


arange = compiled(
    f"arange(Scalar start, Scalar? stop=None, Scalar step=1, {_OPTIONS}) -> Tensor",
    "The numbers from start up to, and without, stop. Given one bound, it starts at 0.",
    cpu=kernels.arange,
    portable=_arange,
    derivative=None,
)


@composite(
    "linspace(Tensor start, Tensor stop, int num=50, bool endpoint=True, *,"
    " ScalarType? dtype=None, Device? device=None) -> Tensor",
    keep_scalars=True,
)
def linspace(
    start: Any, stop: Any, num: int, endpoint: bool, *, dtype: Any, device: Device | None
) -> Any:
    """`num` evenly spaced values from start to stop, along a new first axis.

    The bounds may be tensors that broadcast together, and gradients flow to them.
    """
    if num < 0:
        raise ValueError(f"core::linspace: num must not be negative, got {num}")
    tensors = [bound for bound in (start, stop) if isinstance(bound, Tensor)]
    working = result_type(start, stop, 1.0)
    if tensors:
        device = device or tensors[0].device
        broadcast_shape("linspace", *(bound.shape for bound in tensors))
        start, stop = core.asarray(start, working, device), core.asarray(stop, working, device)
    else:
        start, stop = working.type(start), working.type(stop)
    span, intervals = stop - start, num - endpoint
    values = arange(num, dtype=working, device=device)
    step = span / intervals if intervals > 0 else span
    if not tensors and intervals > 0 and step == 0:  # it may have underflowed
        values /= intervals
        step = span
    if span.ndim:
        values = values.reshape((num,) + (1,) * span.ndim) * step
    else:
        values *= step
    values += start
    if endpoint and num > 1:
        values[-1] = stop
    if dtype is not None and dtype.kind in "iu":
        values = core.floor(values)
    return values if dtype is None else core.asarray(values, dtype)


def _diagonal_numbers(xp: Any, rows: int, columns: int, k: int) -> tuple[Array, Array]:
    """Two arrays that broadcast to a matrix, and are equal on its k-th diagonal."""
    k = max(-rows, min(k, columns))
    return xp.arange(columns), xp.reshape(xp.arange(k, rows + k), (rows, 1))


def _eye(xp: Any, n_rows: int, n_cols: int | None, k: int, _dtype: Any) -> Array:
    return xp.equal(*_diagonal_numbers(xp, n_rows, n_rows if n_cols is None else n_cols, k))


def _triangle(xp: Any, keeps: Any, x: Array, k: int) -> Array:
    rows = x.shape[-2 if x.ndim > 1 else -1]
    kept = keeps(*_diagonal_numbers(xp, rows, x.shape[-1], k))
    return xp.where(kept, x, xp.zeros((), dtype=x.dtype))


def _batched_triangle(batch: Batch, x: Tensor, _k: int) -> Any:
    """A vector is taken for each row of a square."""
    return batch.call(
        x=core.broadcast_to(batch.of(x, 2), batch.shape) if x.ndim < 2 else batch.of(x)
    )


eye = compiled(
    f"eye(int n_rows, int? n_cols=None, int k=0, {_OPTIONS}) -> Tensor",
    "A matrix with ones on its k-th diagonal above the main one, and zeros elsewhere.",
    cpu=kernels.eye,
    portable=_eye,
    derivative=None,
)
tril = compiled(
    "tril(Tensor x, int k=0) -> Tensor",
    "A copy of each matrix in x with zeros above its k-th diagonal.",
    cpu=kernels.tril,
    portable=lambda xp, x, k: _triangle(xp, xp.less_equal, x, k),
    derivative={"x": lambda grad, k: tril(grad, k)},
    batching=_batched_triangle,
)
triu = compiled(
    "triu(Tensor x, int k=0) -> Tensor",
    "A copy of each matrix in x with zeros below its k-th diagonal.",
    cpu=kernels.triu,
    portable=lambda xp, x, k: _triangle(xp, xp.greater_equal, x, k),
    derivative={"x": lambda grad, k: triu(grad, k)},
    batching=_batched_triangle,
)


@composite(
    'meshgrid(Tensor(a)[] arrays, *, str indexing="xy", bool sparse=False, bool copy=True)'
    " -> Tensor(a)[]",
    keep_scalars=True,
)
def _meshgrid(arrays: list[Any], *, indexing: str, sparse: bool, copy: bool) -> list[Tensor]:
    """`tdispatch.meshgrid`, with the tensors in a list."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"core::meshgrid: indexing must be 'xy' or 'ij', got {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    vectors = as_tensors(arrays)
    shape = [vectors[axis].size for axis in axes]  # the swap is its own inverse
    grids = []
    for x, axis in zip(vectors, axes, strict=True):
        grid = core.reshape(x, (1,) * axis + (x.size,) + (1,) * (len(axes) - axis - 1))
        if not sparse and list(grid.shape) != shape:
            grid = core.broadcast_to(grid, shape)
        grids.append(core.copy(grid) if copy else grid)
    return grids


def meshgrid(
    *arrays: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> tuple[Tensor, ...]:
    """Coordinate grids from coordinate vectors: each vector runs along one axis of its grid.

    With "ij" the axes are in the vectors' order; "xy" swaps the first two. `sparse` leaves the
    other axes at size 1, and `copy=False` gives views.
    """
    grids: tuple[Tensor, ...] = _meshgrid(arrays, indexing=indexing, sparse=sparse, copy=copy)
    return grids

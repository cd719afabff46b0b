"""Joining tensors."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tdispatch._core.base.messages import describe
from tdispatch._core.cpu import joining as kernels
from tdispatch._core.kernels import composite_forwarding as forwarding
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import Batch, batch_axes
from tdispatch.operators._declare import compiled, composite, core
from tdispatch.operators._operands import as_tensors, written_to
from tdispatch.operators._rules import Shape

__all__ = ["concat", "concatenate", "stack"]

Array = Any

_CASTING = 'ScalarType? dtype=None, str casting="same_kind"'


def _concat(xp: Any, arrays: list[Array], axis: int | None) -> Array:
    if axis is None:
        arrays = [xp.reshape(x, (math.prod(x.shape),)) for x in arrays]
    joined = xp.concat(arrays, axis=axis or 0)
    return xp.asarray(joined, copy=True) if any(joined is x for x in arrays) else joined


def _pieces(grad: Tensor, arrays_shape: tuple[Shape, ...], axis: int | None) -> list[Tensor]:
    sizes = [math.prod(shape) if axis is None else shape[axis] for shape in arrays_shape]
    before = (slice(None),) * ((axis or 0) % grad.ndim)
    pieces = [grad[(*before, slice(*bounds))] for bounds in pairwise(accumulate(sizes, initial=0))]
    return list(map(core.reshape, pieces, arrays_shape)) if axis is None else pieces


def _batched_concat(batch: Batch, arrays: tuple[Any, ...], axis: int | None) -> Any:
    pieces = [batch.full(x, 0, batch.example.dtype) for x in arrays]
    if axis is None:
        return concat([x.reshape((batch.size, math.prod(x.shape[1:]))) for x in pieces], 1)
    return concat(pieces, batch_axes(batch, axis, batch.example.ndim))


def _batched_stack(batch: Batch, arrays: tuple[Any, ...], axis: int) -> Any:
    pieces = [batch.full(x, 0, batch.example.dtype) for x in arrays]
    return stack(pieces, batch_axes(batch, axis, batch.example.ndim))


concat = compiled(
    "concat(Tensor[] arrays, int? axis=0) -> Tensor",
    "The tensors end to end along an axis, or with `axis=None` flattened and then end to end.",
    cpu=kernels.concat,
    portable=_concat,
    promotes=("arrays",),
    derivative={"arrays": _pieces},
    batching=_batched_concat,
)
stack = compiled(
    "stack(Tensor[] arrays, int axis=0) -> Tensor",
    "Tensors, numbers or nested lists of one shape, side by side along a new axis.",
    cpu=kernels.stack,
    portable=lambda xp, arrays, axis: xp.stack(arrays, axis=axis),
    promotes=("arrays",),
    derivative={"arrays": lambda grad, axis: core.unstack(grad, axis=axis)},
    batching=_batched_stack,
)


def _items(name: str, arrays: Any) -> list[Tensor]:
    """What NumPy takes beyond a list of arrays: nested lists among them, or one array's rows."""
    if not isinstance(arrays, list | tuple) and not getattr(arrays, "shape", None):
        raise TypeError(
            f"core::{name}: 'arrays' must be a list or a tuple of tensors, got {describe(arrays)}"
        )
    return as_tensors(arrays) if isinstance(arrays, list | tuple) else list(core.asarray(arrays))


@composite("concat.nested(Any arrays, int? axis=0) -> Tensor")
def _concat_nested(arrays: Any, axis: int | None) -> Any:
    return concat.default(_items("concat", arrays), axis)


@composite("stack.nested(Any arrays, int axis=0) -> Tensor")
def _stack_nested(arrays: Any, axis: int) -> Any:
    return stack.default(_items("stack", arrays), axis)


@composite(
    f"concatenate(Any arrays, int? axis=0, *, {_CASTING}) -> Tensor",
    forward=forwarding.concatenate(concat),
)
def concatenate(arrays: Any, axis: int | None, *, dtype: Any, casting: Any) -> Any:
    """`concat` under NumPy's name. Each tensor is cast to `dtype`, if `casting` allows."""
    tensors = _items("concatenate", arrays)
    if tensors and dtype is None:
        dtype = np.result_type(*(x.dtype for x in tensors))
    for x in tensors:
        if not np.can_cast(x.dtype, dtype, casting):
            raise TypeError(
                f"core::concatenate can't cast {x.dtype} to {dtype} with casting={casting!r}"
            )
    return concat([core.asarray(x, dtype) for x in tensors], axis)


@composite(f"concatenate.out(Any arrays, int? axis=0, *, {_CASTING}, Tensor(a!) out) -> Tensor(a!)")
def _concatenate_out(
    arrays: Any, axis: int | None, *, dtype: Any, casting: str, out: Tensor
) -> Any:
    if dtype is not None:
        raise TypeError("core::concatenate takes either out or dtype, not both")
    joined = concatenate(arrays, axis, dtype=out.dtype, casting=casting)
    return written_to(out, joined, "core::concatenate")

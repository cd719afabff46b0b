"""Stacking, appending and building from blocks."""

from typing import Any

from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import Dtype, Out, implements, tensor
from tdispatch.operators.numpy_functions._tools import promoted, with_ndim
from tdispatch.operators.numpy_functions.shapes import atleast_3d


@implements()
def concatenate(
    arrays: list[Tensor],
    /,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Dtype = None,
    casting: str = "same_kind",
) -> Any:
    if out is None:
        if dtype is None and casting == "same_kind":
            return core.concat(arrays, axis)
        return core.concatenate(arrays, axis, dtype=dtype, casting=casting)
    if type(out) is not Tensor:
        return NotImplemented
    return core.concatenate(arrays, axis, dtype=dtype, casting=casting, out=out)


@implements()
def stack(
    arrays: list[Tensor],
    axis: int = 0,
    out: Out = None,
    *,
    dtype: Dtype = None,
    casting: str = "same_kind",
) -> Any:
    pieces = [core.expand_dims(x, axis) for x in arrays]
    return concatenate(pieces, axis, dtype=dtype, casting=casting)


@implements()
def hstack(tup: list[Tensor], *, dtype: Dtype = None, casting: str = "same_kind") -> Any:
    axis = int(bool(tup) and tup[0].ndim > 1)
    return concatenate([with_ndim(x, 1) for x in tup], axis, dtype=dtype, casting=casting)


@implements("vstack", "row_stack")
def vstack(tup: list[Tensor], *, dtype: Dtype = None, casting: str = "same_kind") -> Any:
    return concatenate([with_ndim(x, 2) for x in tup], dtype=dtype, casting=casting)


@implements()
def dstack(tup: list[Tensor]) -> Any:
    return core.concat([atleast_3d(x) for x in tup], 2)


@implements()
def column_stack(tup: list[Tensor]) -> Any:
    return core.concat([x if x.ndim > 1 else with_ndim(x, 2).T for x in tup], 1)


@implements()
def append(arr: Tensor, values: Tensor, axis: int | None = None) -> Any:
    return core.concat([arr, values], axis)


def _depth(blocks: Any) -> int:
    if isinstance(blocks, tuple):
        raise TypeError("block arranges its arrays by lists alone, and got a tuple")
    if not isinstance(blocks, list):
        return 0
    depths = set(map(_depth, blocks))
    if len(depths) != 1:
        raise ValueError("block needs lists that are not empty, all nested to the same depth")
    return depths.pop() + 1


@implements()
def block(arrays: Any) -> Any:
    depth, like = _depth(arrays), next(iter(tensors_in(arrays)), None)

    def joined(blocks: Any, axis: int) -> Any:
        if not axis:
            return tensor(blocks, like)
        pieces = [joined(item, axis + 1) for item in blocks]
        ndim = max(depth, *(x.ndim for x in pieces))
        return core.concat([with_ndim(x, ndim) for x in pieces], axis)

    return joined(arrays, -depth) if depth else core.copy(tensor(arrays))


def side_by_side(items: list[Any], *, as_columns: bool) -> Any:
    """`np.r_[items]` or `np.c_[items]`, in which a Python number promotes weakly."""
    like = next(iter(tensors_in(items)), None)
    pieces = promoted(items, like)
    if as_columns:
        return core.concat([x if x.ndim > 1 else with_ndim(x, 2).T for x in pieces], -1)
    return core.concat([with_ndim(x, 1) for x in pieces])

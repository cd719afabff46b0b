"""The functions that write to their first argument."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import NotOurs, Target, Weak, implements
from tdispatch.operators.numpy_functions._tools import cast, check_where, flat
from tdispatch.operators.numpy_functions.selecting import flatnonzero, within
from tdispatch.operators.taking import put_cycled, unraveled


@implements()
def put(a: Target, ind: Tensor, v: Tensor, mode: str = "raise") -> None:
    put_cycled(a, within(flat(ind), a.size, mode), v)


def _chosen(mask: Tensor, a: Tensor, values: Tensor) -> Any:
    if not np.can_cast(values.dtype, a.dtype, "same_kind"):
        raise NotOurs  # NumPy casts numbers and lists, and refuses arrays
    if mask.size != a.size:
        raise ValueError(f"a mask of {mask.size} elements does not fit a tensor of {a.size}")
    return core.reshape(cast(mask, np.bool), a.shape)


@implements()
def place(arr: Target, mask: Tensor, vals: Tensor) -> None:
    positions = flatnonzero(_chosen(mask, arr, vals))
    if positions.size and not vals.size:
        raise ValueError("place needs at least one value")
    put_cycled(arr, positions, vals)


@implements()
def putmask(a: Target, /, mask: Tensor, values: Tensor) -> None:
    mask = _chosen(mask, a, values)
    if values.size:
        cycled = core.take(values, np.arange(a.size).reshape(a.shape) % values.size)
        copyto(a, cycled, "unsafe", mask)


@implements()
def fill_diagonal(a: Target, val: Tensor, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal needs a matrix, or axes of one size. Got shape {a.shape}")
    side = a.shape[-1]
    stop = min(a.size, side * side) if a.ndim == 2 and not wrap else a.size
    put_cycled(a, np.arange(0, stop, sum(side**power for power in range(a.ndim))), val)


@implements()
def put_along_axis(arr: Target, indices: Tensor, values: Weak, axis: int | None) -> None:
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, got {indices.dtype}")
    if indices.ndim != (1 if axis is None else arr.ndim):
        raise ValueError(f"indices of shape {indices.shape} don't fit shape {arr.shape}")
    if axis is None:
        arr[unraveled(indices, arr.shape)] = values
        return
    index: list[Any] = list(np.indices(arr.shape, sparse=True))
    index[normalize_axis_index(axis, arr.ndim)] = indices
    arr[tuple(index)] = values


@implements()
def copyto(dst: Target, src: Weak, casting: Any = "same_kind", where: Weak = True) -> None:
    given = src.dtype if type(src) is Tensor else np.result_type(dst.dtype, src)
    if not np.can_cast(given, dst.dtype, casting):
        raise TypeError(f"copyto can't cast {given} to {dst.dtype} with casting={casting!r}")
    check_where(where)
    if where is not True:
        src = core.where(where, core.asarray(src, dst.dtype, dst.device), dst)
    dst[...] = src

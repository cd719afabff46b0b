"""Copies with elements put in, left out or repeated."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import Axes, implements
from tdispatch.operators.numpy_functions._tools import along, axes_of, cast, flat, read, rearranged


@implements()
def delete(arr: Tensor, obj: Any, axis: int | None = None) -> Any:
    arr, axis = (flat(arr), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))
    if type(obj) is int and 0 <= obj < arr.shape[axis]:
        return core.concat([arr[along(axis, None, obj)], arr[along(axis, obj + 1)]], axis)
    return core.take(arr, np.delete(np.arange(arr.shape[axis]), read(obj)), axis)


@implements()
def insert(arr: Tensor, obj: Any, values: Tensor, axis: int | None = None) -> Any:
    if type(obj) is int and arr.ndim == 1 >= values.ndim and not axis and abs(obj) <= arr.size:
        return core.concat([arr[:obj], cast(values, arr.dtype), arr[obj:]], None)
    places = read(obj)
    return rearranged(lambda a, v: np.insert(a, places, v, axis), arr, cast(values, arr.dtype))


@implements()
def resize(a: Tensor, new_shape: Any) -> Any:
    shape = read(new_shape)
    if not a.size:
        return core.zeros(shape, a.dtype, device=a.device)
    return rearranged(lambda numbers: np.resize(numbers, shape), a)


@implements()
def trim_zeros(filt: Tensor, trim: str = "fb", axis: Axes = None) -> Any:
    if (trim := trim.lower()) not in ("f", "b", "fb", "bf"):
        raise ValueError(f"trim must be 'f', 'b' or 'fb', got {trim!r}")
    index = [slice(None)] * filt.ndim
    for trimmed in axes_of(axis, filt.ndim):
        others = [i for i in range(filt.ndim) if i != trimmed]
        kept = np.flatnonzero(read(core.any(filt != 0, others))).tolist()
        start, stop = (kept[0], kept[-1] + 1) if kept else (0, 0)
        index[trimmed] = slice(
            start if "f" in trim else 0, stop if "b" in trim or not kept else None
        )
    return filt[(*index, ...)]

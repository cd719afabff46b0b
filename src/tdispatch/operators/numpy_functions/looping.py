"""Functions that call one of the user's, which gets tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import Dtype, implements
from tdispatch.operators.numpy_functions._tools import cast


@implements()
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Tensor, *args: Any, **kwargs: Any
) -> Any:
    axis = normalize_axis_index(axis, arr.ndim)
    lines = core.moveaxis(arr, axis, -1)
    stack = lines.shape[:-1]
    if 0 in stack:
        raise ValueError(f"apply_along_axis needs at least one line, got shape {arr.shape}")
    results = [
        core.array(func1d(lines[index], *args, **kwargs), device=arr.device)
        for index in np.ndindex(stack)
    ]
    shape, dtype = results[0].shape, results[0].dtype
    joined = core.stack([core.broadcast_to(cast(result, dtype), shape) for result in results])
    joined = core.reshape(joined, stack + shape)
    return core.moveaxis(joined, range(-len(shape), 0), range(axis, axis + len(shape)))


@implements()
def apply_over_axes(func: Callable[..., Any], a: Tensor, axes: Any) -> Any:
    for axis in np.atleast_1d(axes).tolist():
        axis = normalize_axis_index(axis, a.ndim)
        result = core.asarray(func(a, axis))
        if a.ndim - result.ndim not in (0, 1):
            raise ValueError(f"the function gave shape {result.shape} for shape {a.shape}")
        a = result if result.ndim == a.ndim else core.expand_dims(result, axis)
    return a


@implements()
def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Dtype = float, **kwargs: Any
) -> Any:
    return function(*core.asarray(np.indices(shape, dtype)), **kwargs)

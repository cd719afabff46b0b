"""What several families need."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tdispatch._core.protocols.export import on_host
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.library.trees import map_leaves
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import Axes, tensor, weak

Array = np.ndarray[Any, Any]


def flat(x: Tensor) -> Any:
    return x if x.ndim == 1 else core.reshape(x, x.size)


def cast(x: Tensor, dtype: Any) -> Any:
    """x itself if it has this dtype, or if that is None."""
    return x if dtype is None or x.dtype == dtype else core.cast(x, dtype)


def double(x: Tensor) -> Any:
    return cast(x, np.result_type(x.dtype, np.float64))


def promoted(values: Iterable[Any], like: Tensor | None) -> list[Any]:
    """As tensors of one dtype, to which Python's numbers promote weakly."""
    values = [tensor(value) if value is None else weak(value, like) for value in values]
    dtype = np.result_type(*(x.dtype if type(x) is Tensor else kind_of(x)() for x in values))
    device = None if like is None else like.device
    return [cast(x, dtype) if type(x) is Tensor else core.asarray(x, dtype, device) for x in values]


def kind_of(number: Any) -> Any:
    """Its class. `type` would not do for the stand-in that `jit` gives for a float."""
    return next(kind for kind in (bool, int, float, complex) if isinstance(number, kind))


def in_dtypes(operands: Sequence[Any], dtypes: Sequence[Any]) -> list[Any]:
    """A ufunc's inputs as tensors of its loop's dtypes, on one device."""
    device = next((x.device for x in operands if type(x) is Tensor), None)
    return [core.asarray(x, dtype, device) for x, dtype in zip(operands, dtypes, strict=False)]


def check_where(where: Any) -> None:
    if type(where) is Tensor and where.dtype != bool:
        raise TypeError(f"where must be bool, got {where.dtype}")


def with_ndim(x: Tensor, ndim: int) -> Any:
    """With leading axes of size 1, if it has fewer."""
    return x if x.ndim >= ndim else core.reshape(x, (1,) * (ndim - x.ndim) + x.shape)


def along(axis: int, start: Any, stop: Any = None, step: Any = None) -> tuple[slice, ...]:
    """The index of a slice of one axis, which is not negative."""
    return (*[slice(None)] * axis, slice(start, stop, step))


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def reduced_axis(x: Tensor, axis: Axes) -> Axes:
    """NumPy's reductions let a 0-d array have one axis."""
    return None if not x.ndim and axis in (0, -1) else axis


def size_along(x: Tensor, axis: int | None) -> int:
    """Without an axis, that of x flattened."""
    return x.size if axis is None else x.shape[normalize_axis_index(axis, x.ndim)]


def as_lines(x: Tensor, axis: Axes) -> tuple[Any, tuple[int, ...]]:
    """With these axes merged into the last, and the shape that `keepdims` would give."""
    axes = axes_of(axis, x.ndim)
    others = [i for i in range(x.ndim) if i not in axes]
    shape = (*(x.shape[i] for i in others), math.prod(x.shape[i] for i in axes))
    kept = tuple(1 if i in axes else size for i, size in enumerate(x.shape))
    return core.reshape(core.permute_dims(x, (*others, *axes)), shape), kept


def read(value: Any) -> Any:
    """An argument that decides a shape, with its tensors read to the host."""
    return map_leaves(lambda x: np.array(on_host(x)) if type(x) is Tensor else x, value)


def refuse(wrong: Tensor, error: Exception) -> None:
    """Raise where NumPy does for a value, unless looking would compute a lazy array."""
    if peek_any(wrong):
        raise error


def rearranged(arrange: Callable[..., Array], *sources: Tensor) -> Any:
    """For a function of NumPy's that only moves elements: it moves their numbers instead."""
    stops = accumulate(x.size for x in sources)
    pairs = zip(sources, stops, strict=True)
    numbers = [np.arange(stop - x.size, stop).reshape(x.shape) for x, stop in pairs]
    return core.take(core.concat(sources, None), arrange(*numbers))

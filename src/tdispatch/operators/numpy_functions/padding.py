"""The modes of `pad` that compute what they add."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import implements, tensor
from tdispatch.operators.numpy_functions._tools import along, cast, read
from tdispatch.operators.numpy_functions.order_statistics import median

_STATISTICS: dict[str, Callable[..., Any]] = {
    "maximum": core.max,
    "minimum": core.min,
    "mean": core.mean,
    "median": median,
}
_OPTIONS = {"linear_ramp": "end_values", **dict.fromkeys(_STATISTICS, "stat_length")}


def _border(x: Tensor, axis: int, width: int, mode: str, option: Any) -> Any:
    """What goes before x along this axis."""
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "linear_ramp":
        edge = x[(*along(axis, None)[:-1], 0, ...)]
        return core.moveaxis(core.linspace(option, edge, width, False, dtype=x.dtype), 0, axis)
    value = _STATISTICS[mode](x[along(axis, None, option)], axis, keepdims=True)
    value = core.round(value) if x.dtype.kind in "iu" else value
    return core.broadcast_to(cast(value, x.dtype), shape)


@implements()
def pad(array: Tensor, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    if mode == "empty" or (kwargs.get("reflect_type") == "even" and len(kwargs) == 1):
        return core.pad(array, pad_width, "constant" if mode == "empty" else mode)
    if mode not in _OPTIONS or kwargs.keys() - {_OPTIONS[mode]} or isinstance(pad_width, dict):
        return NotImplemented
    if not array.size:
        return NotImplemented
    pairs = (array.ndim, 2)
    widths = np.broadcast_to(read(pad_width), pairs).tolist()
    if mode == "linear_ramp":
        options = core.broadcast_to(tensor(kwargs.get("end_values", 0), array), pairs)
    else:
        options = np.broadcast_to(read(kwargs.get("stat_length")), pairs)
    for axis, (before, after) in enumerate(widths):
        last = _border(core.flip(array, axis), axis, after, mode, options[axis, 1])
        first = _border(array, axis, before, mode, options[axis, 0])
        array = core.concat([first, array, core.flip(last, axis)], axis)
    return array

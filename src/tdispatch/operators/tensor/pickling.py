"""Pickling and copying a tensor.

A pickle is stored data, so it names only what is public here and in NumPy, and must stay readable:
it is `asarray(numpy.ndarray(shape, dtype, bytes, 0, strides), None, device, True, requires_grad)`.
Where a tensor is more than its values, as a sparse one or one with metadata, its own array stands
in the ndarray's place.
"""

from typing import Any

import numpy as np

from tdispatch._core.protocols.export import on_host
from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.copying import clone
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap
from tdispatch.errors import AutogradError
from tdispatch.operators._declare import core


class _Values:
    """Unpickles as an ndarray. An ndarray's own pickle would name NumPy's private modules."""

    def __init__(self, x: Tensor) -> None:
        self._x = x

    def __reduce__(self) -> tuple[Any, ...]:
        x = self._x
        if x.device == "meta":  # one element, repeated
            return np.ndarray, (x.shape, x.dtype.str, bytes(x.dtype.itemsize), 0, (0,) * x.ndim)
        values = on_host(x)
        return np.ndarray, (x.shape, values.dtype.str, values.tobytes())


def _refuse_history(x: Tensor, action: str) -> None:
    if not x.is_leaf:
        raise AutogradError(
            f"can't {action} a tensor that has a grad_fn: its gradient would be lost. "
            "Use .detach() for its values, or .copy() for a copy that gradients flow through"
        )


def _reduce(x: Tensor) -> tuple[Any, ...]:
    _refuse_history(x, "pickle")
    if x.device.backend.mixes_with_cpu or x.device.backend.metadata:
        return core.asarray, (unwrap(x), None, None, None, x.requires_grad)
    return core.asarray, (_Values(x), None, str(x.device), True, x.requires_grad)


def _copy(x: Tensor) -> Any:
    """A copy of the data, as for an ndarray. Gradients flow through it."""
    return core.asarray(x, copy=True)


def _deepcopy(x: Tensor, _memo: dict[int, Any], /) -> Tensor:
    """A leaf of its own, with a copy of `.grad`."""
    _refuse_history(x, "deep-copy")
    copy = clone(x).requires_grad_(x.requires_grad)
    if x.grad is not None:
        _refuse_history(x.grad, "deep-copy")
        copy.grad = clone(x.grad)
    return copy


set_attribute("__reduce__", _reduce)
set_attribute("__copy__", _copy)
set_attribute("__deepcopy__", _deepcopy)

"""DLPack, both ways."""

from typing import Any

import numpy as np

from tdispatch._core.base.keys import Device, as_device
from tdispatch._core.base.messages import describe
from tdispatch._core.protocols.export import exposed, on_host, refuse_if_recorded
from tdispatch._core.tensors.batched import values_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap
from tdispatch.errors import ExportError
from tdispatch.operators._declare import composite, core

__all__ = ["from_dlpack"]

# DLPack's numbers for the kinds of device.
_CPU, _CUDA, _PINNED = 1, 2, 3


@composite("from_dlpack(Any x, *, Device? device=None, bool? copy=None) -> Tensor")
def from_dlpack(x: Any, *, device: Device | None, copy: bool | None) -> Any:
    """A tensor on the memory of any library's array that has `__dlpack__`.

    It stays on its device unless `device` says otherwise. `copy=True` never shares memory, and
    `copy=False` raises BufferError if it can't.
    """
    if not (hasattr(x, "__dlpack__") and hasattr(x, "__dlpack_device__")):
        raise AttributeError(
            f"core::from_dlpack expects an array with __dlpack__ and __dlpack_device__, got "
            f"{describe(x)}. Other things become tensors by tdispatch.asarray(...)"
        )
    shared = _imported(x, device, copy)
    if copy is False and device is not None and device is not shared.device:
        raise BufferError(
            f"core::from_dlpack: data on {shared.device} can't go to {device} without a copy, "
            "and copy is False"
        )
    return core.asarray(shared, device=device, copy=copy)


def _imported(x: Any, device: Device | None, copy: bool | None) -> Tensor:
    if isinstance(x, Tensor):
        _exported(values_of(x))
        return x.detach()  # on the same storage, so that a write through either is seen
    if isinstance(x, np.ndarray):
        if copy is False and not (x.flags.aligned and x.dtype.isnative):
            raise BufferError(
                "core::from_dlpack: an unaligned or byte-swapped array can't be shared, "
                "and copy is False"
            )
        return wrap(x)
    if (own := wrap(x)) is not None:
        return own
    kind, index = x.__dlpack_device__()
    if kind in (_CPU, _PINNED):
        return _imported(np.from_dlpack(x), device, copy)
    if device == "cpu":
        return wrap(np.from_dlpack(x, device="cpu", copy=copy))
    if kind == _CUDA:
        return wrap(as_device(f"cuda:{index}").backend.xp.from_dlpack(x))
    raise BufferError(
        f"core::from_dlpack: no backend has memory of DLPack's device type {int(kind)}. "
        "Pass device='cpu' for a copy"
    )


def _exported(x: Tensor) -> Any:
    refuse_if_recorded(x, "DLPack", ExportError)
    return _array_of(exposed(x))


def _array_of(x: Tensor) -> Any:
    if x.device == "meta":
        raise BufferError("a meta tensor has no data for DLPack, only a shape and a dtype")
    return unwrap(x)


def _no_dlpack(x: Tensor) -> BufferError:
    return BufferError(
        f"the arrays of {x.device.backend.name} have no DLPack. Use .to_device('cpu') first"
    )


def to_dlpack(
    x: Tensor,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule of this tensor's memory. What can't be exported raises BufferError."""
    array = _exported(x)
    if not hasattr(array, "__dlpack__"):
        if dl_device != (_CPU, 0) or copy is False:
            raise _no_dlpack(x)
        array = on_host(x).copy()
    options = {"stream": stream, "max_version": max_version, "dl_device": dl_device, "copy": copy}
    # An older library lacks the newer keywords.
    return array.__dlpack__(**{name: value for name, value in options.items() if value is not None})


def dlpack_device(x: Tensor, /) -> Any:
    """DLPack's kind and number of this tensor's device."""
    array = _array_of(x)
    if not hasattr(array, "__dlpack_device__"):
        raise _no_dlpack(x)
    return array.__dlpack_device__()

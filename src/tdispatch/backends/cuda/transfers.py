"""Data that comes from the host or from another GPU, or is shared with another library."""

from typing import Any

import cupy
import numpy as np

from tdispatch._core.tensors.replayed_views import layout_of
from tdispatch._core.tensors.tensor import Tensor

Array = Any

_INTERFACE = "__cuda_array_interface__"


def from_host(values: np.ndarray[Any, Any]) -> Array:
    """CuPy would read pinned memory after it has returned, and fill a 0-d array, losing a -0."""
    if cupy.cuda.runtime.pointerGetMemoryType(values.ctypes.data):
        values = values.copy()
    return cupy.asarray(values) if values.ndim else cupy.asarray(values[None])[0]


def move(array: Array) -> Array:
    """Each device's current stream waits for the other's, and the host for neither."""
    moved = cupy.empty(array.shape, array.dtype)
    with array.device:
        source, stream = cupy.ascontiguousarray(array), cupy.cuda.get_current_stream()
        ready = stream.record()
    target_stream = cupy.cuda.get_current_stream()
    target_stream.wait_event(ready)
    moved.data.copy_from_device_async(source.data, source.nbytes, target_stream)
    copied = target_stream.record()
    with array.device:
        stream.wait_event(copied)  # before the source is written, or its memory reused
    return moved


def asarray(obj: Any, dtype: Any = None, copy: bool | None = None) -> Array:
    """A copy is in C order. Another library's array stays on its device."""
    order = "C" if copy else None
    if isinstance(obj, cupy.ndarray) or (interface := getattr(obj, _INTERFACE, None)) is None:
        return cupy.asarray(obj, dtype, order, copy=copy)
    runtime, pointer = cupy.cuda.runtime, interface["data"][0]
    index = runtime.pointerGetAttributes(pointer).device if pointer else runtime.getDevice()
    if index < 0:
        raise ValueError(
            f"the __cuda_array_interface__ of {type(obj).__name__} names no GPU's memory"
        )
    # CuPy has to read the interface again here: the stream that it names is the current device's.
    with cupy.cuda.Device(index):
        return cupy.asarray(obj, dtype, order, copy=copy)


def array_interface(x: Tensor) -> dict[str, Any]:
    if x.device.backend.array_type is not cupy.ndarray:
        raise AttributeError(f"a tensor on {x.device} has no __cuda_array_interface__")
    with x.array.device:  # it names the current stream, which must be that device's
        interface: dict[str, Any] = x.array.__cuda_array_interface__
    return interface | {"data": (interface["data"][0], layout_of(x)[1])}

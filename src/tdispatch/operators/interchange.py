"""DLPack both ways, and the way in by `__cuda_array_interface__`."""

from functools import partial
from typing import Any

import numpy as np

from tdispatch._core.base.keys import Device, as_device
from tdispatch._core.base.messages import describe
from tdispatch._core.protocols.capsules import IS_COPIED, READ_ONLY, bytes_of, flags_of, with_flags
from tdispatch._core.protocols.export import exposed, on_host, refuse_if_recorded
from tdispatch._core.tensors.batched import values_of
from tdispatch._core.tensors.replayed_views import array_beneath, layout_of, set_layout
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap
from tdispatch.errors import ExportError
from tdispatch.operators._declare import composite, core

__all__ = ["from_dlpack"]

# DLPack's numbers for the kinds of device.
_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13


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
        if copy is False and not can_share(x):
            raise BufferError(
                "core::from_dlpack: an unaligned or byte-swapped array can't be shared, "
                "and copy is False"
            )
        return wrap(x)
    if (own := wrap(x)) is not None:
        return own
    (kind, index), producer = x.__dlpack_device__(), _Producer(x, must_share=copy is False)
    if kind in (_CPU, _PINNED):
        return _imported(np.from_dlpack(producer), device, copy)
    if device == "cpu":
        if kind != _MANAGED and copy is False:
            raise _needs_a_copy("core::from_dlpack")
        return wrap(np.from_dlpack(producer, device="cpu"))
    if kind in (_CUDA, _MANAGED):
        array = as_device(f"cuda:{index}").backend.xp.from_dlpack(producer)
        return _as_tensor(array, read_only=bool(producer.flags & READ_ONLY))
    raise BufferError(
        f"core::from_dlpack: no backend has memory of DLPack's device type {int(kind)}. "
        "Pass device='cpu' for a copy"
    )


def can_share(values: np.ndarray[Any, Any]) -> bool:
    """Whether a tensor can lie on this memory. `wrap` copies any other ndarray."""
    return values.flags.aligned and values.dtype.isnative


class _Producer:
    """Another library's array. This passes `copy=False` on, and notes the capsule's flags."""

    def __init__(self, array: Any, must_share: bool) -> None:
        self._array, self._must_share, self.flags = array, must_share, 0
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, **options: Any) -> Any:
        # After a TypeError the consumer asks again as of an older library, which never copies.
        if self._must_share and "max_version" in options:
            options["copy"] = False
        capsule = self._array.__dlpack__(**options)
        self.flags = flags_of(capsule)
        if self._must_share and self.flags & IS_COPIED:
            raise BufferError("core::from_dlpack: the array gave a copy, and copy is False")
        return capsule


def from_array_interface(obj: Any) -> Tensor:
    """A tensor on the memory that `obj.__cuda_array_interface__` names."""
    array = as_device("cuda").backend.namespace.asarray(obj)
    return _as_tensor(array, read_only=bool(obj.__cuda_array_interface__["data"][1]))


def _as_tensor(array: Any, read_only: bool) -> Tensor:
    """A GPU's arrays have no such flag of their own."""
    x = wrap(array)
    strides, repeats = layout_of(x)
    set_layout(x, strides, read_only or repeats)
    return x


def _needs_a_copy(name: str) -> BufferError:
    return BufferError(
        f"{name}: the data can't go to another device without a copy, and copy is False"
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
    array, backend, flags = _exported(x), x.device.backend, 0
    if not hasattr(array, "__dlpack__"):
        if dl_device != (_CPU, 0) or copy is False:
            raise _no_dlpack(x)
        array, flags = on_host(x).copy(), IS_COPIED
    elif x.device != "cpu":
        own = array.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != tuple(own):
            is_shared = not copy and own[0] in (_PINNED, _MANAGED)
            if copy is False and not is_shared:
                raise _needs_a_copy("__dlpack__")
            flags = READ_ONLY * (is_shared and layout_of(x)[1])
        elif copy:  # which CuPy refuses
            array, flags, copy = backend.copy(array), IS_COPIED, None
        elif _is_private_copy(x, array):
            if copy is False:
                raise BufferError(
                    f"__dlpack__: {backend.name} has this view only as a copy, and copy is False"
                )
            array, flags = backend.copy(array), IS_COPIED | READ_ONLY
        elif layout_of(x)[1]:
            flags = READ_ONLY
    options = {"stream": stream, "max_version": max_version, "dl_device": dl_device, "copy": copy}
    # An older library lacks the newer keywords.
    given = {name: value for name, value in options.items() if value is not None}
    # The consumer's stream is made to wait for the current one, which must be of x's device.
    return with_flags(backend.on(x.device, partial(array.__dlpack__, **given)), flags)


def _is_private_copy(x: Tensor, array: Any) -> bool:
    """Whether x is a view, and a write to its array would reach no other tensor."""
    base = array_beneath(x)
    if base is None or not x.size or x.device.backend.write_mark is not None:
        return False
    own, whole = (bytes_of(x.device.backend.on(x.device, y.__dlpack__)) for y in (array, base))
    return own.start not in whole


def dlpack_device(x: Tensor, /) -> Any:
    """DLPack's kind and number of this tensor's device."""
    array = _array_of(x)
    if not hasattr(array, "__dlpack_device__"):
        raise _no_dlpack(x)
    return array.__dlpack_device__()

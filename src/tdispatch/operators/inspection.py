"""What the standard lets a library ask about this one."""

from typing import Any

import numpy as np

from tdispatch._core.base.dtypes import NAMES
from tdispatch._core.base.keys import Device
from tdispatch.backends import discovery
from tdispatch.backends.registration import by_type
from tdispatch.operators.data_types import isdtype

__all__ = ["__array_namespace_info__"]

_DEFAULTS = {
    "real floating": "float64",
    "complex floating": "complex128",
    "integral": "int64",
    "indexing": "int64",
}


class Info:
    """The devices, dtypes and abilities of `tdispatch` as an Array API namespace."""

    def capabilities(self) -> dict[str, bool | int]:
        """What the default device can do. `meta` and lazy devices have no shapes from values."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        """The CPU."""
        return discovery.find_device("cpu")

    def devices(self) -> tuple[Device, ...]:
        """Those of the backends that are loaded. `tdispatch.backends.available()` loads all."""
        return tuple(
            backend.device(index)
            for backend in list(by_type.values())
            for index in range(backend.device_count() if backend.device_count else 1)
        )

    def default_dtypes(self, *, device: Device | str | None = None) -> dict[str, np.dtype[Any]]:
        """The dtype of each kind that a function uses when none is given, on every device."""
        _find(device)
        return {kind: np.dtype(name) for kind, name in _DEFAULTS.items()}

    def dtypes(
        self, *, device: Device | str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, np.dtype[Any]]:
        """The standard's dtypes of this kind that a device can hold. float16 is not among them."""
        found = _find(device)
        dtypes = {name: np.dtype(name) for name in NAMES if name != "float16"}
        return {
            name: dtype
            for name, dtype in dtypes.items()
            if (kind is None or isdtype(dtype, kind)) and _holds(found, dtype)
        }


def _find(device: Device | str | None) -> Device:
    if isinstance(device, Device):
        return device
    return discovery.find_device("cpu" if device is None else device)


def _holds(device: Device, dtype: np.dtype[Any]) -> bool:
    try:
        device.backend.own_dtype(dtype)
    except (TypeError, ValueError):
        return False
    return True


def __array_namespace_info__() -> Info:
    """An object that lists this namespace's devices, dtypes and capabilities."""
    return Info()

"""`x.metadata`: what a backend adds to its values. It is a constant, with no gradient to lose."""

import io
import pickle
from types import FunctionType
from typing import Any

from tdispatch._core.base.observers import as_one_step, current_observer, unobserved
from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.batched import values_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap


def metadata(x: Tensor) -> Any:
    """What its backend adds to the values, such as a unit or a scale. None if it adds nothing."""
    if x.device.backend.metadata is None:
        return None
    x = values_of(x)
    if current_observer() is not None:
        as_one_step(_fingerprint, x)
    return unobserved(_read, x)


def _read(x: Tensor) -> Any:
    return x.device.backend.metadata(unwrap(x))


class _ByState(pickle.Pickler):
    def persistent_id(self, value: object) -> int | None:
        return id(value) if isinstance(value, type | FunctionType) else None


def _fingerprint(x: Tensor) -> object:
    """What `jit` guards: its state, since a kernel may make the object anew in each call."""
    value, file = _read(x), io.BytesIO()
    try:
        _ByState(file).dump(value)
    except Exception:  # each class has its own way to refuse, and then counts by its identity
        return value
    return file.getvalue()


set_attribute("metadata", property(metadata))

"""Adding a backend, and taking it away."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from tdispatch.backends.backend import Backend
from tdispatch.backends.table_entries import TableEntries
from tdispatch.errors import RegistrationError
from tdispatch.library import registry
from tdispatch.library.journals import Journal
from tdispatch.library.kernels import registration_of
from tdispatch.library.keys import check_new_name
from tdispatch.library.sources import caller
from tdispatch.schema.annotations import ARRAY_TYPES

_FUNCTIONS = (
    "from_host", "to_host", "move", "set_at", "shares_memory", "can_peek", "check_dtype",
    "device_count", "current_device", "device_index", "guard", "write_mark", "metadata",
    "normalize", "restrict", "synchronize",
)  # fmt: skip

by_type: dict[str, Backend] = {}
by_array_class: dict[type, Backend | None] = {}  # a cache, which `discovery` fills
# Ours that a program's own backend of the same key or device type displaces, and what closes each.
giving_way: dict[Backend, Callable[[], None]] = {}


def register_backend(name: str, *, array_type: type, **fields: Any) -> registry.Handle:
    """Make an array library a backend, with the key `name` and the device type `name.lower()`.

    With `xp=`, its Array API namespace, it has all the built-ins. Without, it is bare: it has the
    kernels that you register, and data moves by `from_host=` and `to_host=` if they are given.
    `fallback="cpu"` runs what has no kernel on the host. `backends.Backend` lists the other
    fields. Returns a handle with `close()`.
    """
    if not isinstance(array_type, type):
        raise TypeError(f"array_type must be a class, got {type(array_type).__name__}")
    if issubclass(int, array_type) or issubclass(array_type, int | float | complex | list | tuple):
        raise RegistrationError(f"{array_type.__name__} can't be a backend's array type")
    if not isinstance(name, str):
        raise TypeError(f"a backend is named by a str, got {type(name).__name__}")
    for field in _FUNCTIONS:
        if fields.get(field) is not None and not callable(fields[field]):
            raise TypeError(f"{field} must be callable, got {type(fields[field]).__name__}")
    device_type = fields.get("device_type")
    if device_type is not None and not re.fullmatch("[a-z_][a-z0-9_]*", str(device_type)):
        raise RegistrationError(
            f"a device type is small ASCII letters, digits and _, got {device_type!r}"
        )
    backend = Backend(name, array_type, **fields)
    if backend.xp is not None and not hasattr(backend.xp, "asarray"):
        raise TypeError(f"xp must be an Array API namespace, but {backend.xp!r} has no asarray")
    if backend.xp is not None and fields.get("aliases") and not fields.get("shares_memory"):
        raise RegistrationError(
            f"{name}: aliases=True needs shares_memory=, to tell a reshape that is a copy"
        )
    if backend.fallback not in (None, "cpu"):
        raise ValueError(f"fallback is None or 'cpu', got {backend.fallback!r}")
    moves = backend.xp is not None or all(map(fields.get, ("from_host", "to_host")))
    if backend.fallback and not moves:
        raise RegistrationError(f"{name}: fallback='cpu' needs from_host= and to_host=, or xp=")
    return add_backend(backend)


def add_backend(backend: Backend) -> registry.Handle:
    return registry.Handle(partial(_add, backend))


def _add(backend: Backend, journal: Journal) -> None:
    entries = TableEntries(backend)

    def remove() -> None:
        backend.closed = True
        giving_way.pop(backend, None)
        if registry.backends.get(backend.name) is entries:
            if backend.array_type in ARRAY_TYPES:
                ARRAY_TYPES.remove(backend.array_type)
            by_type.pop(backend.type, None)
            del registry.backends[backend.name]
        by_array_class.clear()
        registry.changed()

    for other, close in list(giving_way.items()):
        if other.type == backend.type or other.name.lower() == backend.name.lower():
            close()
    check_new_name(backend.name, "backend")
    for other in by_type.values():
        if other.type == backend.type:
            raise RegistrationError(f"{other.type!r} is already the device type of {other.name}")
        if other.array_type is backend.array_type:
            raise RegistrationError(
                f"{other.array_type} is already the array type of {other.name}. "
                "A subclass of it can be another backend's"
            )
    if backend.fallback:
        from tdispatch.backends.fallbacks.host import HostFallback

        options = {"with_keyset": True, "with_op": True, "keep_scalars": True, "arrays": False}
        kernel = registration_of(HostFallback(backend), caller(), **options)
        registry.add_fallback(backend.name, kernel, journal)
    journal.note(remove)
    registry.backends[backend.name], by_type[backend.type] = entries, backend
    if backend.array_type is not None:
        ARRAY_TYPES.append(backend.array_type)
    by_array_class.clear()
    registry.changed()

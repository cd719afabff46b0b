"""All that has been registered. Each change is made under one lock, and returns its own undo.

Tables are caches of this. A change drops the rows that it may touch, and the next call computes
them again under the same lock, so no call sees half of a change.
"""

from __future__ import annotations

import os
from _thread import RLock
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from tdispatch._core.cycles import expect_cycles
from tdispatch._core.profiling import untimed
from tdispatch.errors import RegistrationError

if TYPE_CHECKING:
    from tdispatch._core.dispatch import Kernel
    from tdispatch._core.keys import Device
    from tdispatch.library.operators import Operator
    from tdispatch.library.sources import Source


class Registration(NamedTuple):
    """A kernel as it was registered. Its operator may not be defined yet."""

    name: str
    source: Source
    build: Callable[[Operator], Kernel] | None  # None for a fallthrough
    takes_arrays: bool = False
    fn: Any = None
    checks_schema: bool = False  # `build` may refuse, so it is tried when this is registered
    built_in: bool = False  # `add_kernel` sets it: a built-in's own kernel, and no user's

    def __str__(self) -> str:
        return f"{self.name} ({self.source})"


class Backend(Protocol):
    """What a table needs of a backend."""

    name: str
    closed: bool

    def guarded(self, kernel: Kernel, device: Device) -> Kernel:
        """`kernel`, run with this device as the library's current one."""

    def adapt(self, op: Operator, portable: Registration) -> Registration | None:
        """This backend's kernel from one that is written for any Array API library."""


class Handle:
    """A registration that `close()` undoes. As a context manager it closes on the way out."""

    def __init__(self, undo: Callable[[], None]) -> None:
        self._undo: Callable[[], None] | None = undo

    def close(self) -> None:
        """Undo the registration. Closing again does nothing."""
        with lock:
            undo, self._undo = self._undo, None
            if undo is not None:
                undo()
                expect_cycles()  # a formula may now be held only by the graphs that it refers to

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


lock = RLock()
if hasattr(os, "register_at_fork"):  # or a child could inherit half a change, and a held lock
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )

version = 0  # counts the changes
operators: dict[str, Operator] = {}  # by name with overload
kernels: dict[str, dict[str, tuple[Registration, ...]]] = {}  # by operator and key; newest last
fallbacks: dict[str, Registration] = {}
backends: dict[str, Backend] = {}
# What registers each built-in when it is first needed, by name without overload. A name
# such as "core::fft_*" stands for a whole family, whose module has yet to be imported.
deferred: dict[str, Callable[[], None]] = {}
loading: tuple[Callable[[], None], ...] = ()  # those that the lock's holder is in the middle of


def load(name: str) -> None:
    """Carry out the deferred registration of this operator, if there is one."""
    global loading
    with lock:
        name = name.partition(".")[0]
        for key in (f"{name.partition('_')[0]}_*", name):
            register = deferred.pop(key, None)
            if register is not None:
                outer = loading
                try:
                    loading = (*outer, register)
                    untimed(register)
                except BaseException:
                    deferred[key] = register
                    raise
                finally:
                    loading = outer


def load_families() -> None:
    """Have every built-in's name in `ops`."""
    with lock:
        for name in [name for name in deferred if name.endswith("*")]:
            load(name)


def all_operators() -> list[Operator]:
    """Every overload that is defined, by name."""
    with lock:
        load_families()
        for name in list(deferred):
            load(name)
        return [operators[name] for name in sorted(operators)]


def changed(name: str | None = None) -> None:
    """Drop one operator's rows, or every operator's."""
    global version
    version += 1
    if name is None:
        for op in list(operators.values()):
            op._drop_rows()
    elif name in operators:
        operators[name]._drop_rows()


def add_kernel(name: str, key: str, registration: Registration) -> Handle:
    def remove() -> None:
        stacks = kernels[name]
        stacks[key] = tuple(other for other in stacks[key] if other is not registration)
        if not stacks[key]:
            del stacks[key]
        if not stacks:
            del kernels[name]
        changed(name)

    with lock:
        load(name)
        # A copy of its own, to be found by: one may be registered twice.
        registration = registration._replace(built_in=bool(loading))
        stacks = kernels.setdefault(name, {})
        stacks[key] = (*stacks.get(key, ()), registration)
        changed(name)
    return Handle(remove)


def add_fallback(key: str, registration: Registration) -> Handle:
    def remove() -> None:
        del fallbacks[key]
        changed()

    with lock:
        if key in fallbacks:
            raise RegistrationError(
                f"{key} already has a fallback, {fallbacks[key]}. Close that one first"
            )
        fallbacks[key] = registration
        changed()
    return Handle(remove)

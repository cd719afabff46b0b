"""Which kernel fills a table's entry, and why. Calls, tables and explanations all ask here."""

from typing import Any, NamedTuple

from tdispatch._core.base.keys import VMAP
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch.library import registry
from tdispatch.library.keys import AUTOGRAD, EXPLICIT, IMPLICIT, MODE, NON_FUNCTIONAL, PORTABLE
from tdispatch.library.registry import Registration
from tdispatch.library.sources import PACKAGE, Source

COMPOSITES = (IMPLICIT, EXPLICIT, NON_FUNCTIONAL)


class KernelInfo(NamedTuple):
    """What users see of a kernel.

    A compiled kernel trusts its schema and its backend with raw memory, so none is handed out.
    """

    name: str
    source: Source
    takes_arrays: bool = False
    fn: Any = None  # the function or ufunc that was registered, or else None

    def __str__(self) -> str:
        return f"{self.name} ({self.source})"


class ShownEntry(NamedTuple):
    """An `Entry` as tables and explanations give it."""

    key: str
    origin: str
    kernel: KernelInfo | None = None
    shadows: tuple[KernelInfo, ...] = ()


class Entry(NamedTuple):
    key: str
    origin: str  # "kernel", "fallback", "fallthrough", "missing", or the alias key that filled it
    kernel: Registration | None = None
    shadows: tuple[Registration, ...] = ()  # the older kernels at the same key, newest first

    def shown(self) -> ShownEntry:
        kernel = None if self.kernel is None else _info(self.kernel)
        return ShownEntry(self.key, self.origin, kernel, tuple(map(_info, self.shadows)))


def _info(kernel: Registration) -> KernelInfo:
    fn = getattr(kernel.fn, "ufunc", None) if isinstance(kernel.fn, Kernel) else kernel.fn
    return KernelInfo(kernel.name, kernel.source, kernel.takes_arrays, fn)


class Resolver:
    """One operator's registrations, as they stood when this was made."""

    def __init__(self, op: Operator) -> None:
        with locked():
            self.op = op
            self.stacks = dict(registry.kernels.get(op.name, {}))
            self.fallbacks = dict(registry.fallbacks)
            self.backends = dict(registry.backends)

    def at_backend(self, backend: str) -> Entry:
        if stack := self._own(backend):
            return _newest(backend, "kernel", stack)
        for alias in (NON_FUNCTIONAL, EXPLICIT, IMPLICIT):
            stack = self.stacks.get(alias, ())
            if stack and not (backend == "Meta" and stack[-1].takes_arrays):  # there are none
                return _newest(backend, alias, stack)
        return self._fallback(backend, backend) or Entry(backend, "missing")

    def at_layer(self, layer: str, backend: str) -> Entry:
        """A layer's entry for calls on this backend."""
        key = layer + backend if layer == AUTOGRAD else layer
        if key in self.stacks:
            return _newest(key, "kernel", self.stacks[key])
        if layer in (AUTOGRAD, MODE) and self._decomposes(backend):
            return _newest(key, IMPLICIT, self.stacks[IMPLICIT])
        if layer in self.stacks:
            return _newest(key, layer, self.stacks[layer])
        return self._fallback(key, key) or self._fallback(key, layer) or Entry(key, "fallthrough")

    def registered_rule(self) -> Entry | None:
        """The entry at vmap's key, if a user has given it. `batching` knows the others."""
        return _newest(VMAP, "kernel", self.stacks[VMAP]) if VMAP in self.stacks else None

    def is_ours(self, entry: Entry) -> bool:
        """Whether a backend's kernel is known to do nothing but compute its results."""
        if entry.kernel is None:
            return False
        if entry.origin == "kernel" and entry.key not in self.stacks:  # an adapter made it
            return self.stacks[PORTABLE][-1].built_in
        if entry.origin == "fallback":
            on_cpu = self.at_backend("CPU").kernel
            return entry.kernel.source.file.startswith(PACKAGE) and bool(on_cpu and on_cpu.built_in)
        return entry.kernel.built_in

    def only_calls_operators(self, entry: Entry) -> bool:
        """Whether one of ours is a composite that touches no memory itself."""
        assert entry.kernel is not None
        if entry.origin not in COMPOSITES or (entry.key == "CPU" and is_noted(entry.kernel)):
            return False
        return not (entry.kernel.takes_arrays or self.op.name == "core::transfer")

    def keys_with_kernels(self) -> list[str]:
        keys = dict.fromkeys([*self.stacks, *filter(self._own, self.backends)])
        return [key for key in keys if key not in (PORTABLE, VMAP)]

    def _own(self, backend: str) -> tuple[Registration, ...]:
        """The kernels for this very backend: any that its adapter makes, then those registered."""
        stack = self.stacks.get(backend, ())
        if PORTABLE in self.stacks and backend in self.backends:
            adapted = self.backends[backend].adapt(self.op, self.stacks[PORTABLE][-1])
            return stack if adapted is None else (adapted, *stack)
        return stack

    def _decomposes(self, backend: str) -> bool:
        """Whether the implicit composite runs ahead of Autograd, which then records its parts.

        One that takes arrays has no parts to record, so its gradient is the fallback's error.
        """
        return (
            IMPLICIT in self.stacks
            and not self.stacks[IMPLICIT][-1].takes_arrays
            and EXPLICIT not in self.stacks
            and not self._own(backend)
        )

    def _fallback(self, key: str, registered_at: str) -> Entry | None:
        fallback = self.fallbacks.get(registered_at)
        return None if fallback is None else _newest(key, "fallback", (fallback,))


def is_noted(kernel: Registration) -> bool:
    return isinstance(kernel.fn, Kernel) and kernel.fn.is_noted


def _newest(key: str, origin: str, stack: tuple[Registration, ...]) -> Entry:
    kernel, *shadows = reversed(stack)
    return Entry(key, "fallthrough" if kernel.build is None else origin, kernel, tuple(shadows))

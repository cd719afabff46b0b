"""Which kernel fills a table's entry, and why. Calls, tables and explanations all ask here."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from tdispatch._core.base.keys import VMAP
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Kernel, Operator, Treatment
from tdispatch.library import registry
from tdispatch.library.keys import AUTOGRAD, EXPLICIT, IMPLICIT, MODE, NON_FUNCTIONAL, PORTABLE
from tdispatch.library.registry import Registration
from tdispatch.library.sources import PACKAGE

COMPOSITES = (IMPLICIT, EXPLICIT, NON_FUNCTIONAL)


class Entry(NamedTuple):
    key: str
    origin: str  # "kernel", "fallback", "fallthrough", "missing", or the alias key that filled it
    kernel: Registration | None = None
    shadows: tuple[Registration, ...] = ()  # the older kernels at the same key, newest first

    @property
    def kernels(self) -> tuple[Registration, ...]:
        return () if self.kernel is None else (self.kernel, *self.shadows)


class Resolver:
    """One operator's registrations, as they stood when this was made.

    A call that a kernel passes on is resolved as if that kernel were not there. `whole` is the
    resolver that still has them all.
    """

    def __init__(self, op: Operator) -> None:
        with locked():
            self.op, self.whole = op, self
            self.stacks = dict(registry.kernels.get(op.name, {}))
            self.fallbacks = dict(registry.fallbacks)
            self.backends = dict(registry.backends)
        self._adapted: dict[str, Registration | None] = {}

    @property
    def goes_by_dtype(self) -> bool:
        return any(kernel.dtypes for stack in self.stacks.values() for kernel in stack)

    def for_dtype(self, dtype: np.dtype[Any] | None) -> Self:
        """For the calls whose first tensor has this dtype, or with None those that have none."""
        resolver = self._keeping(lambda kernel: kernel.takes(dtype))
        resolver._adapted = {}  # what an adapter starts from may be gone
        return resolver

    def without(self, kernels: Iterable[Registration]) -> Self:
        gone = set(map(id, kernels))
        return self._keeping(lambda kernel: id(kernel) not in gone)

    def with_keys_of(self, other: "Resolver", keys: tuple[str, ...]) -> Self:
        """With the other's kernels and fallbacks at these keys."""
        mixed = self.without(())
        mixed.stacks = _replaced(self.stacks, other.stacks, keys)
        mixed.fallbacks = _replaced(self.fallbacks, other.fallbacks, keys)
        return mixed

    def _keeping(self, is_kept: Callable[[Registration], bool]) -> Self:
        other = copy(self)
        stacks = {key: tuple(filter(is_kept, stack)) for key, stack in self.stacks.items()}
        other.stacks = {key: stack for key, stack in stacks.items() if stack}
        other.fallbacks = {key: one for key, one in self.fallbacks.items() if is_kept(one)}
        other._adapted = {
            key: one if one and is_kept(one) else None for key, one in self._adapted.items()
        }
        return other

    def chain(self, resolve: Callable[[Self], Entry]) -> list[Entry]:
        """The entry that `resolve` finds, and each that a call goes to if all before pass it on."""
        entries = [resolve(self)]
        while (kernels := entries[-1].kernels) and all(k.may_decline or k.dtypes for k in kernels):
            self = self.without(kernels)
            entries.append(resolve(self))
        return entries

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

    def seen_through(self, backend: str) -> list[Registration]:
        """All that may run at Autograd's key or vmap's, whatever the dtype."""
        keys = (AUTOGRAD + backend, AUTOGRAD, IMPLICIT, VMAP)
        fallbacks = [self.fallbacks[key] for key in keys if key in self.fallbacks]
        return [kernel for key in keys for kernel in self.stacks.get(key, ())] + fallbacks

    def treatment(self, entry: Entry) -> Treatment:
        """What is known of the kernel at a backend's key."""
        if entry.kernel is None or not self._is_ours(entry, entry.kernel):
            return Treatment.USERS
        if entry.key == "CPU" and isinstance(entry.kernel.fn, Kernel) and entry.kernel.fn.is_noted:
            return Treatment.LOWERED
        touches_memory = entry.kernel.takes_arrays or self.op.name == "core::transfer"
        is_through = entry.origin in COMPOSITES and not touches_memory
        return Treatment.THROUGH if is_through else Treatment.WHOLE

    def _is_ours(self, entry: Entry, kernel: Registration) -> bool:
        if kernel is self._adapted.get(entry.key):
            return self.stacks[PORTABLE][-1].built_in
        if entry.origin == "fallback":
            on_cpu = self.whole.at_backend("CPU").kernel
            return kernel.source.file.startswith(PACKAGE) and bool(on_cpu and on_cpu.built_in)
        return kernel.built_in

    def keys_with_kernels(self) -> list[str]:
        keys = dict.fromkeys([*self.stacks, *filter(self._own, self.backends)])
        return [key for key in keys if key not in (PORTABLE, VMAP)]

    def _own(self, backend: str) -> tuple[Registration, ...]:
        """The kernels for this very backend: any that its adapter makes, then those registered."""
        stack = self.stacks.get(backend, ())
        if PORTABLE not in self.stacks or backend not in self.backends:
            return stack
        if backend not in self._adapted:
            self._adapted[backend] = self.backends[backend].adapt(
                self.op, self.stacks[PORTABLE][-1]
            )
        adapted = self._adapted[backend]
        return stack if adapted is None else (adapted, *stack)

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


def _replaced(
    ours: dict[str, Any], theirs: dict[str, Any], keys: tuple[str, ...]
) -> dict[str, Any]:
    kept = {key: value for key, value in ours.items() if key not in keys}
    return kept | {key: theirs[key] for key in keys if key in theirs}


def _newest(key: str, origin: str, stack: tuple[Registration, ...]) -> Entry:
    kernel, *shadows = reversed(stack)
    return Entry(key, "fallthrough" if kernel.build is None else origin, kernel, tuple(shadows))

"""A table's entries as users see them.

A compiled kernel trusts its schema and its backend with raw memory, so none is handed out. Both
classes are tuples of four, which programs unpack: what more they have are attributes alone.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tdispatch._core.calls.dispatch import Kernel
from tdispatch.library.entries import Entry, Resolver
from tdispatch.library.registry import Registration
from tdispatch.library.sources import Source


class _KernelFields(NamedTuple):
    name: str
    source: Source
    takes_arrays: bool = False
    fn: Any = None  # the function or ufunc that was registered, or else None


class KernelInfo(_KernelFields):
    """What users see of a kernel. `dtypes` are those that it takes, or None for all."""

    dtypes: tuple[np.dtype[Any], ...] | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.source})"


class _EntryFields(NamedTuple):
    key: str
    origin: str
    kernel: KernelInfo | None = None
    shadows: tuple[KernelInfo, ...] = ()


class ShownEntry(_EntryFields):
    """`then` has the entries that a call goes on to, if this one's kernels all pass it on.

    In an explanation, `passed_over` has the kernels that do not take the call's dtype.
    """

    then: tuple["ShownEntry", ...] = ()
    passed_over: tuple[KernelInfo, ...] = ()


def shown(entry: Entry) -> ShownEntry:
    kernel, *shadows = map(_info, entry.kernels) if entry.kernels else [None]
    return ShownEntry(entry.key, entry.origin, kernel, tuple(filter(None, shadows)))


def shown_chain(resolver: Resolver, resolve: Callable[[Resolver], Entry]) -> ShownEntry:
    """An entry with all that it may hand a call to, whatever the dtype."""
    first, *rest = resolver.chain(resolve)
    rest = [entry for entry in rest if entry.kernel is not None]
    # Without a backend's kernel for their dtype, a composite takes calls at the layers too.
    others = resolve(resolver.for_dtype(None))
    if others.kernel and all(others.kernel is not k for e in (first, *rest) for k in e.kernels):
        rest.append(others._replace(origin=f"{others.origin}, for other dtypes"))
    entry = shown(first)
    entry.then = tuple(map(shown, rest))
    return entry


def shown_for_dtype(
    resolver: Resolver, resolve: Callable[[Resolver], Entry], dtype: np.dtype[Any] | None
) -> ShownEntry:
    """The entry for a call whose first tensor has this dtype."""
    entry, passed_over = shown_chain(resolver.for_dtype(dtype), resolve), []
    for kernel in (kernel for link in resolver.chain(resolve) for kernel in link.kernels):
        if kernel.takes(dtype):
            break
        passed_over.append(_info(kernel))
    entry.passed_over = tuple(passed_over)
    return entry


def _info(kernel: Registration) -> KernelInfo:
    fn = getattr(kernel.fn, "ufunc", None) if isinstance(kernel.fn, Kernel) else kernel.fn
    info = KernelInfo(kernel.name, kernel.source, kernel.takes_arrays, fn)
    info.dtypes = kernel.dtypes
    return info

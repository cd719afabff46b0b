"""An operator's table, for people to read."""

from collections.abc import Iterator, Mapping
from typing import Any

from tdispatch._core.base.keys import VMAP, all_layers
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Operator
from tdispatch.errors import RegistrationError, did_you_mean
from tdispatch.library.entries import Resolver
from tdispatch.library.keys import AUTOGRAD, PROFILER, backend_key, canonical_key, is_backend_key
from tdispatch.library.shown_entries import KernelInfo, ShownEntry, shown, shown_chain
from tdispatch.library.text import Grid


class Table(Mapping[str, ShownEntry]):
    """What runs at each key, from high to low, as it stood when `table()` was called.

    Each entry has `origin`, `kernel` (with `name`, `source` and `dtypes`), `shadows`, and `then`:
    the entries that get a call which all of those pass on. That of "td.vmap" is listed only where a
    user has registered a rule.
    """

    def __init__(self, op: Operator) -> None:
        self.schema = op.schema
        self._resolver = resolver = Resolver(op)
        named = (key.removeprefix(AUTOGRAD) for key in resolver.stacks if key != AUTOGRAD)
        # A kernel may still be there for a layer or a backend that was closed.
        backends = dict.fromkeys([*resolver.backends, *filter(backend_key, named)])
        entries = [
            self._at_layer(layer, backend)
            for layer in all_layers()
            if layer != PROFILER
            for backend in (backends if layer == AUTOGRAD else ["CPU"])
        ]
        entries += map(self._at_backend, backends)
        entries[:0] = map(shown, filter(None, [resolver.registered_rule()]))
        self._entries = {entry.key: entry for entry in entries}

    def _at_layer(self, layer: str, backend: str) -> ShownEntry:
        return shown_chain(self._resolver, lambda resolver: resolver.at_layer(layer, backend))

    def _at_backend(self, backend: str) -> ShownEntry:
        return shown_chain(self._resolver, lambda resolver: resolver.at_backend(backend))

    def __getitem__(self, key: str) -> ShownEntry:
        if key in self._entries:
            return self._entries[key]
        if key == VMAP:
            with locked():  # so that no child is forked with half a module
                from tdispatch.library.batching import entry_at_vmap
            return shown(entry_at_vmap(self._resolver, "CPU"))
        try:
            name = canonical_key(key)
        except (RegistrationError, TypeError):
            pass
        else:
            if name.startswith(AUTOGRAD):
                backend = name.removeprefix(AUTOGRAD) or "CPU"
                return self._at_layer(AUTOGRAD, backend)
            if is_backend_key(name):
                return self._at_backend(name)
        raise KeyError(f"a table has no entry for {key!r}.{did_you_mean(str(key), self._entries)}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def _grid(self) -> Grid:
        return entry_grid(str(self.schema), list(self._entries.values()))

    def __repr__(self) -> str:
        return str(self._grid())

    def _repr_html_(self) -> str:
        return self._grid()._repr_html_()

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(repr(self))


def entry_grid(title: str, entries: list[ShownEntry]) -> Grid:
    rows = []
    for entry in entries:
        lines: list[tuple[str, KernelInfo | None]]
        lines = [("passes over", kernel) for kernel in entry.passed_over]
        for link in (entry, *entry.then):
            origin = link.origin if link is entry else f"  then {link.origin}"
            lines += [(origin, link.kernel), *(("  shadows", older) for older in link.shadows)]
        for number, (origin, kernel) in enumerate(lines):
            rows.append(("" if number else entry.key, origin, *_cells(kernel)))
    return Grid(title, ("key", "origin", "kernel", "where"), rows)


def _cells(kernel: KernelInfo | None) -> tuple[str, str]:
    if kernel is None:
        return "", ""
    only = f", for {', '.join(map(str, kernel.dtypes))}" if kernel.dtypes else ""
    return kernel.name + only, str(kernel.source)

"""`explain`: which kernels a call would run, and why."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tdispatch._core.base.context import is_grad_enabled
from tdispatch._core.base.keys import VMAP, KeySet, all_layers
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.kernels.declining import first_dtype
from tdispatch._core.layers.modes import active_modes, included_and_excluded
from tdispatch._core.tensors.batched import level_of
from tdispatch.library.entries import Entry, Resolver
from tdispatch.library.keys import AUTOGRAD, IMPLICIT, MODE, PROFILER
from tdispatch.library.operators import Operator
from tdispatch.library.shown_entries import ShownEntry, shown_for_dtype
from tdispatch.library.sources import source_of
from tdispatch.library.text import Grid
from tdispatch.tools.overloads import select_overload


class Explanation:
    """What `explain` found: print it, or show it in a notebook.

    `op` is the overload. `keys` says where each key of the call came from, and `dropped` why a key
    is not among them. `steps` are the table's entries, in the order in which they would run.
    """

    def __init__(self, op: Operator, values: tuple[Any, ...], keyset: KeySet) -> None:
        self.op = op
        self._tensors = {
            argument.name: tensors_in(value)
            for argument, value in zip(op.schema.arguments, values, strict=True)
            if argument.type.base == "Tensor"
        }
        *above, backend = (key for key in keyset if key != PROFILER)
        layers = [AUTOGRAD if key == AUTOGRAD + backend else key for key in above]
        self.keys = {key: self._why(layer) for key, layer in zip(above, layers, strict=True)}
        self.keys[backend] = self._why_backend(backend, values)
        self.dropped = self._dropped(keyset)
        self._dtype = first_dtype(op, values)
        self.steps = self._steps(layers, backend)

    def _requiring_grad(self) -> str:
        names = [name for name, xs in self._tensors.items() if any(x.requires_grad for x in xs)]
        return _saying(names, "requires grad", "require grad") if names else ""

    def _why(self, layer: str) -> str:
        if layer == VMAP:
            mapped = [name for name, xs in self._tensors.items() if any(map(level_of, xs))]
            return f"{_saying(mapped, 'is', 'are')} batched"
        if layer == AUTOGRAD and self._requiring_grad():
            return self._requiring_grad()
        if layer == MODE and active_modes():
            names = (type(mode).__name__ for mode in reversed(active_modes()))
            return f"the context is in {', within '.join(names)}"
        return "the context includes it"

    def _why_backend(self, backend: str, values: tuple[Any, ...]) -> str:
        devices = {
            name: x.device
            for name, tensors in self._tensors.items()
            for x in tensors
            if x.device.backend.name == backend
        }
        if devices:
            device = next(iter(devices.values()))
            is_mixed = any(x.device == "cpu" for xs in self._tensors.values() for x in xs)
            mixed = ", which mixes with the CPU" * (is_mixed and device.backend.mixes_with_cpu)
            return f"{_saying(list(devices), 'is', 'are')} on {device}{mixed}"
        for argument, value in zip(self.op.schema.arguments, values, strict=True):
            if argument.type.base == "Device" and value is not None:
                return f"{argument.name} is {value}"
        return "the default, as no argument has a device"

    def _dropped(self, keyset: KeySet) -> dict[str, str]:
        if VMAP in keyset:  # what the layers see are the calls on the values
            return {}
        included, excluded = included_and_excluded()
        asking = {AUTOGRAD: self._requiring_grad(), MODE: active_modes()}
        dropped = {}
        for layer, bit in all_layers().items():
            if (bit & included or asking.get(layer)) and layer not in keyset and layer != PROFILER:
                off = layer == AUTOGRAD and not is_grad_enabled() and not bit & excluded
                reason = "grad mode is off" if off else "the context excludes it"
                dropped[layer] = f"{self._why(layer)}, but {reason}"
        return dropped

    def _steps(self, layers: list[str], backend: str) -> list[ShownEntry]:
        resolver, steps = Resolver(self.op), []

        def step(resolve: Callable[..., Entry], **where: str) -> ShownEntry:
            return shown_for_dtype(
                resolver, partial(resolve, backend=backend, **where), self._dtype
            )

        if VMAP in layers:
            with locked():  # so that no child is forked with half a module
                from tdispatch.library.batching import entry_at_vmap

            return [step(entry_at_vmap)]
        for layer in layers:
            entry = step(Resolver.at_layer, layer=layer)
            is_modes = layer == MODE and entry.origin == "fallback" and active_modes()
            steps += _each_mode(entry) if is_modes else [entry]
            if entry.origin == IMPLICIT:
                return steps
        return [*steps, step(Resolver.at_backend)]

    def _grids(self) -> list[Grid]:
        with locked():  # so that no child is forked with half a module
            from tdispatch.library.tables import entry_grid

        keys = [*self.keys.items(), *((f"(not {key})", why) for key, why in self.dropped.items())]
        return [Grid(str(self.op.schema), ("key", "because"), keys), entry_grid("", self.steps)]

    def _ending(self) -> str:
        if self.steps[-1].key == VMAP and self.steps[-1].origin != IMPLICIT:
            return "The calls that this makes on the examples' values are dispatched by themselves."
        return {
            IMPLICIT: "It is a composite: each operator that it calls is dispatched by itself.",
            "missing": "The call would raise MissingKernelError.",
        }.get(self.steps[-1].origin, "")

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [*map(repr, self._grids()), self._ending()]))

    def _repr_html_(self) -> str:
        ending = f"<p>{self._ending()}</p>" if self._ending() else ""
        return "".join(grid._repr_html_() for grid in self._grids()) + ending


def _saying(names: list[str], singular: str, plural: str) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last} {plural}" if others else f"{last} {singular}"


def _each_mode(entry: ShownEntry) -> list[ShownEntry]:
    """The one entry at the Mode key, as a step for each mode."""
    assert entry.kernel is not None
    steps = []
    for mode in reversed(active_modes()):
        source = source_of(getattr(mode, "__dispatch__", None)) or entry.kernel.source
        kernel = entry.kernel._replace(name=f"{type(mode).__name__}.__dispatch__", source=source)
        steps.append(entry._replace(kernel=kernel))
    return steps


def explain(op: Any, /, *args: Any, **kwargs: Any) -> Explanation:
    """The keys of the call `op(*args, **kwargs)`, where each came from, and its kernels in order.

    No kernel runs.
    """
    return Explanation(*select_overload(op, args, kwargs))

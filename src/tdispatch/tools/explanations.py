"""`explain`: which kernels a call would run, and why."""

from typing import Any

from tdispatch._core.callbacks import tensors_in
from tdispatch._core.context import is_grad_enabled
from tdispatch._core.keys import KeySet, all_layers
from tdispatch._core.modes import active_modes, included_and_excluded
from tdispatch._core.tensor import Tensor
from tdispatch.library import registry
from tdispatch.library.entries import Entry, Resolver
from tdispatch.library.keys import AUTOGRAD, IMPLICIT, MODE
from tdispatch.library.operators import Operator
from tdispatch.library.sources import source_of
from tdispatch.library.tables import entry_grid
from tdispatch.library.text import Grid
from tdispatch.tools.calls import select_overload


class Explanation:
    """What `explain` found: print it, or show it in a notebook.

    `op` is the overload, `keys` says for each key of the call where it came from, `dropped` says why
    a key is not among them, and `steps` are the table's entries in the order that they would run.
    """

    def __init__(self, op: Operator, values: tuple[Any, ...], keyset: KeySet) -> None:
        self.op = op
        self._tensors = {
            a.name: tensors_in(v)
            for a, v in zip(op.schema.arguments, values, strict=True)
            if a.type.base == "Tensor"
        }
        *layers, backend = keyset
        self.keys = {
            key: self._why(AUTOGRAD if key == AUTOGRAD + backend else key) for key in layers
        }
        self.keys[backend] = self._why_backend(backend, values)
        self.dropped = self._dropped(keyset)
        self.steps = self._steps(layers, backend)

    def _requiring_grad(self) -> str:
        names = [
            name for name, found in self._tensors.items() if any(x.requires_grad for x in found)
        ]
        return f"{' and '.join(names)} require{'s' * (len(names) == 1)} grad" if names else ""

    def _why(self, layer: str) -> str:
        if layer == AUTOGRAD and self._requiring_grad():
            return self._requiring_grad()
        if layer == MODE and active_modes():
            return "the context is in " + " within ".join(
                type(m).__name__ for m in active_modes()[::-1]
            )
        return "the context includes it"

    def _why_backend(self, backend: str, values: tuple[Any, ...]) -> str:
        def is_there(x: Tensor) -> bool:
            return bool(x.device.backend.name == backend)

        there = {
            name: next(filter(is_there, found))
            for name, found in self._tensors.items()
            if any(map(is_there, found))
        }
        if there:
            verb = "is" if len(there) == 1 else "are"
            return f"{' and '.join(there)} {verb} on {next(iter(there.values())).device}"
        for argument, value in zip(self.op.schema.arguments, values, strict=True):
            if argument.type.base == "Device" and value is not None:
                return f"{argument.name} is {value}"
        return "the default, as no argument has a device"

    def _dropped(self, keyset: KeySet) -> dict[str, str]:
        included, excluded = included_and_excluded()
        dropped = {}
        for layer, bit in all_layers().items():
            asked = bit & included or {AUTOGRAD: self._requiring_grad(), MODE: active_modes()}.get(
                layer
            )
            if asked and layer not in keyset:
                off = layer == AUTOGRAD and not is_grad_enabled() and not bit & excluded
                reason = "grad mode is off" if off else "the context excludes it"
                dropped[layer] = f"{self._why(layer)}, but {reason}"
        return dropped

    def _steps(self, layers: list[str], backend: str) -> list[Entry]:
        resolver, steps = Resolver(self.op), []
        for key in layers:
            entry = resolver.at_layer(AUTOGRAD if key == AUTOGRAD + backend else key, backend)
            is_modes = key == MODE and entry.origin == "fallback" and active_modes()
            steps += _each_mode(entry) if is_modes else [entry]
            if entry.origin == IMPLICIT:
                return steps
        return [*steps, resolver.at_backend(backend)]

    def _grids(self) -> list[Grid]:
        keys = [*self.keys.items(), *((f"(not {key})", why) for key, why in self.dropped.items())]
        return [Grid(str(self.op.schema), ("key", "because"), keys), entry_grid("", self.steps)]

    def _ending(self) -> str:
        return {
            IMPLICIT: "It is a composite: each operator that it calls is dispatched by itself.",
            "missing": "The call would raise MissingKernelError.",
        }.get(self.steps[-1].origin, "")

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [*map(repr, self._grids()), self._ending()]))

    def _repr_html_(self) -> str:
        ending = f"<p>{self._ending()}</p>" if self._ending() else ""
        return "".join(grid._repr_html_() for grid in self._grids()) + ending


def _each_mode(entry: Entry) -> list[Entry]:
    assert entry.kernel is not None
    return [
        entry._replace(
            kernel=registry.Registration(
                f"{type(mode).__name__}.__dispatch__",
                source_of(getattr(mode, "__dispatch__", None)) or entry.kernel.source,
                entry.kernel.build,
            )
        )
        for mode in reversed(active_modes())
    ]


def explain(op: Any, /, *args: Any, **kwargs: Any) -> Explanation:
    """The keys of the call `op(*args, **kwargs)`, where each came from, and its kernels in order.

    No kernel runs.
    """
    return Explanation(*select_overload(op, args, kwargs))

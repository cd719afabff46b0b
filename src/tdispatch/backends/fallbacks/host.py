"""`fallback="cpu"`: what a backend has no kernel for runs on the host."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tdispatch._core.base.keys import Device, KeySet, as_device
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.protocols.export import on_host
from tdispatch._core.tensors.replayed_views import (
    layout_of,
    make_replayed,
    overwrite,
    set_layout,
    share_storage,
)
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap
from tdispatch.backends.backend import Array, Backend
from tdispatch.backends.strided_zeros import zeros_with_strides
from tdispatch.backends.transfer import transfer
from tdispatch.library.operators import Operator
from tdispatch.library.sources import PACKAGE
from tdispatch.library.trees import map_leaves

_BASE = object()  # stands for a view's base among the arguments that made it


class HostFallback:
    """Copies the tensors to the host, and the results and whatever was written back."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.warned, self.__name__ = backend, set[str](), "by the host"

    def __call__(self, keys: KeySet, op: Operator, /, *args: Any, **kwargs: Any) -> Any:
        self._warn(op)
        values = [*args, *kwargs.values()]
        ours = {id(x): x for x in tensors_in(values) if x.device.backend is self.backend}
        places = [x.device for x in ours.values()] or [x for x in values if isinstance(x, Device)]
        copies = {key: _laid_out(on_host(x), *layout_of(x)) for key, x in ours.items()}

        def for_host(value: Any) -> Any:
            return as_device(None) if value is places[0] else copies.get(id(value), value)

        run, arguments = partial(_call, op, keys, tuple(kwargs)), map_leaves(for_host, values)
        returned = run(arguments)
        marked = [x for x, a in zip(values, op.schema.arguments, strict=True) if a.is_write]
        written = {id(copies[id(x)]): (x, copies[id(x)]) for x in tensors_in(marked)}
        order = {id(result): index for index, result in enumerate(tensors_in([returned]))}

        def back(result: Any) -> Any:
            if id(result) in written:
                return written[id(result)][0]
            if not isinstance(result, Tensor):
                return result
            moved = transfer(result, places[0])
            for key, copy in copies.items():
                if share_storage(result, copy):
                    view = _HostView(run, arguments, order[id(result)], copy, ours[key])
                    make_replayed(moved, ours[key], view.read, view.write)
                    break
            set_layout(moved, *layout_of(result))
            return moved

        results = map_leaves(back, tuple(returned) if isinstance(returned, tuple) else returned)
        _write_back(list(written.values()))
        return results

    def _warn(self, op: Operator) -> None:
        if op.name in self.warned:
            return
        frame, level = sys._getframe(), 1
        while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
            frame, level = frame.f_back, level + 1
        message = f"{op.name} has no kernel for {self.backend.name}, so it runs on the CPU"
        warnings.warn(message, stacklevel=level)
        self.warned.add(op.name)


def _call(op: Operator, keys: KeySet, keywords: tuple[str, ...], arguments: list[Any]) -> Any:
    split = len(arguments) - len(keywords)
    named = dict(zip(keywords, arguments[split:], strict=True))
    return op.redispatch(keys, *arguments[:split], **named)


def _laid_out(values: Array, strides: tuple[int, ...], read_only: bool = False) -> Tensor:
    """A CPU copy with these strides, so that the same calls give views as would in NumPy."""
    copy = zeros_with_strides(values.shape, values.dtype, strides)
    copy[...] = values
    copy.flags.writeable = not read_only
    return wrap(copy)


def _write_back(written: list[tuple[Tensor, Tensor]]) -> None:
    """Where written arguments may overlap, only the elements that changed go back."""
    shared = [sum(share_storage(x, y) for y, _ in written) > 1 for x, _ in written]
    before = [on_host(x).copy() if s else None for (x, _), s in zip(written, shared, strict=True)]
    for (x, copy), old in zip(written, before, strict=True):
        new = unwrap(copy)
        if old is not None and old.shape == new.shape:
            bits = f"V{new.itemsize}"
            new = np.where(new.view(bits) == old.view(bits), on_host(x), new)
        overwrite(x, transfer(wrap(new), x.device))


class _HostView:
    """One view that a call made on the host, taken again from each new value of its base."""

    def __init__(
        self, run: Callable[..., Any], arguments: list[Any], index: int, copy: Tensor, base: Tensor
    ) -> None:
        self.arguments = map_leaves(lambda value: _BASE if value is copy else value, arguments)
        self.run, self.index, self.device = run, index, base.device
        self.strides, _ = layout_of(base)

    def _on_host(self, array: Array) -> tuple[Array, Array]:
        base = _laid_out(self.device.backend.to_host(array), self.strides)
        returned = self.run(map_leaves(lambda x: base if x is _BASE else x, self.arguments))
        return unwrap(base), unwrap(tensors_in([returned])[self.index])

    def read(self, array: Array) -> Array:
        _, view = self._on_host(array)
        return self.device.backend.from_host(view, self.device)

    def write(self, array: Array, value: Array) -> Array:
        base, view = self._on_host(array)
        view[...] = self.device.backend.to_host(value)
        return self.device.backend.from_host(base, self.device)

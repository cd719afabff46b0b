"""What the function gets for the caller's arguments, and what the caller gets for its result."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from tdispatch._core.base.observers import StandIn
from tdispatch._core.jit.signatures import as_input, is_container
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap
from tdispatch.tracing.stand_ins import plain

Function = Callable[..., Any]


def _items(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _with_items(container: Any, items: list[Any]) -> Any:
    """The container itself, if those are its items."""
    if all(new is old for new, old in zip(items, _items(container), strict=True)):
        return container
    if isinstance(container, dict):
        return type(container)(zip(container, items, strict=True))
    return items if isinstance(container, list) else tuple.__new__(type(container), items)


def _contents(container: Any) -> list[Any]:
    return [*container, *_items(container)] if isinstance(container, dict) else list(container)


class Arguments:
    """The leaves of one call's arguments, in the order of `_core.jit.signatures`."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.given = args, kwargs
        self.tensors: list[Tensor] = []
        self.floats: list[float] = []
        self.others: list[Any] = []
        self.arrays: dict[int, Any] = {}  # by the id of the tensor that was made of each
        self.has_tensors = False
        self._containers: list[tuple[Any, Any, list[Any]]] = []  # given, passed, and its contents
        self._walk(self.given, self._list, notes=False)

    def _walk(self, value: Any, convert: Function, *, notes: bool) -> Any:
        if not is_container(value):
            return convert(value)
        items = [self._walk(item, convert, notes=notes) for item in _items(value)]
        passed = _with_items(value, items)
        if notes and not isinstance(value, tuple):
            self._containers.append((value, passed, _contents(passed)))
        return passed

    def _list(self, value: Any) -> Any:
        if type(value) in (float, np.float64):
            self.floats.append(value)
        elif (tensor := as_input(value)) is None:
            self.others.append(value)
        else:
            self.tensors.append(tensor)
            self.has_tensors |= type(value) is not np.ndarray
            if tensor is not value:
                self.arrays[id(tensor)] = value
        return value

    def call(self, function: Function, floats: list[Any]) -> Any:
        """`function`'s result, where it gets tensors for arrays and these for the floats."""
        tensors, numbers, others = iter(self.tensors), iter(floats), set(map(id, self.others))

        def convert(value: Any) -> Any:
            if type(value) in (float, np.float64):
                return next(numbers)
            return value if id(value) in others else next(tensors)

        args, kwargs = self._walk(self.given, convert, notes=True)
        self._containers.pop()  # the keywords, which the function gets a copy of
        return function(*args, **kwargs)

    def write_back(self) -> type | None:
        """Show the caller what was done to its lists and dicts. Returns the class of one such."""
        originals = {id(passed): given for given, passed, _ in self._containers} | self.arrays
        changed = None
        for given, passed, before in self._containers:
            if list(map(id, _contents(passed))) == list(map(id, before)):
                continue
            changed = type(given)
            items = [originals.get(id(item), plain(item)) for item in _items(passed)]
            if isinstance(given, dict):
                entries = list(zip(passed, items, strict=True))
                given.clear()
                given.update(entries)
            else:
                given[:] = items
        self._containers.clear()
        return changed

    def result_of(self, value: Any, exported: Container[int] = (), outer: bool = False) -> Any:
        """Floats for stand-ins, unless they are an `outer` trace's; and ndarrays where due."""
        made: dict[int, Any] = {}

        def convert(item: Any) -> Any:
            if isinstance(item, StandIn):
                return item if outer else plain(item)
            if type(item) is Tensor and (not self.has_tensors or id(item) in exported):
                if item.device.type != "cpu" or item.requires_grad:
                    return item
                return unwrap(item) if item.ndim else unwrap(item)[()]
            if is_container(item) and id(item) not in made:
                made[id(item)] = item  # in case it holds itself
                made[id(item)] = _with_items(item, [convert(part) for part in _items(item)])
            return made.get(id(item), item)

        return convert(value)

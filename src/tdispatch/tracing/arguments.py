"""What the function gets for the caller's arguments, and what the caller gets for its result."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tdispatch._core.base.observers import StandIn
from tdispatch._core.jit.signatures import as_input, is_container, is_object
from tdispatch._core.tensors.batched import level_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap
from tdispatch.autograd.host_values import HostValues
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
    """The parts of one call's arguments, in the order of `_core.jit.signatures`."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._given = (*args, *kwargs.values())
        self._names = list(kwargs)
        self.tensors: list[Tensor] = []
        self.floats: list[float] = []
        self.others: list[Any] = []  # with the classes of named tuples
        self.containers: dict[int, Any] = {}  # the lists and dicts, by id
        self.hosts = HostValues()
        self._passed: dict[int, Any] = {}  # by a container's id: what the function got for it,
        self._contents: dict[int, list[Any]] = {}  # and what that held
        self._list(self._given)
        # An object may hold tensors, so only an ndarray beside it says that none is wanted.
        arrays = [value for value in self.hosts.arrays.values() if type(value) is np.ndarray]
        has_tensors = len(arrays) < len(self.tensors)
        self.gives_arrays = not has_tensors and bool(arrays or not any(map(is_object, self.others)))

    def _list(self, value: Any) -> None:
        if type(value) in (float, np.float64):
            self.floats.append(value)
        elif is_container(value):
            if id(value) in self.containers:
                return
            if not isinstance(value, tuple):
                self.containers[id(value)] = value
            elif type(value) is not tuple:
                self.others.append(type(value))
            for item in _items(value):
                self._list(item)
        elif (tensor := as_input(value)) is None:
            self.others.append(value)
        else:
            self.tensors.append(tensor)
            if tensor is not value:
                self.hosts.arrays[id(tensor)] = value

    def call(self, function: Function, floats: list[Any]) -> Any:
        """`function`'s result, where it gets tensors for arrays and these for the floats."""
        values = self._taken(self._given, iter(self.tensors), iter(floats), {*map(id, self.others)})
        count = len(values) - len(self._names)
        named = dict(zip(self._names, values[count:], strict=True))
        return self.hosts.during(lambda: function(*values[:count], **named))

    def _taken(
        self, value: Any, tensors: Iterator[Tensor], floats: Iterator[Any], others: set[int]
    ) -> Any:
        if type(value) in (float, np.float64):
            return next(floats)
        if not is_container(value):
            return value if id(value) in others else next(tensors)
        items = (self._taken(item, tensors, floats, others) for item in _items(value))
        if isinstance(value, tuple):
            return _with_items(value, list(items))
        if id(value) not in self._passed:
            self._passed[id(value)] = value  # in case it holds itself
            passed = _with_items(value, list(items))
            self._passed[id(value)], self._contents[id(value)] = passed, _contents(passed)
        return self._passed[id(value)]

    def forget_passed(self) -> None:
        """A stand-in that outlives its run costs a search of the whole heap."""
        self._passed, self._contents = {}, {}

    @property
    def passed(self) -> list[Any]:
        """What the function got for each of `containers`."""
        return [self._passed.get(key) for key in self.containers]

    def write_back(self, outer: bool = False) -> type | None:
        """Show the caller what was done to its lists and dicts. Returns the class of one such."""
        changed = None
        for key, before in self._contents.items():
            given, passed = self.containers[key], self._passed[key]
            if list(map(id, _contents(passed))) == list(map(id, before)):
                continue
            changed = type(given)
            items = self.result_of(_items(passed), outer)
            items = [self.hosts.arrays.get(id(item), item) for item in items]
            if isinstance(given, dict):
                entries = list(zip(passed, items, strict=True))
                given.clear()
                given.update(entries)
            else:
                given[:] = items
        return changed

    def result_of(self, value: Any, outer: bool = False) -> Any:
        """Floats for stand-ins, unless they are an `outer` trace's; and ndarrays where due."""
        made = {id(passed): self.containers[key] for key, passed in self._passed.items()}
        return self._returned(value, outer, made)

    def _returned(self, item: Any, outer: bool, made: dict[int, Any]) -> Any:
        if isinstance(item, StandIn):
            return item if outer else plain(item)
        if type(item) is Tensor and (self.gives_arrays or id(item) in self.hosts.results):
            if item.device.type != "cpu" or item.requires_grad or level_of(item):
                return item
            return unwrap(item) if item.ndim else unwrap(item)[()]
        if is_container(item) and id(item) not in made:
            made[id(item)] = item  # in case it holds itself
            parts = [self._returned(part, outer, made) for part in _items(item)]
            made[id(item)] = _with_items(item, parts)
        return made.get(id(item), item)

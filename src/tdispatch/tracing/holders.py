"""Where each kind of object keeps other objects, and how a guard looks there."""

import gc
import threading
import weakref
from array import array
from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cached_property, partial, partialmethod
from operator import attrgetter, itemgetter, methodcaller
from types import (
    BuiltinMethodType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
)
from typing import Any, NamedTuple

import numpy as np

from tdispatch._core.jit.guards import ABSENT, Check, Source
from tdispatch._core.jit.signatures import as_input
from tdispatch._core.jit.values import is_plain
from tdispatch._core.tensors.tensor import Tensor

_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__self__",),
    MethodWrapperType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
    partialmethod: ("func", "args", "keywords"),
}
# These show what they hold to the garbage collector alone.
_CLOSED: tuple[type, ...] = (
    *(MappingProxyType, type({}.keys()), type({}.values()), type({}.items())),
    *(methodcaller, attrgetter, itemgetter, np.ufunc),
)
WRAPPERS = tuple(_WRAPPERS)


class Place(NamedTuple):
    """The arguments of a guard. Without a check, it is chosen by what is found there."""

    name: str
    source: Source
    holder: Any
    key: Any = None
    check: Check | None = None


def fixed_parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What an object holds for good, or for as long as its `contents` guards hold."""
    cls = type(value)
    for wrapper in cls.__mro__:
        yield from ((name, getattr(value, part)) for part in _WRAPPERS.get(wrapper, ()))
    if cls in weakref.ProxyTypes:
        yield name, value.__repr__.__self__
    elif issubclass(cls, _CLOSED):
        yield from ((name, part) for part in gc.get_referents(value))
    elif issubclass(cls, np.ndarray) and value.dtype == object:
        yield from ((name, item) for item in np.ndarray.ravel(value))
    elif issubclass(cls, dict):
        yield from ((f"a key of {name}", key) for key in list(dict.keys(value)))
        yield name, getattr(cls, "default_factory", None) and value.default_factory
    for key, item in _items(value):
        if type(item) is not Tensor and not is_plain(item):
            yield _item_name(name, key), item


def contents(name: str, value: Any) -> Iterator[Place]:
    """The places within an object that are not its attributes."""
    cls = type(value)
    if issubclass(cls, np.ndarray):
        elements = value if cls is np.ndarray else np.ndarray.view(value, np.ndarray)
        yield Place(name, Source.ITSELF, elements, check=Check.BYTES)
        if (tensor := as_input(elements)) is not None:
            yield Place(name, Source.ITSELF, tensor, check=Check.TENSOR)
    elif issubclass(cls, bytearray | array | memoryview | np.void) or hasattr(cls, "_b_base_"):
        yield Place(name, Source.CALLED, value, _bytes_of, Check.SAME)  # the last is from ctypes
    elif cls is ContextVar:
        yield Place(name, Source.CALLED, value, methodcaller("get", ABSENT))
    elif issubclass(cls, weakref.ReferenceType):
        yield Place(name, Source.CALLED, value, weakref.ReferenceType.__call__)
    elif issubclass(cls, list | dict | deque | set):
        yield Place(name, Source.ITSELF, value, check=Check.ITEMS)
    source = Source.ENTRY if issubclass(cls, dict) else Source.ITEM
    for key, item in _items(value):
        if type(item) is Tensor:
            yield Place(_item_name(name, key), source, value, key, Check.TENSOR)


def _items(value: Any) -> list[tuple[Any, Any]]:
    if issubclass(type(value), dict):
        return list(dict.items(value))
    is_collection = issubclass(type(value), list | tuple | deque | set | frozenset)
    return list(enumerate(value)) if is_collection else []


def _item_name(name: str, key: object) -> str:
    return f"{name[:100]}[{repr(key) if is_plain(key) else '...'}]"


def _bytes_of(value: Any) -> bytes | None:
    try:
        return bytes(memoryview(value))
    except ValueError:  # it has been released
        return None


def namespace_of(name: str, value: Any) -> Place | None:
    """Where an instance has its dict of attributes, which may be another in each thread."""
    if type(value).__dictoffset__ or issubclass(type(value), threading.local):
        return Place(name, Source.CALLED, value, attrgetter("__dict__"), Check.SAME)
    return None


def slots_of(name: str, value: Any) -> Iterator[tuple[str, Place]]:
    for base in type(value).__mro__:
        for attribute, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is MemberDescriptorType:
                fetch = partial(_slot_of, slot)
                yield attribute, Place(f"{name}.{attribute}", Source.CALLED, value, fetch)


def _slot_of(slot: MemberDescriptorType, instance: Any) -> Any:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return ABSENT

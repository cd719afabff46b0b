"""The search for all that a function can reach through the names in its code.

It starts from the function and its arguments, and follows closures, globals, defaults, containers,
and those attributes that any of the user's functions on the way names. Each place gets a guard. Of
a library's function only the closure is followed, where a decorator keeps what it wraps.
"""

import sys
import threading
from array import array
from collections import defaultdict, deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, cached_property, partial, partialmethod
from operator import attrgetter, methodcaller
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any
from weakref import ReferenceType

import numpy as np

from tdispatch._core.jit.guards import ABSENT, Check, Guard, Source
from tdispatch._core.jit.replayer import Replayer
from tdispatch._core.jit.signatures import as_input
from tdispatch._core.jit.values import is_plain
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.tracing import authors, limits
from tdispatch.tracing.code_names import Use, names_in
from tdispatch.tracing.hazards import Hazards

# With one of these, code can reach an attribute or a global that it does not name.
_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"}
_ANY_GLOBAL = {"globals", "eval", "exec"}
_MAKERS = {"__init__", "__post_init__", "__new__"}
_UNCALLED = {"__repr__", "__str__", "__del__", "__init_subclass__", "__annotate_func__"}
_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
    partialmethod: ("func", "args", "keywords"),
}
_defaults_of = attrgetter("__defaults__")
_keyword_defaults_of = attrgetter("__kwdefaults__")


class TooManyPlacesError(Exception):
    pass


class Search:
    """The first root is the function. `guards` come in the order in which to check them."""

    def __init__(self, roots: list[tuple[str, Any]]) -> None:
        home = authors.package_of(getattr(roots[0][1], "__module__", None))
        self._is_users = cache(partial(authors.is_users, home=home))
        self.guards: list[Guard] = []
        self.hazards = Hazards()
        self.lasting: dict[int, Any] = {}  # by id: the objects that the guards keep the same
        self._attributes = {"__wrapped__": Use.READ}
        self._takes_any = False
        self._done: dict[object, Use] = {}  # for each holder and key, what has been seen to
        self._waiting: dict[str, list[Callable[[Use], None]]] = defaultdict(list)
        self._seen: dict[int, Any] = {}
        self._queue = deque(roots)
        while self._queue:
            self._visit(*self._queue.popleft())
        self.hazards.meet_names(self._attributes)

    def _guard(self, place: str, source: Source, holder: Any, key: Any, check: Check) -> Guard:
        if len(self.guards) + len(self._seen) > limits.PLACES:
            raise TooManyPlacesError
        self.guards.append(Guard(place, source, holder, key, check))
        return self.guards[-1]

    def _follow(self, place: str, source: Source, holder: Any, key: Any, use: Use) -> None:
        """Guard what is in one place, and look into it if it is read."""
        spot = (id(holder), key if source is not Source.CALLED else place)
        before = self._done.get(spot, Use.NONE)
        if use <= before:
            return
        value = Guard(place, source, holder, key, Check.SAME).expected
        if use is Use.APPEND:
            if type(value) in (list, deque):
                return
            use = Use.READ
        self._done[spot] = use
        if before is Use.NONE:
            self._guard(place, source, holder, key, _check_for(value))
        if use is Use.READ and type(value) is not Tensor:
            self._queue.append((place, value))

    def _visit(self, place: str, value: Any) -> None:
        if id(value) in self._seen or is_plain(value) or value is ABSENT:
            return
        self._seen[id(value)] = value
        if type(value) not in (list, tuple, dict):
            self.lasting[id(value)] = value
        self.hazards.meet(place, value)
        cls = type(value)
        if cls is FunctionType:
            self._visit_function(value)
        elif cls in _WRAPPERS:
            self._queue.extend((place, getattr(value, name)) for name in _WRAPPERS[cls])
        elif issubclass(cls, ModuleType):
            if self._is_users(value.__name__):
                self._visit_namespace(value.__name__, vars(value))
        elif issubclass(cls, type):
            self._visit_class(value, is_called=True)
        else:
            self._visit_contents(place, value)
            self._visit_instance(place, value)

    def _visit_function(self, function: FunctionType) -> None:
        code, name = function.__code__, function.__name__
        is_users = self._is_users(function.__globals__.get("__name__"))
        names = names_in(code)
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if variable != "__class__":  # which only `super()` uses
                use = names.variables.get(variable, Use.READ) if is_users else Use.READ
                self._follow(variable, Source.CELL, cell, None, use)
        if not is_users:
            return
        for variable, use in names.variables.items():
            if variable not in code.co_freevars and variable not in code.co_cellvars:
                self._follow_global(function, variable, use)
        if _ANY_GLOBAL.intersection(names.variables):
            for variable in list(function.__globals__):
                if not variable.startswith("__"):
                    self._follow_global(function, variable, Use.READ)
        if function.__defaults__:
            self._follow(f"the defaults of {name}", Source.CALLED, function, _defaults_of, Use.READ)
        if function.__kwdefaults__:
            place = f"the keywords of {name}"
            self._follow(place, Source.CALLED, function, _keyword_defaults_of, Use.READ)
        self._queue.extend((module, sys.modules.get(module)) for module in sorted(names.imports))
        if vars(function):
            self._visit_namespace(name, vars(function))
        self._name(names.attributes)
        if not self._takes_any and not _ANY_ATTRIBUTE.isdisjoint(
            [*names.variables, *names.attributes]
        ):
            self._takes_any = True
            self._name(dict.fromkeys([n for n in self._waiting if n[:2] != "__"], Use.READ))
        self.hazards.meet_names(names.variables)

    def _follow_global(self, function: FunctionType, name: str, use: Use) -> None:
        self._follow(name, Source.ENTRY, function.__globals__, name, use)

    def _name(self, uses: dict[str, Use]) -> None:
        """These attributes are named, so follow them in every holder that has been met."""
        for name, use in uses.items():
            if use > self._attributes.get(name, Use.NONE):
                self._attributes[name] = use
                for follow in self._waiting.get(name, ()):
                    follow(use)

    def _when_named(
        self, name: object, follow: Callable[[Use], None], always: bool = False
    ) -> None:
        if not isinstance(name, str):
            return
        self._waiting[name].append(follow)
        is_taken = always or (self._takes_any and not name.startswith("__"))
        follow(Use.READ if is_taken else self._attributes.get(name, Use.NONE))

    def _visit_namespace(self, place: str, entries: dict[str, Any], whole: bool = False) -> None:
        """Its size is guarded too, since a new entry may hide another or end an AttributeError."""
        self._guard(f"the attributes of {place}", Source.CALLED, entries, len, Check.SAME)
        for name in list(entries):
            follow = partial(self._follow, f"{place}.{name}", Source.ENTRY, entries, name)
            self._when_named(name, follow, whole)

    def _visit_class(self, cls: type, *, is_called: bool) -> None:
        """Python calls the special methods, and a library's base class may call any method."""
        is_called_back = any(not self._is_users(base.__module__) for base in cls.__mro__[:-1])
        for base in cls.__mro__:
            if not self._is_users(base.__module__) or (id(base), is_called) in self._done:
                continue
            self._done[id(base), is_called] = Use.READ
            entries = vars(base)
            self._seen[id(entries)] = entries
            self._guard(f"the class {base.__name__}", Source.CALLED, entries, len, Check.SAME)
            for name, value in list(entries.items()):
                is_method = type(value) is FunctionType or type(value) in _WRAPPERS
                is_special = name.startswith("__") and name not in _UNCALLED
                always = is_method and (is_special or (is_called_back and name[:2] != "__"))
                if name not in _MAKERS or is_called:
                    fetch = methodcaller("get", name, ABSENT)
                    place = f"{base.__name__}.{name}"
                    follow = partial(self._follow, place, Source.CALLED, entries, fetch)
                    self._when_named(name, follow, always)

    def _visit_instance(self, place: str, value: Any) -> None:
        cls = type(value)
        if issubclass(cls, Replayer):
            self._queue.append((place, value.__wrapped__))
        if authors.package_of(cls.__module__) == "tdispatch":  # a kernel runs again in each replay
            return
        self._visit_class(cls, is_called=False)
        if cls.__dictoffset__ or issubclass(cls, threading.local):
            fetched = Guard(place, Source.CALLED, value, _namespace_of, Check.SAME).expected
            if isinstance(fetched, dict):
                self._guard(place, Source.CALLED, value, _namespace_of, Check.SAME)
                self._visit_namespace(place, fetched, whole=self._has_unread_methods(cls))
        for base in filter(lambda base: self._is_users(base.__module__), cls.__mro__):
            for name, slot in vars(base).items():
                if type(slot) is MemberDescriptorType:
                    fetch = partial(_slot_of, slot)
                    follow = partial(self._follow, f"{place}.{name}", Source.CALLED, value, fetch)
                    self._when_named(name, follow)

    def _has_unread_methods(self, cls: type) -> bool:
        """Those of a library's class may use any attribute. Of Python's, containers matter."""
        return any(
            name == "collections" or not (self._is_users(name) or authors.is_pythons(name))
            for name in (base.__module__ for base in cls.__mro__)
            if authors.package_of(name) != "tdispatch"
        )

    def _visit_contents(self, place: str, value: Any) -> None:
        cls = type(value)
        if issubclass(cls, np.ndarray):
            elements = value if cls is np.ndarray else np.ndarray.view(value, np.ndarray)
            self._guard(place, Source.ITSELF, elements, None, Check.BYTES)
            if (tensor := as_input(elements)) is not None:
                self._guard(place, Source.ITSELF, tensor, None, Check.TENSOR)
            elif elements.dtype == object:
                self._queue.extend((place, item) for item in elements.flat)
        elif issubclass(cls, bytearray | array | memoryview):
            self._guard(place, Source.CALLED, value, bytes, Check.SAME)
        elif cls is ContextVar:
            self._follow(place, Source.CALLED, value, methodcaller("get", ABSENT), Use.READ)
        elif cls is ReferenceType:
            self._follow(place, Source.CALLED, value, cls.__call__, Use.READ)
        elif issubclass(cls, list | tuple | dict | deque | set | frozenset):
            if not issubclass(cls, tuple | frozenset):
                self._guard(place, Source.ITSELF, value, None, Check.ITEMS)
            source = Source.ENTRY if issubclass(cls, dict) else Source.ITEM
            for key, item in list(
                dict.items(value) if source is Source.ENTRY else enumerate(value)
            ):
                if type(item) is Tensor:
                    self._guard(f"{place}[{key!r}]", source, value, key, Check.TENSOR)
                elif not is_plain(item):
                    self._queue.append((f"{place}[{key!r}]", item))


def _check_for(value: Any) -> Check:
    return Check.TENSOR if type(value) is Tensor else Check.SAME


_namespace_of = attrgetter("__dict__")


def _slot_of(slot: MemberDescriptorType, instance: Any) -> Any:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return ABSENT

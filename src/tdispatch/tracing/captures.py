"""The search for all that a function can reach through the names in its code.

It starts from the function and its arguments, and follows closures, globals, defaults, containers,
and those attributes that any of the user's functions on the way names. Each place gets a guard.
A library's code is not read. So of its objects every attribute is followed, and of its functions
the closure, where a decorator keeps what it wraps.
"""

import sys
from collections import defaultdict, deque
from collections.abc import Callable
from functools import cache, partial
from importlib.util import resolve_name
from operator import attrgetter, methodcaller
from types import FunctionType, ModuleType
from typing import Any

from tdispatch._core.base.packages import package_of
from tdispatch._core.jit.guards import ABSENT, Check, Guard, Source
from tdispatch._core.jit.replayer import Replayer
from tdispatch._core.jit.values import is_plain
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library import authors, numba_functions
from tdispatch.tracing import holders, limits
from tdispatch.tracing.code_names import Use, names_in
from tdispatch.tracing.hazards import Hazards
from tdispatch.tracing.holders import Place

# With one of these, code can reach an attribute or a global that it does not name.
_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter", "methodcaller"}
_ANY_GLOBAL = {"globals", "eval", "exec"}
# Python calls the other special methods at any time, and these only for code that has such a name.
_MAKERS = ("__init__", "__post_init__", "__new__")
_IMPLIED = {
    **dict.fromkeys(("type", "__class__", "replace"), _MAKERS),
    **dict.fromkeys(("str", "repr"), ("__str__", "__repr__")),
}
_ON_DEMAND = {*_MAKERS, "__str__", "__repr__", "__del__", "__init_subclass__", "__annotate_func__"}
# The classes of these modules do nothing with their instances' attributes that bears on a result.
_PASSIVE = {"builtins", "abc", "typing", "enum", "types", "argparse", "_thread", "logging"}


class LimitError(Exception):
    """Its argument names the limit, as a reason."""


class Search:
    """The first root is the function. `guards` come in the order in which to check them."""

    def __init__(self, roots: list[tuple[str, Any]]) -> None:
        home = package_of(getattr(roots[0][1], "__module__", None))
        self._is_users = cache(partial(authors.is_users, home=home))
        self.guards: list[Guard] = []
        self.hazards = Hazards()
        self.found: dict[int, Any] = {}  # by id: the objects that the guards keep the same
        self.arrays: list[Tensor] = []  # one for each ndarray among them
        self._attributes = {"__wrapped__": Use.READ}
        self._done: dict[object, Use] = {}  # for each place, what has been seen to
        self._waiting: dict[str, list[Callable[[Use], None]]] = defaultdict(list)
        self._bytes = 0
        self._queue = deque(roots)
        while self._queue:
            self._visit(*self._queue.popleft())

    def guards_on_ids(self, inputs: list[Tensor]) -> tuple[Guard, ...]:
        """For code like `moments[id(w)]`, where one tensor may not take the place of another."""
        lists = [guard.expected for guard in self.guards if type(guard.expected) is list]
        numbers = {item for items in lists for item in items if type(item) is int}
        return tuple(
            Guard("a tensor's id", Source.ITSELF, numbers, (position, known), Check.INPUT)
            for position, x in enumerate(inputs)
            for known in [id(x) if id(x) in numbers else None]
        )

    def _guard(self, place: Place) -> Guard:
        self._bytes += place.holder.nbytes if place.check is Check.BYTES else 0
        if self._bytes > limits.BYTES or len(self.guards) + len(self.found) > limits.PLACES:
            raise LimitError("bytes" if self._bytes > limits.BYTES else "places")
        self.guards.append(Guard(*place))
        return self.guards[-1]

    def _follow(self, place: Place, use: Use = Use.READ) -> None:
        """Guard what is in one place, and look into it unless it is a list that is only written."""
        spot = (id(place.holder), place.name if place.source is Source.CALLED else place.key)
        before = self._done.get(spot, Use.NONE)
        if use <= before:
            return
        self._done[spot] = use
        value = Guard(*place._replace(check=Check.SAME)).expected
        if before is Use.NONE:
            self._guard(place._replace(check=Check.TENSOR if type(value) is Tensor else Check.SAME))
        if type(value) is not Tensor and (use is Use.READ or type(value) not in (list, deque)):
            self._queue.append((place.name, value))

    def _visit(self, name: str, value: Any) -> None:
        if id(value) in self.found or value is ABSENT or type(value) is Tensor or is_plain(value):
            return
        self.found[id(value)] = value
        self.hazards.meet(name, value)
        cls = type(value)
        if cls is FunctionType:
            self._visit_function(value)
        elif numba_functions.is_numbas(value):  # whose other attributes lead to the whole compiler
            self._queue.append((name, numba_functions.python_function(value)))
        elif issubclass(cls, ModuleType):
            if not authors.is_fixed(value.__name__):
                self._visit_namespace(value.__name__, vars(value), self._is_users(value.__name__))
        elif issubclass(cls, type):
            self._visit_class(value)
            self._visit_class(cls)
            for maker in _MAKERS if self._is_users(value.__module__) else ():
                self._queue.append((value.__name__, getattr(value, maker, None)))
        else:
            self._visit_instance(name, value)

    def _visit_function(self, function: FunctionType) -> None:
        code, name, scope = function.__code__, function.__name__, function.__globals__
        is_users = self._is_users(scope.get("__name__"))
        names = names_in(code) if is_users else None
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if variable != "__class__":  # which only `super()` uses
                use = names.variables.get(variable, Use.READ) if names else Use.READ
                self._follow(Place(variable, Source.CELL, cell), use)
        if names is None:
            return
        self._guard(Place(f"the code of {name}", Source.CODE, function, check=Check.SAME))
        used = {*names.variables, *names.attributes}
        reachable = [key for key in scope if key[:2] != "__"] if used & _ANY_GLOBAL else []
        for variable, use in (names.variables | dict.fromkeys(reachable, Use.READ)).items():
            if variable not in code.co_freevars and variable not in code.co_cellvars:
                self._follow(Place(variable, Source.ENTRY, scope, variable), use)
        for defaults in ("__defaults__", "__kwdefaults__"):
            if getattr(function, defaults):
                self._follow(
                    Place(f"{name}.{defaults}", Source.CALLED, function, attrgetter(defaults))
                )
        for module in sorted(names.imports):
            package = scope.get("__package__")
            module = resolve_name(module, package) if package else module
            self._queue.append((module, sys.modules.get(module)))
        if vars(function) or (name in used and used & {"getattr", "hasattr"}):
            self._visit_namespace(name, vars(function))
        self._name(names.attributes)
        self._name(
            {implied: Use.READ for key in used & _IMPLIED.keys() for implied in _IMPLIED[key]}
        )
        if used & _ANY_ATTRIBUTE:
            self._name({"*": Use.READ})
        self.hazards.meet_names(names)

    def _name(self, uses: dict[str, Use]) -> None:
        """These attributes are named, so follow them in every holder that has been met."""
        for name, use in uses.items():
            if use > self._attributes.get(name, Use.NONE):
                self._attributes[name] = use
                for follow in self._waiting.get(name, ()):
                    follow(use)

    def _when_named(self, name: object, place: Place, by_any: bool = True) -> None:
        """With `by_any`, code that can reach any attribute counts as naming this one."""
        for key in (str(name), *["*"] * (by_any and not str(name).startswith("__"))):
            self._waiting[key].append(partial(self._follow, place))
            self._follow(place, self._attributes.get(key, Use.NONE))

    def _visit_namespace(
        self, name: str, entries: dict[str, Any], by_any: bool = True, whole: bool = False
    ) -> None:
        """Its size is guarded too, since a new entry may hide another or end an AttributeError."""
        self._guard(Place(f"the attributes of {name}", Source.CALLED, entries, len, Check.SAME))
        for key in list(entries):
            place = Place(f"{name}.{key}", Source.ENTRY, entries, key)
            self._follow(place) if whole else self._when_named(key, place, by_any)

    def _visit_class(self, cls: type) -> None:
        """Python calls the special methods, and a library's base class may call any method."""
        is_called_back = any(not self._is_users(base.__module__) for base in cls.__mro__[:-1])
        for base in cls.__mro__:
            if not self._is_users(base.__module__) or id(base) in self._done:
                continue
            self._done[id(base)] = Use.READ
            entries = vars(base)
            self._guard(
                Place(f"the class {base.__name__}", Source.CALLED, entries, len, Check.SAME)
            )
            for key, value in list(entries.items()):
                fetch = methodcaller("get", key, ABSENT)
                place = Place(f"{base.__name__}.{key}", Source.CALLED, entries, fetch)
                is_method = issubclass(type(value), (FunctionType, *holders.WRAPPERS))
                if is_method and key not in _ON_DEMAND and (is_called_back or key[:2] == "__"):
                    self._follow(place)
                else:
                    self._when_named(key, place)

    def _visit_instance(self, name: str, value: Any) -> None:
        cls = type(value)
        self._queue.extend(holders.fixed_parts(name, value))
        if cls is classmethod:  # which may make an instance
            self._name(dict.fromkeys(_MAKERS, Use.READ))
        if cls in (attrgetter, methodcaller):
            self._name({"*": Use.READ})
        if issubclass(cls, Replayer):
            for key in vars(value):
                if key == "__wrapped__" or (key[0] != "_" and key != "runs"):
                    self._when_named(key, Place(f"{name}.{key}", Source.ENTRY, vars(value), key))
        if package_of(cls.__module__) == "tdispatch":  # a kernel runs again in each replay
            return
        for place in holders.contents(name, value):
            if place.check is None:
                self._follow(place)
            elif self._guard(place).is_input and place.source is Source.ITSELF:
                self.arrays.append(place.holder)
        self._visit_class(cls)
        whole = not issubclass(cls, holders.WRAPPERS) and self._has_unread_methods(cls)
        if (namespace := holders.namespace_of(name, value)) is not None:
            entries = self._guard(namespace).expected
            if isinstance(entries, dict):
                self._visit_namespace(name, entries, whole=whole)
        for key, place in holders.slots_of(name, value):
            self._follow(place) if whole else self._when_named(key, place)

    def _has_unread_methods(self, cls: type) -> bool:
        return any(
            not self._is_users(base.__module__)
            and package_of(base.__module__) not in (*_PASSIVE, "tdispatch")
            for base in cls.__mro__
        )

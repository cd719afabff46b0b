"""`tdispatch.ops`: operators by namespace and name. Each level is a module: a fast look-up."""

import sys
from functools import partial
from types import ModuleType
from typing import Any

from tdispatch._core.base.locking import locked
from tdispatch.errors import did_you_mean
from tdispatch.library import registry

ops: Any = ModuleType("tdispatch.ops", "Every operator, as ops.<namespace>.<name>.")


def namespace(name: str) -> ModuleType:
    """A namespace exists as soon as it is named, so it can be held before its operators are."""
    with locked():
        if name not in vars(ops):
            module = ModuleType(f"tdispatch.ops.{name}", f"The operators named {name}::<name>.")
            vars(module).update(__getattr__=partial(_find, name), __dir__=partial(_list, name))
            vars(ops)[name] = module
        found: ModuleType = vars(ops)[name]
        return found


def _new_namespace(name: str) -> ModuleType:
    if name.startswith("_"):  # a tool probing for a protocol
        raise AttributeError(f"no operator has the namespace {name!r}")
    return namespace(name)


def _find(space: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    registry.load(f"{space}::{name}")
    if name not in vars(namespace(space)):
        raise AttributeError(unknown_operator(f"{space}::{name}"))
    return vars(namespace(space))[name]


def _list(space: str) -> list[str]:
    registry.load_families()
    return list(vars(namespace(space)))


def unknown_operator(name: str) -> str:
    """The message for a name that is not defined."""
    space, _, rest = name.rpartition("::")
    short = rest.partition(".")[0]
    with locked():
        registry.load_families()
        spaces = {key: vars(value) for key, value in vars(ops).items() if type(value) is ModuleType}
        neighbours = [other for other in spaces.get(space, ()) if not other.startswith("__")]
    # The same name in another namespace, or else a near one in this.
    homes = [key for key, names in spaces.items() if short in names]
    hint = did_you_mean(short, neighbours, prefix=f"{space}::")
    if homes:
        hint = f" Did you mean '{space if space in homes else homes[0]}::{short}'?"
    return f"there is no operator {name}.{hint}"


vars(ops)["__getattr__"] = _new_namespace
sys.modules[ops.__name__] = ops  # for `from tdispatch.ops import img`

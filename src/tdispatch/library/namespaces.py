"""`tdispatch.ops`: operators by namespace and name. Each level is a module: a fast look-up."""

from functools import partial
from types import ModuleType
from typing import Any

from tdispatch.errors import did_you_mean
from tdispatch.library import registry

ops: Any = ModuleType("tdispatch.ops", "Every operator, as ops.<namespace>.<name>.")


def namespace(name: str) -> ModuleType:
    """A namespace exists as soon as it is named, so it can be held before its operators are."""
    with registry.lock:
        if name not in vars(ops):
            module = ModuleType(f"tdispatch.ops.{name}", f"The operators named {name}::<name>.")
            vars(module)["__getattr__"] = partial(_no_operator, name)
            vars(ops)[name] = module
        found: ModuleType = vars(ops)[name]
        return found


def _new_namespace(name: str) -> ModuleType:
    if name.startswith("_"):  # a tool probing for a protocol
        raise AttributeError(f"no operator has the namespace {name!r}")
    return namespace(name)


def _no_operator(namespace: str, name: str) -> Any:
    raise AttributeError(
        name if name.startswith("__") else unknown_operator(f"{namespace}::{name}")
    )


def unknown_operator(name: str) -> str:
    """The message for a name that is not defined."""
    known = [*registry.operators, *registry.deferred]
    return f"there is no operator {name}.{did_you_mean(name, known)}"


vars(ops)["__getattr__"] = _new_namespace

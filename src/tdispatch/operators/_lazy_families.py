"""`linalg`, `fft`, `special` and `stats` are imported when first needed, as NumPy's `fft` is."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tdispatch._core.base.locking import locked
from tdispatch.library import registry


def on_first_use(name: str, exports: dict[str, Any]) -> None:
    """Fill the public module whose globals are `exports` from the family of this name.

    That happens when the module, or an operator `core::<name>_...`, is first looked at.
    """
    pattern = f"core::{name}_*"

    def load() -> None:
        getattr(np, name, None)  # NumPy's own may be lazy too, and here a fork waits for it
        family = import_module(f"tdispatch.operators.{name}")
        exports.update({key: getattr(family, key) for key in ("__all__", *family.__all__)})
        for hook in ("__getattr__", "__dir__"):  # which would slow every look-up
            exports.pop(hook, None)

    def get(attribute: str) -> Any:
        if attribute == "__all__" or not attribute.startswith("_"):
            registry.load(pattern)
        if attribute not in exports:
            raise AttributeError(f"module 'tdispatch.{name}' has no attribute {attribute!r}")
        return exports[attribute]

    def list_names() -> list[str]:
        registry.load(pattern)
        return list(exports)

    registry.deferred[pattern] = load
    exports.update(__getattr__=get, __dir__=list_names)


def imported_later(module: str, name: str) -> Callable[..., Any]:
    """A function of this module, which the first call imports."""

    def call(*args: Any) -> Any:
        with locked():
            function = getattr(import_module(module), name)
        return function(*args)

    return call

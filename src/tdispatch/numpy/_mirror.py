"""Modules that have all the names of one of NumPy's, each made when it is first asked for."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from tdispatch.numpy._functions import function_for, ufunc_for
from tdispatch.numpy._objects import OBJECTS

_PREFIX = "tdispatch."
# Every other module of NumPy's is there as it is.
_MIRRORED = ("numpy.linalg", "numpy.fft", "numpy.lib", "numpy.lib.stride_tricks")
# These take a tensor as they take anything, and give no array.
_AS_THEY_ARE = ("broadcast_shapes", "info", "iterable", "printoptions", "test")


def _counterpart(module: ModuleType, name: str) -> Any:
    value: Any = getattr(module, name)
    home = _PREFIX + module.__name__
    if isinstance(value, ModuleType):
        return import_module(f"{home}.{name}") if value.__name__ in _MIRRORED else value
    if module is np and name in OBJECTS:
        return OBJECTS[name]
    if not callable(value) or isinstance(value, type) or name in _AS_THEY_ARE or name[0] == "_":
        return value
    if name != (own := value.__name__) and vars(module).get(own) is value:
        return getattr(sys.modules[home], own)  # so that `np.abs is np.absolute`
    return (ufunc_for if isinstance(value, np.ufunc) else function_for)(value, home)


def mirror(names: dict[str, Any]) -> Callable[[str], Any]:
    """The `__getattr__` of the module whose globals these are."""
    module = import_module(names["__name__"].removeprefix(_PREFIX))

    def get(name: str) -> Any:
        return names.setdefault(name, _counterpart(module, name))

    public = [name for name in dir(module) if name[0] != "_"]
    names.update(__all__=getattr(module, "__all__", public), __dir__=lambda: dir(module))
    return get


class _Submodules:
    """Lets `import tdispatch.numpy.linalg` and `import tdispatch.numpy.random` work."""

    def find_spec(self, name: str, _path: Sequence[str] | None, _target: object = None) -> Any:
        theirs = name.removeprefix(_PREFIX)
        if not name.startswith(f"{__package__}.") or find_spec(theirs) is None:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        theirs = module.__name__.removeprefix(_PREFIX)
        if theirs in _MIRRORED:
            vars(module)["__getattr__"] = mirror(vars(module))
        else:
            sys.modules[module.__name__] = import_module(theirs)


def find_submodules() -> None:
    sys.meta_path.insert(0, _Submodules())

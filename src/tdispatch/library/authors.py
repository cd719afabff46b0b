"""Whose code a module is. `jit` searches the user's, and takes a library's as it comes."""

import sys
import sysconfig
from functools import lru_cache
from types import FunctionType, ModuleType

from tdispatch._core.base.packages import package_of

_ARRAY_LIBRARIES = {"tdispatch", "numpy", "scipy", "cupy", "jax", "dask", "torch"}
_INSTALLED = ("site-packages", "dist-packages")


def _is_pythons(module_name: object) -> bool:
    """A module of the user's may have the name of one of Python's, such as `code` or `trace`."""
    package = package_of(module_name)
    if package not in sys.stdlib_module_names or package == "__main__":
        return False
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or file.startswith(_standard_folders())


@lru_cache(maxsize=1)
def _standard_folders() -> tuple[str, ...]:
    return sysconfig.get_path("stdlib"), sys.base_prefix, sys.base_exec_prefix


def is_fixed(module_name: object) -> bool:
    """Whether its globals are taken never to change."""
    return package_of(module_name) in _ARRAY_LIBRARIES or _is_pythons(module_name)


def is_users(module_name: object, home: str) -> bool:
    """An installed module is the user's if it uses tdispatch, or is of the function's `home`."""
    package = package_of(module_name)
    if is_fixed(module_name):
        return False
    names = getattr(sys.modules.get(str(module_name)), "__dict__", {})
    if package == home or not any(part in str(names.get("__file__")) for part in _INSTALLED):
        return True
    return any(package_of(_module_of(value)) == "tdispatch" for value in list(names.values()))


def is_another_librarys(module_name: object) -> bool:
    """Whether it is neither the user's, nor Python's, nor our own."""
    is_ours = package_of(module_name) == "tdispatch"
    return not (is_ours or _is_pythons(module_name) or is_users(module_name, home=""))


def _module_of(value: object) -> object:
    if type(value) is ModuleType:
        return value.__name__
    return (value if type(value) in (type, FunctionType) else type(value)).__module__

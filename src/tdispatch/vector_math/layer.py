"""The key FastMath, its operators and its kernels, registered as a user's layer would be.

The one difference is that they come in as built-ins do, by a deferred registration. So `jit` trusts
them to do nothing but compute, and keeps its programs when they appear, even while it traces.
"""

from functools import partial

from tdispatch._core.base.keys import all_layers
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.cpu.rerouting import Rerouting
from tdispatch.library import Library, elementwise, keys, registry
from tdispatch.library.registry import Registration
from tdispatch.library.sources import caller
from tdispatch.vector_math.choice import Choice, choices, vector_bytes

KEY, NAMESPACE = "FastMath", "fast_math"

_library: Library | None = None  # from the first attempt on that found the names free
_is_complete = False


def ensure_registered() -> None:
    with locked():
        if not _is_complete:
            try:
                registry.deferred[NAMESPACE] = _register
                registry.load(NAMESPACE)
            finally:
                registry.deferred.pop(NAMESPACE, None)


def _register() -> None:
    """After an error or Ctrl-C, the next attempt starts over."""
    global _library, _is_complete
    if _library is None:
        keys.check_new_name(KEY, "key")
    else:
        _library.close()
    _library = Library(NAMESPACE, "FRAGMENT")
    if KEY not in all_layers():
        keys.register_key(KEY, above="CPU")
    for choice in choices(vector_bytes()):
        _add(_library, choice)
    _is_complete = True


def _add(library: Library, choice: Choice) -> None:
    name = choice.function.name
    elementwise(f"{NAMESPACE}::{name}", choice.ufunc, lib=library)
    registry.load(f"core::{name}")
    for form in (name, f"{name}.out", f"{name}_"):
        if f"core::{form}" in registry.operators:  # `special_expit` has only the first
            target = registry.operators[f"{NAMESPACE}::{form}"]
            kernel = Registration(target.name, caller(), partial(_rerouting, choice, target))
            library.impl(f"core::{form}", kernel, KEY)


def _rerouting(choice: Choice, target: Operator, _op: Operator) -> Kernel:
    return Rerouting(
        f"core::{choice.function.name}",
        choice.function.plain,
        target,
        KEY,
        float32="float32" in choice.dtypes,
        float64="float64" in choice.dtypes,
    )

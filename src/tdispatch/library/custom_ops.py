"""`custom_op`, and what it shares with the other decorators that define an operator."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from tdispatch._core.base.locking import locked
from tdispatch.errors import RegistrationError
from tdispatch.library import registry
from tdispatch.library.kernels import registration_at
from tdispatch.library.keys import canonical_keys
from tdispatch.library.libraries import Library, library_for, overload_name
from tdispatch.library.operators import Operator, OverloadPacket, get_operator
from tdispatch.library.sources import caller, calling_frame
from tdispatch.schema import infer_schema, parse_schema

if TYPE_CHECKING:
    from tdispatch.library.static_types import Defines, Typed

# For each operator that a decorator defined: the module that did so, and its library.
_decorated: dict[str, tuple[str | None, Library]] = {}


def define_anew(
    name: str, overloads: list[str], lib: Library | None, define: Callable[[Library], object]
) -> None:
    """Have `define` put `overloads`, of which `name` is the main one, in the library that it gets.

    What the calling module defined under this name before is closed first. So check all that can
    be checked beforehand: an error in `define` can't bring that back.
    """
    module = calling_frame().f_globals.get("__name__")
    with locked():
        owner = library_for(name, lib)
        if lib is None and name in _decorated and _decorated[name][0] == module:
            earlier = _decorated[name][1]
            clashes = [registry.operators.get(full_name) for full_name in overloads]
            if all(op is None or registry.definition_of(op).library is earlier for op in clashes):
                earlier.close()

        def add() -> None:
            define(owner)
            if lib is None:
                _decorated[name] = (module, owner)

        owner._atomically(add)


def documented(name: str, fn: object) -> Operator | OverloadPacket:
    """What a decorator returns: the overload that it names, or the packet with `fn`'s docstring."""
    found: Operator | OverloadPacket = get_operator(name)
    doc = getattr(fn, "__doc__", None)
    if "." not in name and doc and doc != partial.__doc__:
        found.__doc__ = doc
    return found


@overload
def custom_op(
    name: str,
    fn: None = None,
    /,
    *,
    mutates_args: Iterable[str] | str = (),
    device_types: str | Iterable[str] | None = None,
    schema: str | None = None,
    arrays: bool | None = None,
    lib: Library | None = None,
    tags: object = None,
) -> Defines: ...
@overload
def custom_op(
    name: str,
    fn: Callable[..., Any],
    /,
    *,
    mutates_args: Iterable[str] | str = (),
    device_types: str | Iterable[str] | None = None,
    schema: str | None = None,
    arrays: bool | None = None,
    lib: Library | None = None,
    tags: object = None,
) -> Typed[..., Any]: ...
def custom_op(
    name: str,
    fn: Callable[..., Any] | None = None,
    /,
    *,
    mutates_args: Iterable[str] | str = (),
    device_types: str | Iterable[str] | None = None,
    schema: str | None = None,
    arrays: bool | None = None,
    lib: Library | None = None,
    tags: object = None,
) -> Any:
    """Make a function the operator `name`, and its kernel on `device_types` or on every backend.

    The schema comes from its annotations, unless one is given. `mutates_args` names the arguments
    that it writes. Run again from the same module, the decorator replaces its earlier definition.
    `tags` is PyTorch's, and is ignored.
    """
    if not isinstance(name, str):
        raise TypeError("custom_op takes the operator's name first: @custom_op('namespace::name')")
    if not isinstance(mutates_args, Iterable):
        raise TypeError(f"mutates_args is a list of argument names, got {mutates_args!r}")
    if not isinstance(schema, str | None):
        raise TypeError(f"a schema is a str, got {type(schema).__name__}")
    name, targets = overload_name(name), canonical_keys(device_types)
    if isinstance(mutates_args, str) and mutates_args != "unknown":
        mutates_args = (mutates_args,)
    written = mutates_args if isinstance(mutates_args, str) else tuple(mutates_args)

    def decorate(fn: Callable[..., Any]) -> Any:
        if not callable(fn):
            raise TypeError(f"custom_op expects a function, got {type(fn).__name__}")
        text = infer_schema(fn, mutates_args=written) if schema is None else schema
        parsed = parse_schema(name + text[max(text.find("("), 0) :])
        declared = {argument.name for argument in parsed.arguments if argument.is_write}
        if written and not isinstance(written, str) and declared != set(written):
            raise RegistrationError(
                f"{name}: mutates_args names {sorted(written)}, but the schema marks "
                f"{sorted(declared)} as written, as in Tensor(a!)"
            )
        Operator(parsed)  # to refuse a default now, while any earlier definition still stands
        kernels = {key: registration_at(key, fn, caller(), arrays) for key in targets}

        def define(owner: Library) -> None:
            owner.define(parsed)
            for key, kernel in kernels.items():
                owner.impl(name, kernel, key)

        define_anew(name, [name], lib, define)
        return documented(name, fn)

    return decorate if fn is None else decorate(fn)

"""From an operator and arguments to the one overload that a call would run."""

from contextlib import suppress
from typing import Any

from tdispatch._core.base.keys import KeySet
from tdispatch.errors import RegistrationError
from tdispatch.library import registry
from tdispatch.library.operators import Operator, OverloadPacket, get_operator
from tdispatch.library.sources import name_of

_MOST_REFUSALS = 6


def find_operator(name: str) -> Operator | OverloadPacket:
    """As `get_operator`, but the namespace may be left out: "add", "linalg.inv", "blur.out"."""
    if "::" not in name:
        is_in_family = name.startswith(("linalg.", "fft.", "special."))
        short = name.replace(".", "_", 1) if is_in_family else name
        registry.load(f"core::{short}")
        names = (op.schema.name.partition("::") for op in list(registry.operators.values()))
        spaces = sorted({space for space, _, own in names if own == short.partition(".")[0]})
        if len(spaces) > 1 and "core" not in spaces:
            choices = " or ".join(f"{space}::{short}" for space in spaces)
            raise ValueError(f"{name!r} could be {choices}: give its namespace")
        name = f"{spaces[0] if len(spaces) == 1 else 'core'}::{short}"
    base, dot, overload = name.partition(".")
    packet: OverloadPacket = get_operator(base)
    if dot and overload not in packet.overloads():
        known = " and ".join(f"{base}.{known}" for known in packet.overloads())
        raise RegistrationError(f"{base} has no overload {overload!r}, only {known}")
    return getattr(packet, overload) if dot else packet


def select_overload(
    op: object, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Operator, tuple[Any, ...], KeySet]:
    """The overload, its arguments in schema order, and the call's keys. Runs no kernel."""
    if isinstance(op, str):
        op = find_operator(op)
    if isinstance(op, Operator):
        registry.check_defined(op)
        return (op, *op._bind(args, kwargs))
    if not isinstance(op, OverloadPacket):
        raise TypeError(f"expected an operator or its name, got {_not_an_operator(op)}")
    op._main()  # which loads it, or says that it was closed
    refusals = []
    for overload in op._overloads:
        try:
            return (overload, *overload._bind(args, kwargs))
        except TypeError as refusal:
            refusals.append(str(refusal))
    if "out" in kwargs and kwargs["out"] is None:  # as in a call, the same as no `out`
        return select_overload(op, args, {k: v for k, v in kwargs.items() if k != "out"})
    raise TypeError("\n".join(refusals[:_MOST_REFUSALS]))


def _not_an_operator(value: object) -> str:
    if not callable(value):
        return type(value).__name__
    text = f"the {type(value).__name__} {name_of(value)}"
    with suppress(RegistrationError):
        op = get_operator(f"core::{name_of(value)}")
        text += f". The operator is tdispatch.ops.core.{op.__name__}: {op.schema}"
    return text

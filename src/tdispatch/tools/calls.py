"""From an operator and arguments to the one overload that a call would run."""

from typing import Any

from tdispatch._core.keys import KeySet
from tdispatch.library.operators import Operator, OverloadPacket, get_operator
from tdispatch.library.sources import name_of


def select_overload(
    op: object, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Operator, tuple[Any, ...], KeySet]:
    """The overload, its arguments in schema order, and the call's keys. Runs no kernel."""
    if isinstance(op, str):
        op = get_operator(op)
    if isinstance(op, Operator):
        op._check_open()
        return (op, *op._bind(args, kwargs))
    if not isinstance(op, OverloadPacket):
        wraps = getattr(op, "__module__", "").startswith("tdispatch.")
        hint = ", a Python function that calls operators: see tdispatch.ops.core" * wraps
        raise TypeError(f"expected an operator or its name, got {name_of(op)}{hint}")
    op._main()  # which loads it, or says that it was closed
    refusals = []
    for overload in op._overloads:
        try:
            return (overload, *overload._bind(args, kwargs))
        except TypeError as refusal:
            refusals.append(str(refusal))
    raise TypeError("\n".join(refusals[:6]))

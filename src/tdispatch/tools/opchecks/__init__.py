"""`opcheck`: does an operator do what its schema, shape function and derivative say?"""

import warnings
from collections.abc import Sequence
from typing import Any


class OpCheckError(AssertionError):
    """An operator failed one of `opcheck`'s checks."""

    __module__ = "tdispatch.library"


def opcheck(
    op: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    *,
    raise_exception: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
) -> dict[str, Any]:
    """Call an operator on copies of these arguments, and check all that was registered for it.

    It finds undeclared writes and aliases, a shape function that disagrees with the kernel, an
    `out` left unfilled, forms or loaded backends that disagree, and a wrong derivative. The result
    has "SUCCESS" for each check that applied. A failed one raises `OpCheckError`, or without
    `raise_exception` has that error in the result. `rtol` and `atol` are for forms and backends.
    """
    from tdispatch.tools.opchecks import agreement, derivative, memory
    from tdispatch.tools.opchecks.trial import Trial

    if not isinstance(args, tuple | list):
        raise TypeError(f"opcheck takes the arguments as a tuple, got {type(args).__name__}")
    if not isinstance(kwargs, dict | None):
        raise TypeError(f"opcheck takes the keywords as a dict, got {type(kwargs).__name__}")
    trial = Trial(op, tuple(args), dict(kwargs or {}), rtol, atol)
    checks = {
        "test_schema": memory.check_schema,
        "test_out_is_filled": memory.check_out_is_filled,
        "test_shape_function": agreement.check_shape_function,
        "test_forms": agreement.check_forms,
        "test_backends": agreement.check_backends,
        "test_derivative": derivative.check_derivative,
    }
    results: dict[str, Any] = {}
    for name, check in checks.items():
        try:
            with warnings.catch_warnings(action="ignore"):  # the user's own call would give them
                if check(trial):
                    results[name] = "SUCCESS"
        except OpCheckError as error:
            if raise_exception:
                raise
            results[name] = error
    return results

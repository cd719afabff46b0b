"""`opcheck`: does an operator do what its schema, shape function and derivative say?"""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tdispatch._core.base.locking import locked
from tdispatch.errors import OpCheckError

if TYPE_CHECKING:
    from tdispatch.tools.opchecks.trial import Trial

Check = Callable[["Trial"], bool]  # returns whether it applied


def opcheck(
    op: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    *,
    test_utils: str | Sequence[str] | None = None,
    raise_exception: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
) -> dict[str, Any]:
    """Call an operator on copies of these arguments, and check all that was registered for it.

    It finds undeclared writes and aliases, a shape function that disagrees with the kernel, an
    `out` left unfilled, forms or loaded backends that disagree, and a wrong derivative or batching
    rule. The result has "SUCCESS" for each check that applied. A failed one raises `OpCheckError`,
    or without `raise_exception` has that error in the result. `rtol` and `atol` are for forms and
    backends.
    `test_utils` names the checks to run, by the result's names or by PyTorch's.
    """
    with locked():  # so that no child is forked with half a module
        from tdispatch.tools.opchecks import agreement, batching, derivative, memory
        from tdispatch.tools.opchecks.trial import Trial

    if not isinstance(args, tuple | list):
        raise TypeError(f"opcheck takes the arguments as a tuple, got {type(args).__name__}")
    if not isinstance(kwargs, dict | None):
        raise TypeError(f"opcheck takes the keywords as a dict, got {type(kwargs).__name__}")
    trial = Trial(op, tuple(args), dict(kwargs or {}), rtol, atol)
    checks: dict[str, Check] = {
        "test_schema": memory.check_schema,
        "test_out_is_filled": memory.check_out_is_filled,
        "test_shape_function": agreement.check_shape_function,
        "test_forms": agreement.check_forms,
        "test_backends": agreement.check_backends,
        "test_derivative": derivative.check_derivative,
        "test_batching_rule": batching.check_batching_rule,
    }
    results: dict[str, Any] = {}
    for name, check in (checks if test_utils is None else _chosen(test_utils, checks)).items():
        try:
            with warnings.catch_warnings(action="ignore"):  # the user's own call would give them
                if check(trial):
                    results[name] = "SUCCESS"
        except OpCheckError as error:
            if raise_exception:
                raise
            results[name] = error
    return results


def _chosen(names: str | Sequence[str], ours: dict[str, Check]) -> dict[str, Check]:
    from tdispatch.tools.opchecks import agreement

    def together(*checks: Check) -> Check:
        def run(trial: "Trial") -> bool:
            for check in checks:
                check(trial)
            return True  # PyTorch's result has every name that was asked for

        return run

    # What PyTorch compiles must agree with the plain call, as every other way to make it must here.
    other_ways = together(*(check for name, check in ours.items() if name != "test_schema"))
    pytorchs = {
        "test_schema": ours["test_schema"],
        "test_autograd_registration": together(ours["test_derivative"]),
        "test_faketensor": together(agreement.check_on_meta),
        "test_aot_dispatch_static": other_ways,
        "test_aot_dispatch_dynamic": other_ways,
    }
    if names == "ALL":
        return pytorchs
    known = ours | pytorchs
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, tuple | list) or not all(name in list(known) for name in names):
        raise ValueError(f"test_utils is 'ALL', or names among {', '.join(known)}. Got {names!r}")
    return {name: known[name] for name in names}

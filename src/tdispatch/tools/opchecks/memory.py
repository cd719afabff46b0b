"""What a kernel writes, shares and leaves alone."""

from itertools import combinations, product, starmap
from typing import Any

import numpy as np

from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.calls.dispatch import Operator
from tdispatch._core.protocols.export import on_host
from tdispatch._core.tensors.replayed_views import share_storage
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap
from tdispatch.library.entries import Resolver
from tdispatch.library.namespaces import ops
from tdispatch.library.registry import forms_of
from tdispatch.library.trees import leaves_of, map_leaves
from tdispatch.tools.opchecks.trial import Trial


def check_schema(trial: Trial) -> bool:
    """It writes and aliases only what its schema says."""
    values = trial.fresh()
    outputs = trial.outputs(trial.op, values)
    _check_writes(trial, trial.op, values)
    declared = {trial.op.schema.aliased_argument(result) for result in trial.op.schema.returns}
    raw = _raw_aliases(trial)
    for position, (argument, value) in enumerate(zip(trial.arguments, values, strict=True)):
        if position in declared or argument.is_write or argument.type.base != "Tensor":
            continue
        for label, output in outputs.items():
            if position in raw or any(_share(output, given) for given in tensors_in(value)):
                raise trial.error(
                    f"{label} is an alias of '{argument.name}', which the schema does not declare. "
                    f"Return a copy, or write Tensor(a) for both"
                )
    for (first, one), (second, other) in combinations(outputs.items(), 2):
        if declared <= {None} and _share(one, other):
            raise trial.error(f"{first} and {second} are aliases of each other. Return a copy")
    return True


def _check_writes(trial: Trial, form: Operator, values: list[Any]) -> None:
    for argument, before, after in zip(form.schema.arguments, trial.values, values, strict=False):
        if argument.is_write:
            continue
        for old, new in zip(tensors_in(before), tensors_in(after), strict=True):
            if old.device != "meta" and on_host(old).tobytes() != on_host(new).tobytes():
                raise trial.error(
                    f"the kernel of {form.name} writes to '{argument.name}', which the schema does "
                    "not declare. Name it in mutates_args, or write Tensor(a!) for it"
                )


def _share(one: Any, other: Any) -> bool:
    if not (isinstance(one, Tensor) and isinstance(other, Tensor)):
        return False
    if one.device == other.device == "cpu":
        return one is other or np.shares_memory(unwrap(one), unwrap(other))
    return share_storage(one, other)


def _raw_aliases(trial: Trial) -> set[int]:
    """The arguments of which an ndarray kernel returns views.

    The dispatcher copies such results, so only a call of the kernel itself shows them.
    """
    _, origin, kernel, _ = trial.op.table()[trial.backend]
    if trial.backend != "CPU" or forms_of(trial.op) or trial.case or origin == "fallback":
        return set()
    if kernel is None or not kernel.takes_arrays:
        return set()
    arrays = map_leaves(lambda x: unwrap(x) if isinstance(x, Tensor) else x, trial.fresh())
    count = sum(not argument.kwarg_only for argument in trial.arguments)
    names = [argument.name for argument in trial.arguments[count:]]
    try:
        returned = kernel.fn(*arrays[:count], **dict(zip(names, arrays[count:], strict=True)))
    except Exception:  # it needs what only the dispatcher gives, such as a keyset or 0-d arrays
        return set()
    return {
        position
        for position, value in enumerate(arrays)
        if any(starmap(np.shares_memory, product(_arrays_in(value), _arrays_in(returned))))
    }


def _arrays_in(value: Any) -> list[Any]:
    return [leaf for leaf in leaves_of(value) if isinstance(leaf, np.ndarray)]


def with_outs(trial: Trial, form: Operator, filler: int) -> list[Any]:
    """Arguments for an `out` form, with each `out` of the right shape and full of `filler`."""
    values = trial.fresh()[: sum(not argument.is_out for argument in trial.arguments)]
    for like in trial.results[: len(form.schema.arguments) - len(values)]:
        filled = np.full(like.shape, filler).astype(like.dtype)
        values.append(ops.core.asarray(filled, device=like.device))
    return values


def check_out_is_filled(trial: Trial) -> bool:
    """What an `out` holds afterwards does not depend on what it held before."""
    forms = [] if trial.backend == "Meta" else runnable(trial, trial.out_forms)
    for form in forms:
        runs = [with_outs(trial, form, filler) for filler in (0, 101)]
        for values in runs:
            trial.attempt(form.name, form, values)
        _check_writes(trial, form, runs[0])
        for argument, first, second in zip(form.schema.arguments, *runs, strict=True):
            if not argument.is_out:
                continue
            kept = (on_host(first) == 0) & (on_host(second) == np.array(101).astype(second.dtype))
            if kept.any():
                index = tuple(np.argwhere(kept)[0].tolist())
                raise trial.error(
                    f"the kernel of {form.name} leaves {kept.sum()} of the {kept.size} elements of "
                    f"'{argument.name}' unfilled, the first at {index}"
                )
    return bool(forms)


def runnable(trial: Trial, forms: list[Operator]) -> list[Operator]:
    """Those that have a kernel here, and only single tensors as their `out`."""
    return [
        form
        for form in forms
        if Resolver(form).at_backend(trial.backend).origin != "missing"
        if all(argument.type == "Tensor" for argument in form.schema.arguments if argument.is_out)
    ]

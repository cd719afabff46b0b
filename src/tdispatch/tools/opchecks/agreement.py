"""Other ways to make the same call give the same: on meta, by another form, on another backend."""

from typing import Any

from tdispatch._core.base.keys import as_device
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.backends.registration import by_type
from tdispatch.errors import MissingDtypeError, MissingKernelError
from tdispatch.tools.opchecks.memory import runnable, with_outs
from tdispatch.tools.opchecks.trial import Trial


def check_shape_function(trial: Trial) -> bool:
    has_rule = trial.op.table()["Meta"].origin == "kernel"
    if trial.backend == "Meta" or not has_rule:
        return False
    found = trial.attempt("the shape function", trial.op, trial.on(as_device("meta")))
    trial.compare(found, "the shape function", values=False)
    return True


def check_on_meta(trial: Trial) -> bool:
    """Unlike `check_shape_function`, this fails if results can't be had on meta at all."""
    if not trial.op.schema.returns:
        return check_shape_function(trial)
    try:
        found = trial.attempt("the call on meta", trial.op, trial.on(as_device("meta")))
    except MissingKernelError as error:
        raise trial.error(f"it does not run on meta: {error}") from error
    trial.compare(found, "the call on meta", values=False)
    return True


def check_forms(trial: Trial) -> bool:
    outs = [form for form in runnable(trial, trial.out_forms) if form is not trial.op]
    calls = [(form, with_outs(trial, form, 0)) for form in outs]
    for form in runnable(trial, trial.other_forms):
        values = trial.fresh()[: len(form.schema.arguments)]
        if not form.schema.arguments[0].is_write or _holds_the_result(values[0], trial):
            calls.append((form, values))
    for form, values in calls:
        trial.compare(trial.attempt(form.name, form, values), form.name, values=trial.has_values)
    return bool(calls)


def _holds_the_result(target: Any, trial: Trial) -> bool:
    results = [(x.shape, x.dtype) for x in trial.results]
    return isinstance(target, Tensor) and results == [(target.shape, target.dtype)]


def check_backends(trial: Trial) -> bool:
    """Only backends that are loaded: nothing is imported, and no GPU is woken, for this."""
    if trial.backend == "Meta":
        return False
    is_unique = trial.has_values and not (trial.case and trial.case.invariant)
    table, checked = trial.op.table(), False
    for backend in list(by_type.values()):
        if backend.name in ("Meta", trial.backend) or table[backend.name].origin == "missing":
            continue
        if backend.mixes_with_cpu:  # which of the arguments would be its own is not known
            continue
        try:
            values = trial.on(backend.device())
            for result in trial.results:
                backend.own_dtype(result.dtype)
        except TypeError:  # it takes no data from the host, or lacks a dtype
            continue
        who = f"the backend {backend.name}"
        try:
            trial.compare(trial.attempt(who, trial.op, values), who, values=is_unique)
            checked = True
        except (MissingKernelError, MissingDtypeError):  # for an operator that this one calls
            continue
    return checked

"""Other ways to make the same call give the same: on meta, by another form, on another backend."""

from typing import Any

from tdispatch._core.callbacks import tensors_in
from tdispatch._core.keys import as_device
from tdispatch._core.tensor import Tensor
from tdispatch.backends import discovery
from tdispatch.errors import MissingKernelError
from tdispatch.library.operators import Operator
from tdispatch.tools.opchecks.memory import runnable, with_outs
from tdispatch.tools.opchecks.trial import Trial


def _outputs(trial: Trial, who: str, form: Operator, values: list[Any]) -> dict[str, Any]:
    try:
        return trial.outputs(form, values)
    except MissingKernelError:
        raise
    except Exception as error:
        raise trial.error(f"{who} raises {type(error).__name__}: {error}") from error


def check_shape_function(trial: Trial) -> bool:
    has_rule = trial.op.table()["Meta"].origin == "kernel"
    if trial.backend == "Meta" or not has_rule:
        return False
    found = _outputs(trial, "the shape function", trial.op, trial.on(as_device("meta")))
    trial.compare(found, "the shape function", values=False)
    return True


def check_forms(trial: Trial) -> bool:
    has_values, checked = trial.backend != "Meta", False
    for form in runnable(trial, trial.out_forms):
        if form is not trial.op:
            found = _outputs(trial, form.name, form, with_outs(trial, form, 0))
            trial.compare(found, form.name, values=has_values)
            checked = True
    for form in runnable(trial, trial.other_forms):
        values = trial.fresh()[: len(form.schema.arguments)]
        if not form.schema.arguments[0].is_write or _fits(values[0], trial):
            trial.compare(_outputs(trial, form.name, form, values), form.name, values=has_values)
            checked = True
    return checked


def _fits(target: Any, trial: Trial) -> bool:
    results = tensors_in(list(trial.expected.values()))
    return isinstance(target, Tensor) and [(x.shape, x.dtype) for x in results] == [
        (target.shape, target.dtype)
    ]


def check_backends(trial: Trial) -> bool:
    """Only backends that are loaded: nothing is imported, and no GPU is woken, for this."""
    case, checked = trial.case, False
    is_unique = case is None or not (case.unset or case.invariant)
    for backend in [] if trial.backend == "Meta" else list(discovery.by_type.values()):
        if (
            backend.name in ("Meta", trial.backend)
            or trial.op.table()[backend.name].origin == "missing"
        ):
            continue
        try:
            values = trial.on(backend.device())
            for output in tensors_in(list(trial.expected.values())):
                backend.own_dtype(output.dtype)
        except TypeError:  # it takes no data from the host, or lacks a dtype
            continue
        who = f"the backend {backend.name}"
        try:
            trial.compare(_outputs(trial, who, trial.op, values), who, values=is_unique)
            checked = True
        except MissingKernelError:  # of an operator that this one calls
            continue
    return checked

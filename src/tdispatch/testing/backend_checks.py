"""The checks that hold a backend against the CPU. Each returns how many calls were valid."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES
from tdispatch.errors import MissingDtypeError
from tdispatch.library.trees import map_leaves
from tdispatch.testing.checks import Sample, as_function, assert_same_results, each_call
from tdispatch.testing.outcomes import (
    Outcome,
    arrays_of,
    assert_same,
    assert_same_refusal,
    leaves_of,
    on_device,
    run,
    to_numpy,
)
from tdispatch.testing.samples import Call, Case

# What a backend raises to say that it can't do something.
CLEAR_REFUSALS = (td.MissingKernelError, MissingDtypeError)


def check_on_backend(
    case: Case,
    device: str,
    dtypes: Sequence[str] = NAMES,
    seeds: int = 4,
    refusals: list[Exception] | None = None,
    held: Sequence[str] | None = None,
) -> int:
    """Values, dtypes and errors are the CPU's, and so is what a write to a result changes.

    Calls that need a dtype beyond `held`, by default `dtypes`, are left out. Those that the backend
    refuses go to `refusals`, if that is given.
    """

    def check(sample: Sample) -> bool:
        expected, call = run(case.op, _on_cpu(sample())), sample()
        used = {x.dtype.name for x in arrays_of((expected.call, expected.returned))}
        if not used <= set(held or dtypes) or (case.orders and _has_complex(call)):
            return False
        found = run(case.op, _placed(case, call, device))
        if isinstance(found.error, MissingDtypeError):
            if expected.error is None:
                raise found.error
            return False
        fetched = _fetched(found)
        if fetched.error is None and _may_go_unnoticed(case, sample, expected.error, found):
            return False
        if assert_same_refusal(fetched, expected):
            return False
        assert_same_results(case, fetched, expected, exact=False)
        places = {x.device for x in arrays_of((found.call, found.returned))}
        if len(places) == 1:
            _assert_same_writes(found, expected)
        else:
            assert _names_a_device(case) or not arrays_of(call), f"the tensors are on {places}"
        return True

    return each_call(case, dtypes, seeds, _collecting(check, refusals))


def _collecting(
    check: Callable[[Sample], bool], refusals: list[Exception] | None
) -> Callable[[Sample], bool]:
    def collect(sample: Sample) -> bool:
        try:
            return check(sample)
        except CLEAR_REFUSALS as refusal:
            if refusals is None:
                raise
            refusals.append(refusal)
            return False

    return collect


def _on_cpu(call: Call) -> Call:
    """In C order, as arrays arrive on another device."""
    plain = map_leaves(lambda x: x.copy() if isinstance(x, np.ndarray) else x, tuple(call))
    return on_device(Call(*plain), "cpu")


def _names_a_device(case: Case) -> bool:
    return any(argument.name == "device" for argument in case.op.schema.arguments)


def _placed(case: Case, call: Call, device: str) -> Call:
    if _names_a_device(case) and not arrays_of(call):
        call.kwargs["device"] = device
    return on_device(call, device)


def _has_complex(call: Call) -> bool:
    return any(np.iscomplexobj(leaf) for leaf in leaves_of(call))


def _fetched(outcome: Outcome) -> Outcome:
    """The same with its tensors on the host. That is when a lazy backend raises."""

    def fetch(value: Any) -> Any:
        if isinstance(value, tuple) and type(value) is not tuple:
            return tuple(map(fetch, value))
        return td.asarray(to_numpy(value)) if isinstance(value, td.Tensor) else value

    both = (tuple(outcome.call), outcome.returned)
    brought = run(lambda: map_leaves(fetch, both), Call((), {}))
    if brought.error is not None:
        return outcome._replace(error=outcome.error or brought.error)
    return outcome._replace(call=Call(*brought.returned[0]), returned=brought.returned[1])


def _may_go_unnoticed(case: Case, sample: Sample, error: Exception | None, found: Outcome) -> bool:
    """Whether values were at fault, which a device can't report without being waited for.

    An index out of range has to be noticed wherever indices can be looked at, now or later.
    """
    if error is None or case.reads_values:
        return False
    if run(case.op, _placed(case, sample(), "meta")).error is not None:
        return False
    tensors = arrays_of(found.call)
    return not isinstance(error, IndexError) or not any(
        x.device.backend.lazy or x.device.backend.can_peek(x.array) for x in tensors
    )


def _assert_same_writes(found: Outcome, expected: Outcome) -> None:
    """A write to a view reaches its base or is refused. A write to a copy reaches nothing."""
    results = arrays_of(found.returned), arrays_of(expected.returned)
    if not arrays_of(found.call) or not any(x.size for x in results[0]):
        return
    for ours, theirs in zip(*results, strict=True):
        if theirs.numpy().flags.writeable:
            with suppress(ValueError, *CLEAR_REFUSALS):
                ours[...] = 77
                theirs[...] = 77
    try:
        assert_same(arrays_of(found.call), arrays_of(expected.call))
    except AssertionError as error:
        raise AssertionError(
            "a write to the result changes other things than on the CPU"
        ) from error


def check_gradients_on_backend(
    case: Case,
    device: str,
    dtypes: Sequence[str] = ("float64", "complex128"),
    seeds: int = 2,
    refusals: list[Exception] | None = None,
    held: Sequence[str] = NAMES,
) -> int:
    """Gradients are the CPU's."""

    def gradients(call: Call) -> Any:
        function, inputs = as_function(case, call)
        outputs = [y for y in function(*(x.copy() for x in inputs)) if y.requires_grad]
        weights = [
            td.asarray(np.cos(np.arange(y.size)).reshape(y.shape), y.dtype, y.device)
            for y in outputs
        ]
        return td.autograd.grad(outputs, inputs, weights, materialize_grads=True) if outputs else ()

    def check(sample: Sample) -> bool:
        on_cpu = run(case.op, on_device(sample(), "cpu"))
        if case.unset or on_cpu.error is not None or (case.orders and _has_complex(sample())):
            return False
        if any(x.dtype.name not in held for x in arrays_of((on_cpu.call, on_cpu.returned))):
            return False
        with warnings.catch_warnings(action="ignore"):
            expected = gradients(on_device(sample(), "cpu"))
            assert_same(gradients(on_device(sample(), device)), expected)
        return bool(expected)

    return each_call(case, dtypes, seeds, _collecting(check, refusals), smooth=True)

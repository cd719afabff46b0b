"""The checks that hold a backend against the CPU. Each returns how many calls were valid."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES
from tdispatch.library.trees import map_leaves
from tdispatch.testing.checks import (
    Sample,
    about,
    as_function,
    assert_same_results,
    each_call,
    forms_agree,
    noted,
)
from tdispatch.testing.outcomes import (
    Outcome,
    arrays_of,
    assert_same,
    assert_same_refusal,
    has_complex,
    on_device,
    run,
    to_numpy,
)
from tdispatch.testing.refusals import is_clear_refusal
from tdispatch.testing.samples import Call, Case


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
        if not _dtypes_in(expected) <= set(held or dtypes) or _orders_complex(sample):
            return False
        found = run(case.op, _placed(case, call, device), (Exception,))
        if found.error is not None and is_clear_refusal(found.error):
            if expected.error is None:
                raise found.error
            return False
        fetched = _fetched(found)
        is_unlike_numpy = fetched.error is None or isinstance(fetched.error, RuntimeError)
        if is_unlike_numpy and _is_the_librarys_matter(case, sample, expected.error, found):
            return False
        if fetched.error is not None and expected.error is None:
            raise fetched.error
        if assert_same_refusal(fetched, expected):
            return False
        assert_same_results(case, fetched, expected, exact=False)
        places = {x.device for x in arrays_of((found.call, found.returned))}
        if len(places) == 1:
            _assert_same_writes(found, expected)
        elif not any(place.backend.mixes_with_cpu for place in places):  # results may be on either
            assert _names_a_device(case) or not arrays_of(call), f"the tensors are on {places}"
        return True

    return each_call(case, dtypes, seeds, _collecting(check, refusals))


def _collecting(
    check: Callable[[Sample], bool], refusals: list[Exception] | None
) -> Callable[[Sample], bool]:
    def collect(sample: Sample) -> bool:
        try:
            return check(sample)
        except Exception as error:
            if refusals is None or (refusal := _refusal_behind(error)) is None:
                raise
            refusals.append(noted(refusal, sample))
            return False

    return collect


def _refusal_behind(error: Exception) -> Exception | None:
    """`assert_same_refusal` reports an error that it did not expect as its own error's cause."""
    cause = error.__cause__ if isinstance(error, AssertionError) else error
    return cause if isinstance(cause, Exception) and is_clear_refusal(cause) else None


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


def _orders_complex(sample: Sample) -> bool:
    """A library may refuse that, or have an order of its own."""
    return sample.case.orders and has_complex(sample())


def _dtypes_in(outcome: Outcome) -> set[str]:
    return {x.dtype.name for x in arrays_of((outcome.call, outcome.returned))}


def _fetched(outcome: Outcome) -> Outcome:
    """The same with its tensors on the host. That is when a lazy backend raises."""

    def fetch(value: Any) -> Any:
        if isinstance(value, tuple) and type(value) is not tuple:
            return tuple(map(fetch, value))
        return td.asarray(to_numpy(value)) if isinstance(value, td.Tensor) else value

    both = (tuple(outcome.call), outcome.returned)
    brought = run(lambda: map_leaves(fetch, both), Call((), {}), (Exception,))
    if brought.error is not None:
        return outcome._replace(error=outcome.error or brought.error)
    return outcome._replace(call=Call(*brought.returned[0]), returned=brought.returned[1])


def _is_the_librarys_matter(
    case: Case, sample: Sample, error: Exception | None, found: Outcome
) -> bool:
    """Whether values were at fault, which a device can't report without being waited for.

    Then a library may raise its own RuntimeError, or nothing. But an index out of range has to be
    an IndexError wherever indices can be looked at, now or later.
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
            with about("a write to the result"):
                if _takes_a_write(ours):
                    theirs[...] = 77
    with about("the arguments after a write to the result"):
        assert_same(arrays_of(found.call), arrays_of(expected.call))


def _takes_a_write(x: Any) -> bool:
    try:
        x[...] = 77
    except Exception as error:
        if not isinstance(error, ValueError) and not is_clear_refusal(error):
            raise
        return False
    return True


def check_strides_on_backend(case: Case, device: str, dtypes: Sequence[str], seeds: int) -> int:
    """Arrays arrive on a device in C order. Here each is every other element of a longer one."""

    def spaced(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if not value.ndim:
            return td.asarray(value, device=device)
        wide = np.zeros((*value.shape[:-1], 2 * value.shape[-1]), value.dtype)
        wide[..., 1::2] = value
        return td.asarray(wide, device=device)[..., 1::2]

    def check(sample: Sample) -> bool:
        expected = _fetched(run(case.op, on_device(sample(), device), (Exception,)))
        if expected.error is not None or run(case.op, _on_cpu(sample())).error is not None:
            return False
        with about("a call on strided views"):
            found = _fetched(run(case.op, Call(*map_leaves(spaced, tuple(sample())))))
            if not assert_same_refusal(found, expected):
                assert_same_results(case, found, expected, exact=False)
        return True

    return each_call(case, dtypes, seeds, _collecting(check, []))  # a backend may have no slices


def check_forms_on_backend(
    case: Case, device: str, dtypes: Sequence[str], seeds: int, refusals: list[Exception]
) -> int:
    """The `out=` and in-place forms give what the functional one does."""

    def check(sample: Sample) -> bool:
        return not _orders_complex(sample) and forms_agree(sample, device)

    return each_call(case, dtypes, seeds, _collecting(check, refusals))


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
        if case.unset or on_cpu.error is not None or _orders_complex(sample):
            return False
        if not _dtypes_in(on_cpu) <= set(held):
            return False
        with warnings.catch_warnings(action="ignore"), about("the gradient"):
            expected = gradients(on_device(sample(), "cpu"))
            assert_same(gradients(on_device(sample(), device)), expected)
        return bool(expected)

    return each_call(case, dtypes, seeds, _collecting(check, refusals), smooth=True)

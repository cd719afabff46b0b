"""The checks that every built-in passes. Each raises AssertionError with the call that failed."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES
from tdispatch.library.trees import map_leaves
from tdispatch.schema.model import out_names
from tdispatch.testing.draws import Draw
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


class Sample(NamedTuple):
    """Makes the same call each time, on fresh arrays."""

    case: Case
    seed: int
    dtype: str
    smooth: bool

    def __call__(self) -> Call:
        with warnings.catch_warnings(action="ignore"):
            return self.case.sample(Draw(self.case.name, self.seed, self.dtype, smooth=self.smooth))


def each_call(
    case: Case,
    dtypes: Sequence[str],
    seeds: int,
    check: Callable[[Sample], bool],
    smooth: bool = False,
) -> int:
    """Returns how many of the calls `check` found valid."""
    valid = 0
    for dtype in dtypes:
        for seed in range(seeds):
            sample = Sample(case, seed, dtype, smooth)
            try:
                valid += check(sample)
            except Exception as error:
                args, kwargs = sample()
                note = f"in core::{case.name} with args {args!r} and kwargs {kwargs!r}"
                noted(error, sample).add_note(note)
                raise
    return valid


def _require_valid(case: Case, count: int) -> None:
    if not count:
        raise AssertionError(f"no sample of core::{case.name} is a valid call")


def noted(error: Exception, sample: Sample) -> Exception:
    """The error with its call, for `sample_of`."""
    vars(error)["_sample"] = sample
    return error


def sample_of(error: Exception) -> Sample | None:
    return vars(error).get("_sample")


@contextmanager
def about(subject: str) -> Iterator[None]:
    """An error that leaves this concerns something other than the plain result."""
    try:
        yield
    except Exception as error:
        error.add_note(f"in {subject}")
        vars(error).setdefault("_subject", subject)
        raise


def subject_of(error: Exception) -> str:
    return str(vars(error).get("_subject", ""))


def assert_same_results(case: Case, found: Outcome, expected: Outcome, exact: bool) -> None:
    with about("the arguments after the call"):
        assert_same(arrays_of(found.call), arrays_of(expected.call), exact=exact)
    values = not case.unset and (exact or case.invariant is None)
    assert_same(found.returned, expected.returned, exact=exact, values=values)
    if case.invariant is not None and not exact:
        with warnings.catch_warnings(action="ignore"):
            ours, theirs = (
                case.invariant(np, map_leaves(to_numpy, _plain(outcome.returned)))
                for outcome in (found, expected)
            )
        assert_same(ours, theirs)


def _plain(returned: Any) -> Any:
    return tuple(returned) if isinstance(returned, tuple) else returned


def check_against_numpy(case: Case, seeds: int = 12) -> None:
    """On the CPU: values, dtypes, errors, warnings, and what is a view."""

    def check(sample: Sample) -> bool:
        found, expected = run(case.op, on_device(sample(), "cpu")), run(case.on_numpy, sample())
        if assert_same_refusal(found, expected):
            assert_same(arrays_of(found.call), arrays_of(sample()), exact=True)
            return False
        assert_same_results(case, found, expected, case.exact)
        if case.exact and all(x.size for x in arrays_of(found.call)):
            assert found.warned == expected.warned, f"warned {found.warned}, not {expected.warned}"
        assert _sharing(found) == _sharing(expected), "a view and a copy are not where NumPy's are"
        return True

    _require_valid(case, each_call(case, NAMES, seeds, check))


def _sharing(outcome: Outcome) -> list[bool]:
    return [
        np.shares_memory(to_numpy(result), to_numpy(given))
        for result in leaves_of(outcome.returned)
        for given in arrays_of(outcome.call)
    ]


def check_on_meta(case: Case, seeds: int = 6) -> None:
    """Shapes, dtypes and errors are the CPU's, where they don't depend on values."""

    def check(sample: Sample) -> bool:
        expected = run(case.op, on_device(sample(), "cpu"))
        found = run(case.op, on_device(sample(), "meta"))
        if expected.error is not None and found.error is None:
            # Then values were at fault, so the CPU takes other values in the same shapes.
            benign = run(case.op, on_device(_with_benign_values(case, sample()), "cpu"))
            assert benign.error is None, f"meta took what the CPU refuses with {benign.error!r}"
            return False
        if assert_same_refusal(found, expected):
            return False
        assert_same(found.returned, expected.returned, values=False)
        return True

    _require_valid(case, each_call(case, NAMES, seeds, check))


def _with_benign_values(case: Case, call: Call) -> Call:
    def replace(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return abs(value) if type(value) is int and case.name == "pow" else value
        benign = np.zeros_like(value)
        if value.ndim > 1 and value.dtype.kind in "fc":
            benign += np.eye(*value.shape[-2:], dtype=value.dtype)
        return benign

    return Call(*map_leaves(replace, tuple(call)))


def check_forms(
    case: Case, device: str = "cpu", dtypes: Sequence[str] = NAMES, seeds: int = 5
) -> None:
    """The `out=` and in-place forms of a structured operator give what the functional one does."""
    _require_valid(case, each_call(case, dtypes, seeds, lambda sample: forms_agree(sample, device)))


def forms_agree(sample: Sample, device: str) -> bool:
    """The same for one call. False if it is not valid."""
    case, forms = sample.case, sample.case.forms
    assert forms is not None, f"core::{case.name} is not structured"
    if run(case.op, on_device(sample(), "cpu")).error is not None:
        return False
    expected = run(case.op, on_device(sample(), device))
    if expected.error is not None:
        return False
    results = leaves_of(expected.returned)
    names = out_names(forms.out.schema)
    for resized in (False, True):
        with about("the out= form"):
            outs = [
                td.empty(0 if resized else x.shape, dtype=x.dtype, device=device) for x in results
            ]
            args, kwargs = on_device(sample(), device)
            found = run(forms.out, Call(args, kwargs | dict(zip(names, outs, strict=True))))
            assert_same_refusal(found, expected)
            pairs = zip(leaves_of(found.returned), outs, strict=True)
            assert all(x is y for x, y in pairs), "it returns another tensor than `out`"
            assert_same(outs, results)
    for inplace in forms.others[1:]:
        with about("the in-place form"):
            found = run(inplace, on_device(sample(), device))
            target = found.call.args[0]
            if isinstance(target, td.Tensor) and (target.shape, target.dtype) == (
                results[0].shape,
                results[0].dtype,
            ):
                assert_same_refusal(found, expected)
                assert_same(target, results[0])
    return True


def as_function(case: Case, call: Call) -> tuple[Callable[..., list[Any]], tuple[Any, ...]]:
    """The call as a function of its floating tensors, which gives its results and what it wrote."""
    inputs = tuple(x for x in arrays_of(call) if x.dtype.kind in "fc")

    def function(*tensors: Any) -> list[Any]:
        by_id = {id(old): new for old, new in zip(inputs, tensors, strict=True)}
        args, kwargs = map_leaves(lambda value: by_id.get(id(value), value), tuple(call))
        returned = case.op(*(case.prepare(td, *args) if case.prepare else args), **kwargs)
        if returned is None:
            return [args[0]]
        return arrays_of(case.invariant(td, returned) if case.invariant else returned)

    return function, tuple(td.asarray(x, requires_grad=True) for x in inputs)


def check_gradients(case: Case, seeds: int = 4) -> None:
    """First and second derivatives against finite differences. Some sample must have them."""

    def check(sample: Sample) -> bool:
        if case.unset or run(case.op, on_device(sample(), "cpu")).error is not None:
            return False
        function, inputs = as_function(case, on_device(sample(), "cpu"))
        if not inputs:
            return False
        with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
            td.autograd.gradcheck(function, inputs)
            td.autograd.gradgradcheck(function, inputs)
            return any(y.requires_grad and y.size for y in function(*(x.copy() for x in inputs)))

    if not each_call(case, ("float64", "complex128"), seeds, check, smooth=True):
        raise AssertionError(f"no sample of core::{case.name} has a gradient to check")

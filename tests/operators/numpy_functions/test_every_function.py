"""Each sample call: against NumPy, by finite differences, under the transforms, on a backend."""

import re
import warnings

import numpy as np
import pytest
from backends.libraries import strict
from numpy.testing import assert_allclose
from numpy_calls import ARRAYS, MAPPED, ON_CPU, READING, arguments_of, calls, evaluate

import tdispatch as td
import tdispatch.numpy as tnp

EVERY = calls(MAPPED, READING, ON_CPU)


def arrays_for(call, convert):
    return {name: convert(ARRAYS[name].copy()) for name in arguments_of(call)}


def tracked(array):
    return td.asarray(array, requires_grad=array.dtype.kind in "fc")


def on_host(x):
    return np.asarray(x.detach().to_device("cpu") if type(x) is td.Tensor else x)


def assert_same(found, expected, tolerance=1e-12):
    for ours, theirs in zip(found, expected, strict=True):
        ours, theirs = on_host(ours), on_host(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def as_function(call, namespace):
    """Of the call's inexact arrays. It returns the tensors among its results."""
    given = arrays_for(call, td.asarray)
    names = [name for name, x in given.items() if x.dtype.kind in "fc"]

    def function(*floats):
        results = evaluate(call, namespace, given | dict(zip(names, floats, strict=True)))
        return [x for x in results if type(x) is td.Tensor]

    return function, [given[name] for name in names]


@pytest.mark.parametrize("call", EVERY)
def test_numpys_function_gives_numpys_values_as_tensors_while_recorded(call):
    expected = evaluate(call, np, arrays_for(call, np.asarray))
    found = evaluate(call, np, arrays_for(call, tracked))
    assert_same(found, expected)
    if not any(text in call for text in ("v >", "m >")):  # which gives a plain tensor
        assert not any(isinstance(x, np.ndarray) for x in found)


@pytest.mark.parametrize("call", [call for call in EVERY if not re.search("_like|written", call)])
def test_one_recorded_tensor_may_come_with_ndarrays(call):
    arrays = arrays_for(call, np.asarray)
    expected = evaluate(call, np, arrays)
    for name, array in arrays.items():
        assert_same(evaluate(call, tnp, arrays | {name: tracked(array)}), expected)


@pytest.mark.parametrize("call", EVERY)
def test_ours_gives_numpys_values_and_dtypes_or_fails_where_numpy_does(call):
    compared = 0
    for dtype, tolerance in (("float64", 1e-12), ("float32", 2e-4), ("int32", 1e-9)):

        def cast(x, dtype=dtype):
            scaled = np.asarray(np.nan_to_num(x) * 10) if dtype == "int32" else x
            return scaled.astype(dtype) if x.dtype == float else x

        with warnings.catch_warnings(action="ignore"):
            try:
                expected = evaluate(call, np, arrays_for(call, cast))
            except (TypeError, ValueError, OverflowError):
                continue
            found = evaluate(call, tnp, arrays_for(call, lambda x: td.asarray(cast(x))))
        assert not any(isinstance(x, np.ndarray | np.generic) for x in found)
        assert_same(found, expected, tolerance)
        compared += 1
    assert compared


@pytest.mark.parametrize("call", EVERY)
def test_first_and_second_derivatives_along_a_line_are_the_finite_differences(call):
    function, start = as_function(call, np)
    rng = np.random.default_rng(0)
    steps = [rng.uniform(-1, 1, x.shape) * (1 + 0.7j if x.dtype.kind == "c" else 1) for x in start]

    def loss(t):
        total = 0 * t
        for x in function(*(x + t * step for x, step in zip(start, steps, strict=True))):
            if x.dtype.kind in "fc":
                x = td.where(td.isnan(x), 0, x)
                total = total + td.sum(td.sin(x.real + x.imag + np.arange(x.size).reshape(x.shape)))
        return total

    slope = td.grad(loss)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a constant loss
        for f in (lambda t: td.value_and_grad(loss)(t)[0], slope):
            difference = (f(1e-6) - f(-1e-6)) / 2e-6
            exact = td.grad(slope if f is slope else loss)(0.0)
            assert float(exact) == pytest.approx(float(difference), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("call", calls(MAPPED))
def test_under_vmap_numpys_function_gives_what_a_loop_gives(call):
    function, start = as_function(call, np)
    examples = [[x * scale for x in start] for scale in (1, 0.93)]
    looped = [as_function(call, tnp)[0](*example) for example in examples]
    found = td.vmap(function)(*map(td.stack, zip(*examples, strict=True)))
    assert_same(found, list(map(td.stack, zip(*looped, strict=True))), 1e-10)


@pytest.mark.parametrize("call", calls(MAPPED))
def test_under_jit_ours_replays_on_other_values(call):
    function, start = as_function(call, tnp)
    jitted = td.jit(lambda *floats: function(*floats), strict=True)
    for scale in (1, 1, 1, 0.99):
        example = [x * scale for x in start]
        assert_same(jitted(*example), function(*example), 0)
    assert jitted.replays == 2


@pytest.fixture(scope="module")
def toy():
    with strict():
        yield "toy"


@pytest.mark.parametrize("call", calls(MAPPED, READING))
def test_on_another_backend_numpys_function_needs_nothing_but_the_standard(call, toy):
    expected = evaluate(call, np, arrays_for(call, np.asarray))
    found = evaluate(call, np, arrays_for(call, lambda x: td.asarray(x, device=toy)))
    assert all(x.device == toy for x in found if type(x) is td.Tensor)
    assert_same(found, expected, 1e-10)

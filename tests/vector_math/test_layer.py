"""`fast_math` as users meet it. Where this machine has no vector code, results are NumPy's."""

import asyncio
import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest
from replays import assert_replays, bits, drawn, outcome, replayed, warmed

import tdispatch as td
from tdispatch.vector_math.choice import choices, vector_bytes
from tdispatch.vector_math.functions import FUNCTIONS

CHOSEN = {choice.function.name: choice for choice in choices(vector_bytes())}
VALUES = np.random.default_rng(0).uniform(0.1, 0.9, 600)

needs_vector_code = pytest.mark.skipif("sin" not in CHOSEN, reason="this machine has none")


def fast(name, *arrays):
    """What the layer should give, by the ufunc that it should choose."""
    plain = next(function.plain for function in FUNCTIONS if function.name == name)
    is_chosen = name in CHOSEN and plain(*arrays).dtype.name in CHOSEN[name].dtypes
    return (CHOSEN[name].ufunc if is_chosen else plain)(*arrays)


def same(tensor, array):
    return bits(tensor) == bits(td.asarray(array))


def is_fast_now():
    return not same(td.sin(td.asarray(VALUES)), np.sin(VALUES))


def in_fresh_process(program):
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_each_form_of_a_function_runs_the_chosen_loop(function, dtype):
    name = function.name
    arrays = [(VALUES + (name == "acosh")).astype(dtype), np.resize(dtype([3, 1.7]), 600)]
    arrays = arrays[: function.plain.nin]
    op, expected = getattr(td.ops.core, name), fast(name, *arrays)
    tensors = [td.asarray(array.copy()) for array in arrays]
    with td.fast_math():
        assert same(op(*tensors), expected)
        if name != "special_expit":
            assert same(function.plain(*tensors), expected)
            out = td.empty(600, dtype=dtype)
            assert op(*tensors, out=out) is out
            assert same(out, expected)
            assert getattr(td.ops.core, f"{name}_")(*tensors) is tensors[0]
            assert same(tensors[0], expected)
    assert same(op(*map(td.asarray, arrays)), function.plain(*arrays))


@pytest.mark.parametrize("size", [4, 30, 300])
def test_layouts_and_sizes_change_no_element(size):
    whole = np.random.default_rng(size).uniform(0.1, 9, (size, size))
    x, sines, cubes = td.asarray(whole), fast("sin", whole), fast("pow", whole, 3)
    views = [lambda a: a.T, lambda a: a[::-1, ::2], lambda a: a[1:, :3], lambda a: a[2, 1]]
    with td.fast_math():
        for view in views:
            assert td.sin(view(x)).tolist() == view(sines).tolist()
            assert (view(x) ** 3).tolist() == view(cubes).tolist()
        assert (x ** td.full((size, 1), 3.0)).tolist() == cubes.tolist()


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_no_result_changes_its_dtype(function):
    op = getattr(td.ops.core, function.name)
    operands = [td.ones(3, dtype=code) for code in "?bBhHiIlefd"]
    for args in itertools.product([*operands, 1, 1.0], repeat=function.plain.nin):
        if any(isinstance(arg, td.Tensor) for arg in args):
            with np.errstate(all="ignore"):
                expected = op(*args)
                with td.fast_math():
                    found = op(*args)
            assert found.dtype == expected.dtype, args
            assert np.allclose(found.numpy(), expected.numpy(), rtol=1e-6)


def test_operands_are_promoted_as_in_numpy():
    single, whole = VALUES.astype(np.float32), np.arange(600)
    pairs = [(single, 3), (single, np.float64(3)), (2.5, single), (single, VALUES), (whole, 3.0)]
    with td.fast_math():
        assert same(td.sin(td.asarray(whole)), fast("sin", whole))
        for pair in pairs:
            operands = [td.asarray(item) if type(item) is np.ndarray else item for item in pair]
            assert same(td.pow(*operands), fast("pow", *pair))


@pytest.mark.parametrize("dtype", [np.float16, np.complex128, np.int8, np.bool_])
def test_other_dtypes_are_numpys(dtype):
    array = (3 * VALUES).astype(dtype)
    with td.fast_math():
        assert same(td.sin(td.asarray(array)), np.sin(array))
        assert same(td.pow(td.asarray(array), 3), np.power(array, 3))


def test_other_devices_keep_their_kernels(every):
    every.impl("core::sin", lambda x: td.empty(7, device="meta"), "Meta")
    with td.fast_math():
        assert td.sin(td.ones(3, device="meta")).shape == (7,)


@pytest.mark.parametrize("errors", ["warn", "raise"])
def test_warnings_and_errors_are_those_of_the_plain_call(errors):
    def attempts():
        calls = [(td.sin, np.inf), (td.log, 0.0), (td.exp, -np.inf), (lambda x: x**3, 1e200)]
        with np.errstate(all=errors):
            return [outcome(call, td.asarray([value, 0.0])) for call, value in calls]

    expected = attempts()
    assert "invalid value encountered in sin" in str(expected)
    assert td.fast_math(attempts)() == expected


def test_gradients_are_recorded_and_backward_is_fast_where_it_runs():
    x = td.asarray(VALUES, requires_grad=True)
    with td.fast_math():
        y = td.sin(x)
        assert same(td.autograd.grad(td.sum(y), x, retain_graph=True)[0], fast("cos", VALUES))
    assert same(y.detach(), fast("sin", VALUES))
    assert same(td.autograd.grad(td.sum(y), x)[0], np.cos(VALUES))


def test_a_write_in_place_spares_a_saved_value():
    x, factor = td.ones(600).requires_grad_(), td.asarray(VALUES.copy())
    total = td.sum(x * factor)
    with td.fast_math():
        factor **= 3
    total.backward()
    assert same(x.grad, VALUES)


def test_a_mode_sees_the_built_in_and_hands_it_on_to_the_layer():
    seen = []

    class Seeing(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            seen.append(op.name)
            return op(*args, **kwargs)

    x = td.asarray(VALUES)
    with td.fast_math(), Seeing():
        y = td.sin(x)
    assert seen == ["core::sin"]
    assert same(y, fast("sin", VALUES))


@needs_vector_code
def test_tables_and_explanations_show_the_layer_just_above_the_backend():
    with td.fast_math():
        steps = td.explain(td.sin, td.ones(2).requires_grad_()).steps
    assert [step.key for step in steps] == ["AutogradCPU", "FastMath", "CPU"]
    assert steps[1].kernel.name == "fast_math::sin"
    assert td.sin.out.table()["FastMath"].kernel.name == "fast_math::sin.out"
    assert td.add.table()["FastMath"].origin == "fallthrough"


@needs_vector_code
def test_it_holds_for_a_block_or_a_call_and_only_in_its_own_thread():
    seen = []
    with td.fast_math():
        thread = threading.Thread(target=lambda: seen.append(is_fast_now()))
        thread.start()
        thread.join()
        with td.exclude_keys("FastMath"):
            seen.append(is_fast_now())
        seen.append(is_fast_now())
    assert seen == [False, False, True]
    assert [td.fast_math()(is_fast_now)(), td.fast_math(is_fast_now)()] == [True, True]
    assert not is_fast_now()


@needs_vector_code
def test_it_does_not_hold_while_a_generator_or_a_coroutine_is_suspended():
    @td.fast_math()
    def generator():
        yield is_fast_now()
        yield is_fast_now()

    async def look():
        await asyncio.sleep(0)
        return is_fast_now()

    async def both():
        return await asyncio.gather(td.fast_math(look)(), look())

    assert [(inside, is_fast_now()) for inside in generator()] == [(True, False)] * 2
    assert asyncio.run(both()) == [True, False]


def script(x, power):
    y = td.sin(x) * td.exp(-(x**2)) + td.hypot(x, 1.5) ** power
    y **= 3
    return td.sum(td.cos(y))


@pytest.mark.parametrize("size", [8, 300, 70_000])
def test_jit_replays_it_from_inside_and_from_around(size):
    assert_replays(td.fast_math(script), drawn((size,), None))
    with td.fast_math():
        assert_replays(td.value_and_grad(lambda x: script(x, 1.7)), drawn((size,)))


def test_a_replay_takes_a_new_power_as_the_plain_call_does():
    x, power = td.asarray(VALUES), td.fast_math(lambda x, exponent: x**exponent)
    jitted = warmed(power, x, 2.0)
    for exponent in (3.0, 0.5, 1.7):
        assert same(replayed(jitted, x, exponent), fast("pow", VALUES, exponent))


@needs_vector_code
def test_a_program_has_its_loops_as_steps_and_serves_only_its_own_setting():
    x = td.asarray(VALUES)
    jitted = warmed(lambda x: td.sin(x), x)
    with td.fast_math():
        assert all(same(jitted(x), fast("sin", VALUES)) for _ in range(3))
        listing = str(jitted.program(x))
    assert "whole kernels: none" in listing
    assert "sin(in0)" in listing
    assert same(jitted(x), np.sin(VALUES))
    assert jitted.replays == 3


@needs_vector_code
def test_jit_takes_no_fast_step_for_a_repeat_of_another():
    def several(x):
        with td.fast_math():
            sine, cosine = td.sin(x), td.cos(x)
        return sine - td.sin(x), sine - cosine

    assert td.any(assert_replays(several, drawn((600,)))(td.asarray(VALUES))[0] != 0)


def test_a_users_kernel_at_the_key_still_stops_tracing(every):
    calls = []

    def counting(keyset, x):
        calls.append(x)
        return td.sin.redispatch(keyset.below("FastMath"), x)

    jitted = td.jit(td.fast_math(lambda x: td.sin(x)))
    every.impl("core::sin", counting, "FastMath", with_keyset=True)
    for _ in range(5):
        jitted(td.ones(3))
    assert (len(calls), jitted.replays) == (5, 0)


def test_nothing_is_loaded_before_first_use_which_may_be_within_a_trace():
    in_fresh_process("""
import sys, tdispatch as td
assert not [name for name in sys.modules if "vector_math." in name or "vector_ufuncs" in name]
assert "FastMath" not in td.sin.table()

def f(x):
    with td.fast_math():
        return td.sin(x)

x, jitted = td.linspace(0, 9, 500), td.jit(f, strict=True)
assert [jitted(x).tolist() for _ in range(3)] == [f(x).tolist()] * 3
assert (jitted.runs, jitted.replays) == (2, 1)
""")


def test_first_use_starts_over_after_an_interrupt_and_may_come_from_several_threads():
    in_fresh_process("""
from concurrent.futures import ThreadPoolExecutor
import tdispatch as td
from tdispatch.vector_math import layer

def interrupted(width):
    yield from choices(width)[:3]
    raise KeyboardInterrupt

choices, layer.choices = layer.choices, interrupted
try:
    td.fast_math()
except KeyboardInterrupt:
    layer.choices = choices
assert layer.choices is choices

def f(_):
    with td.fast_math():
        return tuple(td.sin(td.linspace(0, 9, 500)).tolist())

with ThreadPoolExecutor(4) as pool:
    assert len(set(pool.map(f, range(8)))) == 1
assert td.sin.table()["FastMath"].shadows == ()
""")

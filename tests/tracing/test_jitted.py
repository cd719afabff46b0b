"""A jitted function as its caller sees it: signatures, results, warnings, limits and threads."""

import collections
import dataclasses
import gc
import inspect
import pickle
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize
from replays import assert_replays, bits, drawn, outcome, replayed, warmed

import tdispatch as td
from tdispatch.tools.bench import scripts
from tdispatch.tracing import limits

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Result:
    value: object
    time: float


@td.jit
def decorated(x):
    """Its own words."""
    return x + 1


@pytest.mark.parametrize("name", ["rk4", "kalman", "n_body", "network", "chain"])
def test_the_benchmarks_gradients_are_plain_steps(name):
    script = getattr(scripts, name)

    def make(seed):
        return [td.asarray(x * (1 + seed / 64)) for x in scripts.arrays_for(script)]

    jitted = assert_replays(td.value_and_grad(lambda *arrays: script(td, *arrays)), make)
    assert jitted.program(*make(0)).kernels == {}


def test_two_real_runs_come_first(x):
    jitted = td.jit(lambda x: x + 1)
    counts = [jitted(x).size and (jitted.runs, jitted.replays) for _ in range(4)]
    assert counts == [(1, 0), (2, 0), (2, 1), (2, 2)]


def test_each_difference_between_calls_is_a_new_signature():
    def describe(x, option=None):
        return x.reshape(-1), repr(option), x.requires_grad, td.is_grad_enabled()

    square = td.arange(4.0).reshape(2, 2)
    tensors = [
        square,
        square.T,
        square.astype("float32"),
        square[:1],
        td.broadcast_to(square, (2, 2)),
    ]
    options = [
        1,
        True,
        2**70,
        "1",
        (1,),
        [1],
        (1.0,),
        (-0.0,),
        (0.0,),
        {1: 0},
        {1.0: 0},
        np.int8(1),
    ]
    calls = [(x, None) for x in tensors] + [(square, option) for option in options]
    jitted = td.jit(describe, strict=True)
    for args in calls * 3:
        assert outcome(jitted, *args) == outcome(describe, *args)
    assert jitted.replays >= len(calls) - 3
    with td.no_grad():
        assert jitted(square)[3] is False


def test_keywords_count_by_name(x):
    jitted = warmed(lambda a, b: a - b, a=x, b=2 * x)
    assert replayed(jitted, a=2 * x, b=x).tolist() == [1, 2, 3]
    assert jitted(b=2 * x, a=x).tolist() == [-1, -2, -3]


def test_containers_go_in_and_come_out():
    def function(tree):
        total = tree["pair"].first + tree["list"][0] * tree["pair"].second
        twice = [total]
        return Pair(twice, twice), collections.OrderedDict(n=3, text="a", dtype=total.dtype)

    def make(seed):
        a, b, s = drawn((2,), (2,), None)(seed)
        return [{"pair": Pair(a, s), "list": [b]}]

    pair, _ = replayed(assert_replays(function, make), *make(3))
    assert pair.first is pair.second


def test_a_dataclass_comes_out_new_each_time(x):
    jitted = warmed(lambda x, t: Result(x * t, t + 1), x, 1.0)
    first, second = replayed(jitted, x, 2.0), replayed(jitted, x, 3.0)
    assert bits([first.value, first.time, second.time]) == bits([2 * x, 3.0, 4.0])


def test_given_no_tensor_it_returns_ndarrays():
    def function(a, s):
        assert type(a) is td.Tensor
        a += s
        return a, a[1:], a.sum()

    jitted = td.jit(function, strict=True)
    for _ in range(4):
        given = np.zeros(3)
        same, view, total = jitted(given, 2.0)
        assert same is given
        assert np.shares_memory(view, given)
        assert bits([given, total]) == bits([np.full(3, 2.0), np.float64(6)])
    assert jitted.replays == 2


def test_it_goes_straight_into_scipy():
    def rosenbrock(x):
        return td.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    plain, jitted = (
        td.value_and_grad(rosenbrock),
        td.jit(td.value_and_grad(rosenbrock), strict=True),
    )
    found, expected = (scipy.optimize.minimize(f, np.zeros(5), jac=True) for f in (jitted, plain))
    assert bits(found.x) == bits(expected.x)
    assert jitted.runs == 2 < jitted.replays


def test_a_list_that_is_changed_is_changed_for_the_caller(x):
    def function(items):
        items.append(items[0] + 1)
        items[1] = items[1] * 2

    array = np.ones(2)
    with pytest.warns(td.JitWarning, match="changes a list"):
        td.jit(function)(given := [0.5, x, array])
    assert bits(given) == bits([0.5, 2 * x, array, 1.5])
    assert given[2] is array


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda x, w: (x * w).sum(), r"recorded through it.*td\.jit\(td\.grad\(f\)\)"),
        (lambda x, w: (x * w).sum().backward(), r"fills \.grad"),
        (lambda x, w: x.__iadd__(w) is None, "history"),
        (lambda x, w: w.register_hook(print) is None, "history"),
        (lambda x, w: object(), "returns a"),
    ],
)
def test_a_refusal_says_why_and_where_or_with_strict_raises(function, match, x, leaf):
    with pytest.warns(td.JitWarning, match=match) as caught:
        td.jit(function)(x.copy(), leaf)
    assert [warning.filename for warning in caught] == [__file__]
    assert f"{__file__}:{function.__code__.co_firstlineno}" in str(caught[0].message)
    with pytest.raises(td.JitError, match=match):
        td.jit(function, strict=True)(x.copy(), leaf)


def test_a_gradient_through_a_jitted_function_is_never_lost(x, leaf):
    weights = td.asarray([1.0, 1.0, 1.0])
    jitted = td.jit(lambda x: td.sum(x * x * weights))
    for _ in range(3):
        jitted(x)
    with pytest.warns(td.JitWarning, match="recorded"):
        assert td.grad(jitted)(x).tolist() == [2, 4, 6]
    weights.requires_grad_()
    jitted(x).backward()
    assert weights.grad.tolist() == [1, 4, 9]


def test_backward_through_an_outside_graph_is_not_replayed(x, leaf):
    loss = (leaf * leaf).sum()
    with pytest.warns(td.JitWarning, match="recorded outside"):
        (found,) = td.jit(lambda x: td.autograd.grad(loss, leaf))(x)
    assert found.tolist() == [2, 4, 6]


def test_a_leaf_may_be_differentiated_for_and_updated(leaf):
    def step(w):
        (slope,) = td.autograd.grad((w * w).sum(), w)
        with td.no_grad():
            w -= 0.25 * slope

    jitted = td.jit(step, strict=True)
    for _ in range(4):
        jitted(leaf)
    assert (jitted.replays, (16 * leaf).tolist(), leaf.grad) == (2, [1, 2, 3], None)


def test_it_just_runs_silently_where_every_call_must_be_seen(x, every, monkeypatch):
    jitted, seen = warmed(lambda x: x + 1, x), []

    class Logging(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            seen.append(op.name)
            return op(*args, **kwargs)

    def layer(keyset, op, *args, **kwargs):
        seen.append(op.name)
        return op.redispatch(keyset.below("Seen"), *args, **kwargs)

    with Logging():
        jitted(x)
    with td.register_key("Seen"), td.library.Library("_", "IMPL") as lib:
        lib.fallback(layer, "Seen", with_keyset=True)
        with td.include_keys("Seen"):
            for _ in range(40):
                jitted(x)
    assert seen == ["core::add"] * 41
    with td.profile() as profile:
        for _ in range(5):
            jitted(x)
    assert [row.calls for row in profile.rows()] == [5]
    monkeypatch.setenv("TDISPATCH_JIT", "0")
    off = td.jit(lambda x: type(x).__name__)
    assert [off(np.ones(1)) for _ in range(5)] == ["Tensor"] * off.runs


def test_an_outer_jit_traces_through_an_inner_one():
    inner = td.jit(lambda x, s: td.sin(x) * s, strict=True)
    assert_replays(lambda x, s: inner(inner(x, s), s + 1), drawn((3,), None))


def test_a_new_kernel_ends_the_programs_that_ran_the_old(x, every):
    jitted = warmed(lambda x: td.sin(x), x)
    every.impl("core::sin", lambda x: x * 0, "CPU")
    assert [jitted(x).tolist() for _ in range(3)] == [[0, 0, 0]] * 3
    replayed(jitted, x)


def test_a_run_that_raised_is_not_stored(x):
    def function(x):
        if x[0] > 0:
            raise KeyError("positive")
        return x

    jitted = td.jit(function, strict=True)
    for _ in range(4):
        with pytest.raises(KeyError):
            jitted(x)
    assert jitted(-x).tolist() == [-1, -2, -3]


def test_arguments_that_keep_changing_are_bounded_and_warned_of():
    jitted = td.jit(lambda x, n: x * n)
    with pytest.warns(td.JitWarning, match="arguments keep changing") as caught:
        assert [jitted(td.ones(()), n).item() for n in range(500)] == list(range(500))
    assert len(caught) == 1
    assert len(jitted._signatures) <= limits.SIGNATURES


def test_a_function_that_was_given_up_on_is_tried_again(x):
    jitted = td.jit(lambda x: x * x[0].item())
    with pytest.warns(td.JitWarning, match="it reads values"):
        assert [jitted(x + n)[0].item() for n in range(12)] == [(n + 1) ** 2 for n in range(12)]
    for _ in range(400):
        jitted(x)
    replayed(jitted, x)


@pytest.mark.parametrize(("limit", "match"), [("STEPS", "more than .* steps"), ("BYTES", "MiB")])
def test_past_a_limit_it_just_runs(limit, match, x, monkeypatch):
    monkeypatch.setattr(limits, limit, 10)
    jitted = td.jit(lambda x: sum(x * n for n in range(20)))
    with pytest.warns(td.JitWarning, match=match):
        assert [jitted(x)[0].item() for _ in range(4)] == [190] * 4


def test_programs_go_with_the_function_and_keep_no_argument(x):
    def make():
        weights = td.ones(3)
        return warmed(lambda x: x * weights, x), weakref.ref(weights)

    jitted, weights = make()
    argument = weakref.ref(given := td.ones(3))
    replayed(jitted, given)
    del given
    assert argument() is None
    del jitted
    gc.collect()
    assert weights() is None


def test_threads_share_one_function():
    def function(x):
        for _ in range(20):
            x = td.sin(x) + x
        return x

    jitted = td.jit(function, strict=True)
    inputs = [td.full(2000, n / 10) for n in range(60)]
    with ThreadPoolExecutor(4) as pool:
        assert bits(list(pool.map(jitted, inputs))) == bits(list(map(function, inputs)))
    assert jitted.replays


def test_it_looks_like_its_function_and_can_be_pickled(x):
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Its own words.")
    assert str(inspect.signature(decorated)) == "(x)"
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert pickle.loads(pickle.dumps(td.jit(td.negative)))(x).tolist() == [-1, -2, -3]


@pytest.mark.parametrize("call", [lambda: td.jit(3), lambda: td.jit(abs, strict="yes")])
def test_bad_options_are_refused(call):
    with pytest.raises(TypeError, match="jit"):
        call()


def test_the_program_shows_steps_guards_bytes_and_kernels(x):
    rate = 0.5

    def function(x):
        x *= rate
        return td.sort(td.sin(x) + 1) if x[0] > 0 else x

    with warnings.catch_warnings(action="error"):
        text = str(td.jit(function).program(x))
    assert x.tolist() == [1, 2, 3]
    assert text.splitlines()[:5] == [
        "function: 6 steps, of 7 traced",
        "bytes: 48 of arena, 57 of constants",
        "whole kernels: 1 x core::sort",
        "guards: 1 on values, rate, the code of function, td",
        "  in0 = multiply(in0, c0)  # 3",
    ]
    with pytest.raises(td.JitError, match="returns a"):
        td.jit(lambda x: object()).program(x)


def test_a_gradient_for_an_ndarray_is_one_even_beside_tensors(x):
    plain = td.value_and_grad(lambda w, data: td.sum(w * data))
    jitted = td.jit(plain, strict=True)
    for _ in range(3):
        assert bits(jitted(np.ones(3), x)) == bits(plain(np.ones(3), x))
    assert jitted.replays


def test_an_object_may_hold_tensors_so_it_gets_tensors_back(x):
    model = Result(x, 0.0)
    assert type(replayed(warmed(lambda m, t: m.value * t, model, 2.0), model, 3.0)) is td.Tensor


def test_a_container_that_is_returned_is_the_one_that_was_given_or_captured(x):
    captured = [x]
    jitted = warmed(lambda a, b: (a, captured, a is b), {"x": x, "t": 1.0}, {"x": x, "t": 1.0})
    state = {"x": x, "t": 2.0}
    first, second, is_same = replayed(jitted, state, dict(state))
    assert (first is state, second is captured, is_same) == (True, True, False)
    assert jitted(state, state)[2]


def test_a_warning_that_the_function_filters_does_not_escape():
    def function(x):
        with warnings.catch_warnings(action="ignore"):
            return td.log(x)

    jitted = td.jit(function)
    assert [jitted(td.zeros(())).item() for _ in range(5)] == [-np.inf] * 5


def test_a_results_grad_is_not_lost(x):
    def function(x):
        w = (x * 2).requires_grad_()
        td.sum(w * w).backward()
        return w.requires_grad_(False)

    jitted = td.jit(function)
    with pytest.warns(td.JitWarning, match="tensor with a .grad"):
        assert [jitted(x).grad.tolist() for _ in range(4)] == [[4, 8, 12]] * 4

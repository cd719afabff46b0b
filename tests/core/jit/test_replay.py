"""A replay has the plain call's writes, aliases, errors and warnings, or it changes nothing."""

import gc
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from replays import assert_replays, bits, drawn, outcome, replayed, warmed

import tdispatch as td


def agree(function, *calls):
    """After being traced on the first of some calls, which are functions that give arguments."""
    jitted = td.jit(function)
    for call in (calls[0], calls[0], *calls, *calls, *calls):
        assert outcome(jitted, *call()) == outcome(function, *call())
    return jitted


def given(*values):
    return lambda: [td.asarray(value) for value in values]


def accumulate(x):
    total = td.ones(3)
    total += x
    other = td.asarray([1.0, 2.0, 3.0])
    other *= x
    return total, other


@pytest.mark.parametrize(
    "function",
    [
        *(lambda x: x, lambda x: x * 1, lambda x: x.copy(), lambda x: x.detach(), accumulate),
        lambda x: (x[1:], x[::-1], x[0], x[:0]),
        lambda x: (y := x + 1, y, y[1:], y.copy(), x + 1),
        lambda x: td.broadcast_to(x + 1, (2, 3)),
        lambda x: (td.zeros(3), td.zeros(3), td.eye(2)),
        lambda x: td.add(x, 1, out=td.empty(0)),
        lambda x: td.einsum("i->i", x),
        lambda x: x.to_device("meta").shape,
    ],
)
def test_results_alias_as_in_the_plain_call_and_never_each_other(function):
    jitted = assert_replays(function, drawn((3,)))
    (a,), (b,) = drawn((3,))(5), drawn((3,))(6)
    first, expected = replayed(jitted, a), bits(function(a))
    replayed(jitted, b)
    assert bits(first) == expected


def test_a_view_that_is_returned_knows_its_base(leaf):
    jitted = warmed(lambda x: (x[1:][::-1], (y := x + 1), y[:2]), td.zeros(3))
    view, made, part = replayed(jitted, x := td.zeros(3))
    view += leaf[:2]
    part *= leaf[1:]
    (x * td.arange(3.0) + made).sum().backward()
    assert leaf.grad.tolist() == [2, 2, 1]


def test_arguments_that_overlap_otherwise_get_another_program():
    def function(a, b):
        a += b
        a[0] = b[1] * 2
        return b.sum(), a is b

    def overlapping(first, second):
        return lambda: ((x := td.arange(8.0))[first : first + 3], x[second : second + 3])

    calls = [overlapping(0, 4), overlapping(0, 0), overlapping(0, 1), overlapping(1, 0)]
    assert agree(function, *calls, lambda: [td.arange(3.0)] * 2).replays >= 5


def test_an_argument_may_turn_out_to_be_a_captured_tensor():
    weights = td.ones(3)

    def function(x):
        before = weights * 2
        x += 1
        return before, weights * 2

    jitted = warmed(function, td.ones(3))
    assert [y.tolist() for y in jitted(weights)] == [[2] * 3, [4] * 3]


def test_a_replayed_write_leaves_an_outside_gradient_right(leaf):
    jitted = warmed(lambda x: x.__imul__(0), td.ones(3))
    loss = (leaf * (factor := td.arange(3.0))).sum()
    replayed(jitted, factor)
    loss.backward()
    assert leaf.grad.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x * x[0].item(),
        lambda x: x * sum(x.tolist()),
        lambda x: x * float(np.median(x)),
        lambda x: x + np.asarray(x)[::-1].copy(),
        lambda x: x * len(x[x > 0]),
        lambda x: td.unique_values(x).sum(),
        lambda x: x[: x.argmax()],
        lambda x: x * len(repr(x)),
        lambda x: x * memoryview(x)[0],
        lambda x: x * np.from_dlpack(x)[0],
    ],
)
def test_a_guard_that_fails_has_changed_nothing(read):
    def function(x):
        x += 1
        return read(x)

    assert agree(function, given([1.0, 2, 3]), given([-5.5, -2, -2]), given([0.0, 9, -3])).replays


def test_both_sides_of_a_branch_are_kept():
    jitted = agree(lambda x: x * 2 if x[0] > 0 else x - 1, given([1.0]), given([-1.0]))
    assert [replayed(jitted, td.asarray([x])).item() for x in (5.0, -5.0)] == [10, -6]


def test_an_ndarray_shows_later_writes_and_is_guarded_for_them():
    def function(x):
        total = td.zeros(1)
        view = total.numpy()
        total += x
        return td.asarray(view[0] * 2), td.asarray(view)

    assert agree(function, given([1.0]), given([2.0])).replays


def test_a_write_through_an_ndarray_is_not_lost():
    def function(x):
        x.numpy()[0] += 1

    assert agree(function, given([1.0])).replays == 0


def test_a_buffer_that_is_filled_again_gives_each_of_its_values():
    def function(x):
        scratch = np.ones(1)
        first = x * scratch
        scratch[0] = 2
        return first, x * scratch

    assert agree(function, given([1.0]), given([2.0])).replays


@pytest.mark.parametrize("catches", [False, True])
@pytest.mark.parametrize(
    ("step", "good", "bad"),
    [
        (lambda x: td.linalg.inv(x), [[2.0]], [[-1.0]]),
        (lambda x: td.linalg.cholesky(x), [[2.0]], [[-3.0]]),
        (lambda x: td.arange(3.0)[x], [1], [2]),
        (lambda x: td.arange(3.0).__setitem__(x, 1), [1], [2]),
        (lambda x: 2**x, [1], [-2]),
        (lambda x: td.linalg.eigvals(x), [[1.0]], [[np.inf]]),
    ],
)
def test_a_step_that_raises_is_a_guard_even_if_unused(step, good, bad, catches):
    caught = (ValueError, IndexError) * catches

    def function(x):
        x += 1
        try:
            step(x)
        except caught:
            return -x
        return x

    assert agree(function, given(good), given(bad)).replays


@pytest.mark.parametrize("mode", ["warn", "raise", "ignore"])
@pytest.mark.parametrize("first", [1.0, 0.0])
def test_warnings_and_errstate_are_the_plain_calls(mode, first):
    def function(x):
        x *= 2
        with np.errstate(invalid="ignore"):
            quiet = td.sqrt(x - 5)
        return quiet, 1 / x, td.log(x), x * 1e300 * 1e7

    with np.errstate(all=mode):
        jitted = agree(
            function, given([first]), given([0.0]), given([-1.0]), given([50.0]), given([1.0])
        )
    assert jitted.replays


def test_a_function_that_always_warns_is_replayed_and_warns():
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        jitted = warmed(lambda x: td.log(x), td.zeros(1))
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in log"):
        replayed(jitted, td.zeros(1))
    with pytest.raises(RuntimeWarning):
        jitted(td.zeros(1))


def test_an_unused_step_stays_if_errstate_says_to_raise():
    with np.errstate(all="raise"):
        jitted = warmed(lambda x: (1 / x, x)[1], td.ones(1))
        with pytest.raises(FloatingPointError):
            jitted(td.zeros(1))


@pytest.mark.parametrize("size", [1, 3, 40])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_our_own_loops_keep_numpys_nans_and_zeros(size, dtype):
    edges = [1.0, np.nan, -np.nan, 0.0, -0.0, np.inf]

    def function(a, b):
        return a + b, a - b, a * b, a / b, -a

    with np.errstate(all="ignore"):
        calls = [
            lambda a=a, b=b: (td.full(size, a, dtype), td.full(size, b, dtype))
            for a in edges
            for b in edges
        ]
        assert agree(function, *calls).replays > 100


def test_a_few_writes_into_a_large_argument_cost_no_copy_of_it():
    jitted = warmed(lambda x: x.__setitem__(5, x[7]), large := td.zeros(1 << 20))
    tracemalloc.start()
    replayed(jitted, large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000
    with pytest.raises(td.JitError, match="spread over a large argument"):
        warmed(lambda x, i: x.__setitem__(i, 1), large, td.asarray([1, 2]))


def test_replays_leak_nothing():
    weights = td.ones(3)

    def function(x, s):
        x[0] = s
        return td.sort(x * weights)[1:], s + 1, x if x[1] > 0 else None

    jitted = warmed(function, x := td.ones(3), 1.0)

    def blocks():
        for n in range(5000):
            jitted(x, float(n))
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(x), sys.getrefcount(weights)

    before, after = blocks(), blocks()
    assert after[0] - before[0] < 20
    assert after[1:] == before[1:]
    assert jitted.runs == 2


@pytest.mark.parametrize("size", [1, 8, 100])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "complex128"])
def test_no_later_step_hides_a_failed_guard(size, dtype):
    """A guard fails by a floating-point flag, and many of NumPy's loops clear those."""
    y = td.ones((size, 2), dtype)
    steps = [td.negative, td.sqrt, td.sin, td.cos, td.abs, td.sum, td.max, td.argmax]
    steps += [lambda y: y + y, lambda y: y - y, lambda y: y * y, lambda y: y / y, lambda y: y < y]
    steps += [lambda y: y.astype("float16"), lambda y: y @ y.T, lambda y: td.where(y, y, y)]
    steps += [lambda y: td.cumulative_sum(y, axis=0), lambda y: td.dot(y[:, 0], y[:, 1])]
    for step in steps:
        with np.errstate(all="ignore", invalid="warn"), warnings.catch_warnings(action="ignore"):
            jitted = warmed(lambda x, step=step: (bool(x), step(y)), td.ones(()))
            assert jitted(td.zeros(()))[0] is False


def test_a_result_keeps_its_own_argument_alive():
    """The two were parts of one tensor when the function was traced."""
    whole = td.zeros(200)
    jitted = warmed(lambda a, b: b.detach(), whole[:100], whole[100:])
    result = replayed(jitted, td.ones(100), td.full(100, 2.0))
    others = [td.full(100, 9.0) for _ in range(8)]
    assert not any(np.shares_memory(result.numpy(), other.numpy()) for other in others)
    assert result.tolist() == [2] * 100

"""A user's kernel is one step. It runs once in each call, whatever becomes of the replay."""

import numpy as np
import pytest
from replays import assert_replays, drawn, outcome, replayed, warmed

import tdispatch as td


@pytest.fixture
def counted(define):
    def counted(schema, kernel, **options):
        calls = []
        op = define(schema, lambda *args: calls.append(0) or kernel(*args), **options)
        return op, calls

    return counted


def assert_runs_once(function, calls, *values):
    jitted = td.jit(function)
    for value in (values[0], values[0], *values, *values):
        expected, count = outcome(function, td.asarray(value)), len(calls)
        assert outcome(jitted, td.asarray(value)) == expected
        assert len(calls) == 2 * count
        calls.clear()
    return jitted


def test_it_runs_in_every_replay_even_if_nothing_uses_its_result(counted, x):
    op, calls = counted("f(Tensor x) -> Tensor", td.sin)
    jitted = warmed(lambda x: (op(x), op(x), x)[2], x)
    assert len(calls) == 2 * (jitted.runs + jitted.replays)


@pytest.mark.parametrize("arrays", [False, True])
def test_its_derivative_is_replayed(arrays, define):
    op = define("f(Tensor x, Tensor s) -> Tensor", lambda x, s: np.sin(x) * s, arrays=arrays)
    td.library.register_derivative(op, x=lambda grad, x, s: grad * np.cos(x) * s, arrays=arrays)
    function = td.value_and_grad(lambda x, s: td.sum(op(op(x, s), 2.0) ** 2))
    assert_replays(function, drawn((3,), None))


def test_a_function_keeps_its_own_backward():
    class Rounded(td.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return td.round(x)

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0]

    assert_replays(td.grad(lambda x: Rounded.apply(x * 3).sum()), drawn((3,)))


def test_its_writes_come_in_order(define):
    def kernel(x: np.ndarray) -> None:
        x += 1

    op = define("f_(Tensor(a!) x) -> ()", kernel)

    def function(x):
        y = x * 2
        before = y + 1
        op(y[1:])
        op(x)
        return before, y + 1, x * 2

    assert_replays(function, drawn((3,)))


def test_it_may_draw_random_numbers_and_read_any_state(define, x):
    rng = np.random.default_rng(0)
    op = define("f(Tensor x) -> Tensor", lambda x: x + rng.random())
    jitted = warmed(lambda x: op(x) * 2, x)
    assert replayed(jitted, x)[0] != replayed(jitted, x)[0]


def test_a_result_of_another_shape_is_taken_over_by_the_real_run(counted):
    op, calls = counted("f(Tensor x) -> Tensor", lambda x: x[x > 0])

    def function(x):
        x += 1
        first = op(x)
        first *= 2
        return td.ones(len(op(first - 5))), first

    assert assert_runs_once(function, calls, [1.0, 2, 3], [-5.0, 2, 3], [0.0, 0, 3]).replays


def test_its_error_can_be_caught(counted):
    def kernel(x):
        x += 1
        if x[0] > 5:
            raise ValueError("too large")

    op, calls = counted("f_(Tensor(a!) x) -> ()", kernel)

    def function(x):
        try:
            op(x)
        except ValueError:
            return -x
        return x

    assert assert_runs_once(function, calls, [1.0], [9.0]).replays
    assert assert_runs_once(lambda x: op(x), calls, [1.0], [9.0]).replays


def test_an_error_or_a_warning_after_it_is_the_plain_calls(counted):
    op, calls = counted("f_(Tensor(a!) x) -> Tensor(a!)", lambda x: x.__iadd__(1))

    def function(x):
        return td.log(op(x)), td.linalg.inv(op(x))

    assert assert_runs_once(function, calls, [[1.0]], [[-1.0]], [[-2.0]]).replays


def test_a_read_after_it_is_not_replayed(counted, x):
    op, _ = counted("f(Tensor x) -> Tensor", td.sin)
    with pytest.raises(td.JitError, match=f"reads a value after(.|\n)*{__file__}"):
        td.jit(lambda x: x if op(x)[0] > 0 else -x, strict=True)(x)


def test_a_bare_backend_is_replayed(define, box):
    op = define("f(Tensor x) -> Tensor", lambda x: box(x.values * 2), "Box", arrays=True)
    assert_replays(lambda x: op(op(x.to_device("box"))).to_device("cpu") + 1, drawn((3,)))


def test_a_kernel_may_reuse_the_array_that_it_returns(counted):
    workspace = np.zeros(1)
    op, calls = counted(
        "f(Tensor x) -> Tensor", lambda x: np.multiply(x, 2, out=workspace), arrays=True
    )
    assert assert_runs_once(lambda x: (op(x) * 1, td.log(op(x + 1))), calls, [1.0], [-1.0]).replays


def test_a_result_that_the_real_run_takes_over_keeps_its_layout(counted):
    op, calls = counted(
        "f(Tensor x) -> Tensor", lambda x: np.tile(x, (2, 2))[::-1, ::2], arrays=True
    )

    def function(x):
        y = op(x)
        y -= 1
        y.reshape(-1)[...] += 1  # a copy, for this layout
        return y, td.sqrt(y)

    assert assert_runs_once(function, calls, [2.0, 3.0], [-5.0, 1.0]).replays


@pytest.mark.parametrize("values", [([1.0], [-1.0]), ([-1.0], [1.0])])
def test_a_kernel_may_return_its_argument_for_some_values(values, counted):
    op, calls = counted("f(Tensor x) -> Tensor", lambda x: x if x[0] > 0 else -x, arrays=True)
    assert assert_runs_once(lambda x: (op(x), op(x * 1) + 1), calls, *values).replays


def test_a_setting_for_a_kernel_is_not_lost(define, x):
    settings = {"order": 1}
    op = define("f(Tensor x) -> Tensor", lambda x: x * settings["order"])

    def function(x):
        settings["order"] = 2
        y = op(x)
        settings["order"] = 1
        return y

    jitted = td.jit(function)
    with pytest.warns(td.JitWarning, match="sets settings.* around a user's kernel"):
        assert [jitted(x).tolist() for _ in range(5)] == [[2, 4, 6]] * 5

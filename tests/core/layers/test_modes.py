"""DispatchMode: what a mode sees, in which order, and where."""

import asyncio
import threading

import numpy as np
import pytest

import tdispatch as td


class Log(td.DispatchMode):
    def __init__(self):
        self.calls = []

    def __dispatch__(self, op, args, kwargs):
        self.calls.append((op, args, kwargs))
        return op(*args, **kwargs)

    @property
    def names(self):
        return [op.name.removeprefix("core::") for op, _, _ in self.calls]


class By(td.DispatchMode):
    def __init__(self, function):
        self.function = function

    def __dispatch__(self, op, args, kwargs):
        return self.function(op, args, kwargs)


def test_a_mode_sees_every_spelling_of_a_call_and_nothing_after_its_block(x):
    with Log() as log:
        results = [x + x, td.add(x, x), np.add(x, x), td.add.call_boxed([x, x])]
    td.sin(x)
    assert log.names == ["add"] * 4
    assert [result.tolist() for result in results] == [[2, 4, 6]] * 4


def test_a_mode_gets_the_overload_and_all_arguments_as_the_schema_orders_them(x):
    out = td.empty(3)
    with Log() as log:
        td.sum(x, axis=0)
        td.concat((x, x))
        assert td.sin(x, out=out) is out
    (_, args, kwargs), (_, (arrays, _), _), (op, _, outs) = log.calls
    assert (args[1:], kwargs) == (((0,), None), {"keepdims": False})
    assert type(arrays) is list
    assert op is td.sin.out
    assert outs["out"] is out


def test_a_mode_sees_operators_that_have_no_tensor_argument():
    with Log() as log:
        td.zeros(3)
    assert log.names == ["zeros"]


def test_the_innermost_mode_comes_first_and_its_calls_go_to_the_next_one_out(x):
    def doubling(op, args, kwargs):
        return op(*args, **kwargs) * 2

    with Log() as outer, By(doubling), Log() as inner:
        result = -x
    assert (inner.names, outer.names) == (["negative"], ["negative", "multiply"])
    assert result.tolist() == [-2, -4, -6]


def test_one_mode_can_be_entered_twice(x):
    log = Log()
    with log:
        with log:
            td.sin(x)
        td.cos(x)
    assert log.names == ["sin", "sin", "cos"]


def test_a_mode_sees_backward_and_leaves_the_gradient_right(leaf, define):
    marker = define("marker(Tensor x) -> Tensor", lambda x: x * 3)
    marker.register_derivative(x=lambda grad: marker(grad))
    with Log() as forward:
        loss = td.sin(marker(leaf)).sum()
    with Log() as backward:
        loss.backward()
    assert forward.names == [marker.name, "sin", "sum"]
    assert backward.names.count(marker.name) == 1
    np.testing.assert_allclose(leaf.grad, 3 * np.cos([3, 6, 9]))


def _writes(m):
    y = m * 2
    y[0] = m[1]
    y[1:] += m[1:]
    y[td.asarray([0])] *= 2
    return y


@pytest.mark.parametrize(
    "program",
    [
        lambda m: td.tanh(m @ m.T + 1).mean(),
        lambda m: td.tensordot(m, m) + td.linalg.det(m) + td.var(m),
        lambda m: td.stack(td.unstack(m)).reshape(-1)[td.asarray([0, 2])],
        lambda m: td.where(m > 2, m, np.ones(2)).astype(td.float32),
        _writes,
    ],
)
def test_a_mode_sees_the_same_operators_with_and_without_gradients(program):
    seen = []
    for requires_grad, scope in (
        (False, td.enable_grad),
        (True, td.enable_grad),
        (True, td.no_grad),
    ):
        m = td.asarray([[1.0, 2.0], [3.0, 5.0]], requires_grad=requires_grad)
        with scope(), Log() as log:
            program(m)
        seen.append(log.names)
    assert seen[0]
    assert seen[0] == seen[1] == seen[2]


def test_a_mode_sees_a_composites_parts_but_not_the_inside_of_a_backend_kernel(define, x):
    composite = define("composite(Tensor x) -> Tensor", lambda x: td.sin(x), "Math")
    opaque = define("opaque(Tensor x) -> Tensor", lambda x: td.cos(x))
    with Log() as log:
        opaque(composite(x))
    assert log.names == ["sin", opaque.name]


def test_a_mode_may_inspect_tensors_that_require_grad_without_harm(leaf):
    seen = []

    def inspecting(op, args, kwargs):
        x = args[0]
        seen.append((repr(x), np.asarray(x).sum(), float(x.max()), (x * 2).requires_grad))
        assert "Mode" not in td.explain(op, *args, **kwargs).keys
        return op(*args, **kwargs)

    with By(inspecting):
        result = td.square(leaf)
    result.sum().backward()
    assert seen == [(repr(leaf), 6, 3, False)]
    assert leaf.grad.tolist() == [2, 4, 6]


def test_excluding_the_key_hides_calls_from_modes(x):
    with Log() as log, td.exclude_keys("Mode"):
        td.sin(x)
    assert log.names == []


def test_a_mode_belongs_to_its_thread(x):
    other = Log()

    def work():
        td.cos(x)
        with other:
            td.tan(x)

    with Log() as log:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        td.sin(x)
    assert (log.names, other.names) == (["sin"], ["tan"])


def test_a_task_inherits_its_creators_modes_and_keeps_its_own_to_itself(x):
    async def work(op):
        with Log() as log:
            for _ in range(2):
                op(x)
                await asyncio.sleep(0)
        return log.names

    async def both():
        with Log() as outer:
            return await asyncio.gather(work(td.sin), work(td.cos)), outer.names

    assert asyncio.run(both()) == ([["sin"] * 2, ["cos"] * 2], ["sin", "cos"] * 2)


@pytest.mark.parametrize("exception", [ValueError, TypeError, KeyboardInterrupt])
def test_a_mode_that_raises_leaves_the_context_as_it_was(leaf, exception):
    error = exception("no sines")

    def refusing(op, args, kwargs):
        if op is td.sin.default:
            raise error
        return op(*args, **kwargs)

    with Log() as outer, By(refusing), Log() as inner:
        with pytest.raises(exception) as caught:
            td.sin(leaf)
        assert td.cos(leaf).requires_grad
    assert caught.value is error
    assert (inner.names, outer.names) == (["sin", "cos"], ["cos"])
    assert list(td.explain(td.sin, leaf).keys) == ["AutogradCPU", "CPU"]


def test_a_mode_that_enters_itself_for_ever_raises_recursion_error(x):
    class Endless(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            with self:
                return op(*args, **kwargs)

    with pytest.raises(RecursionError), Endless():
        td.sin(x)
    assert list(td.explain(td.sin, x).keys) == ["CPU"]


@pytest.mark.parametrize("wrong", [None, 3, "text", []])
def test_a_wrong_result_names_the_mode_and_the_operator(x, wrong):
    message = r"By\.__dispatch__: core::sin returns a Tensor"
    with pytest.raises(TypeError, match=message), By(lambda *_: wrong):
        td.sin(x)


def test_a_mode_that_returns_its_argument_does_not_rewrite_its_history(leaf):
    with By(lambda _op, args, _kwargs: args[0]):
        result = td.negative(leaf)
    assert leaf.is_leaf
    assert not result.is_leaf


def test_an_ndarray_from_a_mode_becomes_a_tensor(x):
    with By(lambda _op, args, _kwargs: np.cumsum(args[0].numpy())):
        result = td.sin(x)
    assert isinstance(result, td.Tensor)
    assert result.tolist() == [1, 3, 6]


def test_a_subclass_may_have_its_own_enter_and_exit(x):
    class Resetting(Log):
        def __enter__(self):
            self.calls, self.is_done = [], False
            return super().__enter__()

        def __exit__(self, *exception):
            super().__exit__(*exception)
            self.is_done = True

    mode = Resetting()
    for op in (td.sin, td.cos):
        with mode:
            op(x)
    td.tan(x)
    assert (mode.names, mode.is_done) == (["cos"], True)


def test_pytorchs_method_name_is_refused_and_not_ignored():
    with pytest.raises(TypeError, match=r"__dispatch__\(self, op, args, kwargs\)"):
        type("Ported", (td.DispatchMode,), {"__torch_dispatch__": lambda *_: None})

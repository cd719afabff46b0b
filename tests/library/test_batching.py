"""Users' operators and Functions under `vmap`: by their rule, their composite or a loop."""

from contextlib import nullcontext

import numpy as np
import pytest
import scipy.special

import tdispatch as td
from tdispatch.library import Library, OpCheckError, custom_op, opcheck

X = np.arange(12.0).reshape(4, 3) / 5 - 1
W = np.array([0.5, -1.0, 2.0])


@pytest.fixture
def lib():
    with Library("mapped", "DEF") as library:
        yield library


@pytest.fixture
def weigh(lib):
    @custom_op("mapped::weigh", lib=lib)
    def weigh(x: np.ndarray, w: np.ndarray, *, shift: float = 0.0) -> np.ndarray:
        return np.cumsum(x * w, -1) + shift

    def back(grad):
        return td.cumulative_sum(grad[..., ::-1], axis=-1)[..., ::-1]

    weigh.register_derivative(x=lambda grad, w: back(grad) * w, w=lambda grad, x: back(grad) * x)
    return weigh


def same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-15)


def test_an_operator_without_a_rule_is_looped_over_with_one_warning(weigh):
    with pytest.warns(td.VmapWarning, match=r"mapped::weigh has no .*register_vmap") as caught:
        found = td.vmap(lambda x: weigh(weigh(x, W), x, shift=1))(X)
    assert [warning.filename for warning in caught] == [__file__]
    same(found, np.cumsum(np.cumsum(X * W, 1) * X, 1) + 1)
    gradient = td.grad(lambda w, x: weigh(x, w).sum())
    same(td.vmap(gradient, (None, 0))(W, X), X * [3, 2, 1])
    assert weigh.table()["td.vmap"].origin == "fallback"


def test_a_rule_gets_pytorchs_arguments_and_may_put_the_batch_anywhere(weigh):
    seen = []

    @weigh.register_vmap
    def rule(info, in_dims, x, w, *, shift):
        seen.append((info.batch_size, in_dims, x.shape, w.shape, shift))
        return weigh(x, w, shift=shift).T, 1

    same(td.vmap(lambda x: weigh(x, 2.0, shift=1))(X), np.cumsum(2 * X, 1) + 1)
    assert seen == [(4, (0, None), (4, 3), (), 1.0)]
    assert next(iter(weigh.table().items()))[1].kernel.fn is rule
    same(td.grad(lambda w: td.vmap(weigh, (0, None))(X, w).sum())(W), X.sum(0) * [3, 2, 1])


def test_a_rule_takes_lists_gives_several_results_and_ends_with_its_library(lib):
    lib.define("pair(Tensor[] xs, int n) -> (Tensor, Tensor[], int)")
    lib.impl("pair", lambda xs, n: (xs[0] * n, [xs[1] + 1], n), "CPU")
    pair = td.ops.mapped.pair

    def rule(_info, in_dims, xs, n):
        assert in_dims == ([0, None], None)
        return pair(xs, n), (0, [None], None)

    def check():
        first, (second,), n = td.vmap(lambda x: pair([x, W], 2))(X)
        same(first, 2 * X)
        same(second, [W + 1] * 4)
        same(n, [2] * 4)

    with Library("mapped", "FRAGMENT") as rules:
        td.library.register_vmap("mapped::pair", rule, lib=rules)
        check()
    with pytest.warns(td.VmapWarning):
        check()


@pytest.mark.parametrize(
    ("returned", "error", "text"),
    [
        (lambda y: y, TypeError, r"must return \(result, out_dims\)"),
        (lambda y: (y, 1), ValueError, "the axis of its 4 examples"),
        (lambda y: (y, (0, 0)), ValueError, "out_dims"),
        (lambda y: (y, "0"), ValueError, "out_dims"),
    ],
)
def test_a_rule_that_returns_the_wrong_thing_is_named(weigh, returned, error, text):
    weigh.register_vmap(lambda _info, _dims, x, w, shift: returned(weigh(x, w)))
    with pytest.raises(error, match=f"batching rule of mapped::weigh.*{text}"):
        td.vmap(weigh)(X, X)


def test_a_rule_that_returns_its_argument_gives_a_copy(weigh):
    weigh.register_vmap(lambda _info, _dims, x, _w, shift: (x, 0))
    x = td.array(X)
    td.vmap(lambda x: weigh(x, x).fill(0))(x)
    same(x, X)


def test_a_ufunc_and_a_composite_need_no_rule(lib):
    beta = td.library.elementwise("mapped::beta", scipy.special.beta, lib=lib)
    lib.define("twice(Tensor x) -> Tensor")
    lib.impl("twice", lambda x: beta(x, x[0]) * 2)
    same(td.vmap(td.ops.mapped.twice)(X + 2), 2 * scipy.special.beta(X + 2, X[:, :1] + 2))


@pytest.mark.filterwarnings("ignore::tdispatch.VmapWarning")
def test_an_override_of_a_built_in_is_not_passed_by():
    with Library("core", "IMPL") as lib:
        lib.impl("dot", lambda a, b: -td.matmul(a, b), "CPU")
        lib.impl("take", lambda x, _indices, _axis: x.sum(), "CPU")
        td.library.register_derivative("core::flatten", x=lambda grad: 7 * grad, lib=lib)
        same(td.vmap(lambda x: td.dot(x, W) + td.take(x, 0))(X), X.sum(1) - X @ W)
        same(td.vmap(td.grad(lambda x: x.flatten().sum()))(X), 7)
    same(td.vmap(td.dot, (0, None))(X, W), X @ W)


def test_a_looped_operator_writes_each_example_and_its_forms_follow_a_rule(lib):
    @custom_op("mapped::add_into", mutates_args=["total"], lib=lib)
    def add_into(total: np.ndarray, x: np.ndarray) -> None:
        total += x.sum()

    flip = td.library.structured("mapped::flip(Tensor x) -> Tensor", inplace=True, lib=lib)(
        lambda x: td.TensorSpec(x.shape, x.dtype)
    )
    flip.register_kernel("cpu", lambda x, *, out: out.__setitem__(..., x[..., ::-1]))
    flip.register_vmap(lambda _info, _dims, x: (flip(x), 0))

    def f(x):
        total, other = td.ones(3), td.empty(3)
        add_into(total[1:], x)
        return td.ops.mapped.flip_(total) + flip(x, out=other) + other

    with pytest.warns(td.VmapWarning, match="add_into"):
        same(td.vmap(f)(X), [f(td.array(x)) for x in X])


@pytest.mark.filterwarnings("ignore::tdispatch.VmapWarning")
def test_a_loop_refuses_results_that_no_tensor_holds_and_needs_a_shape_for_no_examples(lib, weigh):
    @custom_op("mapped::positive", lib=lib)
    def positive(x: np.ndarray) -> np.ndarray:
        return x[x > 0]

    with pytest.raises(td.VmapError, match="differ between the examples in shape"):
        td.vmap(positive)(X)
    with pytest.raises(td.VmapError, match="register_fake"):
        td.vmap(weigh)(X[:0], X[:0])
    weigh.register_fake(lambda x, w, shift: td.empty_like(x))
    assert td.vmap(weigh)(X[:0], X[:0]).shape == (0, 3)


@pytest.mark.filterwarnings("ignore::tdispatch.VmapWarning")
def test_a_kernel_may_take_gradients_itself_but_not_use_a_batched_tensor_unseen(lib):
    @custom_op("mapped::force", lib=lib)
    def force(x: np.ndarray) -> np.ndarray:
        return td.grad(lambda x: td.sin(x).sum())(x)

    same(td.vmap(lambda x: force(x) + force(W))(X), np.cos(X) + np.cos(W))

    def f(x):
        @custom_op("mapped::closure", lib=lib)
        def closure(w: td.Tensor) -> td.Tensor:
            return w * x

        return closure(td.asarray(W, requires_grad=True))

    with pytest.raises(td.VmapError, match="batched tensor that it was not given"):
        td.vmap(f)(X)


def test_jit_replays_a_rule_and_sees_what_it_captures(weigh):
    scale = [1.0]
    weigh.register_vmap(lambda _info, _dims, x, w, shift: (weigh(x, w) * scale[0], 0))
    jitted = td.jit(td.vmap(weigh), strict=True)
    for step in range(9):
        scale[0] = 1.0 + step // 5
        same(jitted(X + step, X), np.cumsum((X + step) * X, 1) * scale[0])
    assert jitted.replays >= 3


class Cube(td.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x, scale)
        return td.asarray(x.numpy() ** 3) * scale

    @staticmethod
    def backward(ctx, grad):
        x, scale = ctx.saved_tensors
        return 3 * x * x * grad * scale, (grad * x**3).sum()


def test_a_function_is_looped_over_or_has_a_rule():
    class Looped(Cube):
        pass

    class Ruled(Cube):
        @staticmethod
        def vmap(_info, in_dims, x, scale):
            assert in_dims == (0, None)
            return Cube.apply(x, scale), 0

    def check(function):
        def total(x, scale):
            return td.vmap(function.apply, (0, None))(x, scale).sum()

        by_x, by_scale = td.grad(total, (0, 1))(X, 2.0)
        same(by_x, 6 * X**2)
        same(by_scale, (X**3).sum())

    check(Ruled)
    with pytest.warns(td.VmapWarning, match="Looped has no batching rule.*static method vmap"):
        check(Looped)
    same(
        td.vmap(td.grad(lambda x, s: Looped.apply(x, s).sum(), 1), (0, None))(X, 2.0), (X**3).sum(1)
    )


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        (lambda op, x, w: op(x, w), None),
        (lambda op, x, w: op(x, w)[::-1], "and a loop differ"),
        (lambda op, x, w: op(x, w[0]), "'x', 'w' batched, and a loop differ"),
        (lambda op, x, w: op(x, w)[:, :2], "but a loop gives shape"),
        (lambda op, x, w: op(x.detach(), w), "for the gradient"),
        (lambda op, x, w: op(x, w[:, :]), "with 'x' batched, raises IndexError"),
    ],
)
def test_opcheck_holds_a_rule_against_a_loop(weigh, rule, fault):
    args = (td.array(X[0]), td.array(W))
    assert "test_batching_rule" not in opcheck(weigh, args)
    weigh.register_vmap(lambda _info, _dims, x, w, shift: (rule(weigh, x, w), 0))
    if fault is None:
        assert opcheck(weigh, args)["test_batching_rule"] == "SUCCESS"
        with pytest.raises(OpCheckError, match="a loop differ"):
            opcheck(weigh, args, {"shift": 1.0})
    else:
        with pytest.raises(OpCheckError, match=fault):
            opcheck(weigh, args)


@pytest.mark.parametrize("calls_it", [False, True])
def test_a_gradient_goes_through_the_users_derivative_whatever_the_rule_calls(lib, calls_it):
    class Rounded(td.autograd.Function):
        forward = staticmethod(lambda _ctx, x: td.round(x))
        backward = staticmethod(lambda _ctx, grad: grad)
        vmap = staticmethod(
            lambda _info, _dims, x: ((Rounded.apply if calls_it else td.round)(x), 0)
        )

    @custom_op("mapped::rounded", lib=lib)
    def rounded(x: np.ndarray) -> np.ndarray:
        return np.round(x)

    rounded.register_derivative(x=lambda grad: grad)
    rounded.register_vmap(lambda _info, _dims, x: ((rounded if calls_it else td.round)(x), 0))
    for f in (Rounded.apply, rounded):
        same(td.vmap(f)(X), np.round(X))
        with nullcontext() if calls_it else pytest.warns(td.VmapWarning, match="would pass by"):
            same(td.vmap(td.grad(lambda x, f=f: f(x) @ W))(X), [W] * 4)
        # The argument itself comes from a user's derivative.
        found = td.grad(lambda x, f=f: td.vmap(f)(Cube.apply(x, td.array(1.0))).sum())(X)
        same(found, 3 * X**2)


def test_a_rule_gives_an_operator_its_gradient_but_does_not_lose_it(lib):
    @custom_op("mapped::square", lib=lib)
    def square(x: np.ndarray) -> np.ndarray:
        return x * x

    gradient = td.grad(lambda x: td.vmap(square)(x).sum())
    square.register_vmap(lambda _info, _dims, x: (x * x, 0))
    same(gradient(X), 2 * X)
    square.register_vmap(lambda _info, _dims, x: (x.detach().numpy() ** 2, 0))
    with pytest.warns(td.VmapWarning), pytest.raises(td.AutogradError, match="no derivative"):
        gradient(X)


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        (lambda x: (x - x.mean(), 0), "for the result"),
        (lambda x: (x.__isub__(x.mean(-1, keepdims=True)), 0), "tensor 0 after the call"),
    ],
)
def test_opcheck_finds_examples_that_mix_and_an_undeclared_write(lib, rule, fault):
    @custom_op("mapped::centre", lib=lib)
    def centre(x: np.ndarray) -> np.ndarray:
        return x - x.mean()

    centre.register_derivative(x=lambda grad: grad - grad.mean())
    centre.register_vmap(lambda _info, _dims, x: rule(x))
    with pytest.raises(OpCheckError, match=fault):
        opcheck(centre, (td.array([-1.0, 1.0]),))


def test_opcheck_finds_a_mix_up_that_no_scale_or_shift_shows(lib):
    @custom_op("mapped::order", device_types="cpu", lib=lib)
    def order(x: np.ndarray) -> np.ndarray:
        return np.argsort(x, axis=-1)

    order.register_vmap(lambda _info, _dims, x: (order(x[0]), None))
    with pytest.raises(OpCheckError, match="a loop differ"):
        opcheck(order, (td.array(W),))


def test_a_rule_gives_no_gradient_to_an_operator_that_is_declared_to_have_none(lib):
    lib.define("constant(Tensor x) -> Tensor")
    lib.impl("constant", lambda x: 2 * x, "CPU")
    lib.impl("constant", td.library.fallthrough_kernel, "Autograd")
    td.library.register_vmap("mapped::constant", lambda _info, _dims, x: (2 * x, 0), lib=lib)
    same(td.vmap(td.grad(lambda x: td.ops.mapped.constant(x) @ x))(X), 2 * X)


def test_each_result_of_a_rule_must_go_through_the_derivative():
    class Both(td.autograd.Function):
        forward = staticmethod(lambda _ctx, x: (td.round(x), 2 * x))
        backward = staticmethod(lambda _ctx, first, second: first + 2 * second)
        vmap = staticmethod(lambda _info, _dims, x: ((td.round(x), Both.apply(x)[1]), 0))

    with pytest.warns(td.VmapWarning, match="would pass by"):
        same(td.vmap(td.grad(lambda x: Both.apply(x)[0].sum()))(X), 1)


@pytest.mark.filterwarnings("ignore::tdispatch.VmapWarning")
@pytest.mark.parametrize("has_rule", [False, True])
def test_a_functions_write_is_refused_and_undone_and_its_view_is_not_written_around(has_rule):
    class Fill(td.autograd.Function):
        @staticmethod
        def forward(_ctx, target, x):
            target[...] = x.sum()
            return x * 1

    class Tail(td.autograd.Function):
        forward = staticmethod(lambda _ctx, x: x[..., 1:])

    if has_rule:
        Fill.vmap = staticmethod(lambda _info, _dims, target, x: (Fill.apply(target, x), 0))
        Tail.vmap = staticmethod(lambda _info, _dims, x: (Tail.apply(x), 0))
    target = td.ones((4, 3))
    for axis in (None, 0):
        with pytest.raises(td.VmapError, match="Fill writes to an input"):
            td.vmap(Fill.apply, (axis, 0))(target, X)
        same(target, 1)

    def f(x, through_view):
        y = x.copy()
        view = Tail.apply(y)
        (view if through_view else y)[-1] = 9

    same(td.vmap(Tail.apply)(X), X[:, 1:])
    for through_view in (False, True):
        with pytest.raises(td.VmapError, match="from a Function"):
            td.vmap(f, (0, None))(X, through_view)


@pytest.mark.filterwarnings("ignore::tdispatch.VmapWarning")
def test_a_kernel_and_a_derivative_may_use_transforms_under_a_map(lib):
    @custom_op("mapped::slope", lib=lib)
    def slope(x: np.ndarray) -> np.ndarray:
        return td.vmap(td.grad(td.sin))(x)

    slope.register_derivative(x=lambda grad, x: td.vjp(td.cos, x)[1](grad)[0])
    same(td.vmap(lambda x: slope(x) + slope(W))(X), np.cos(X) + np.cos(W))
    same(td.vmap(td.jacobian(slope))(X), [np.diag(-np.sin(x)) for x in X])
    same(td.vmap(lambda x: td.jvp(slope, (x,), (W,))[1])(X), -np.sin(X) * W)
    same(td.vmap(td.hessian(lambda x: slope(x).sum()))(X), [np.diag(-np.cos(x)) for x in X])

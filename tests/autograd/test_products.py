"""`vjp` and `jvp`."""

from contextlib import nullcontext
from functools import partial
from itertools import product

import numpy as np
import pytest

import tdispatch as td

X, V = np.array([0.3, -0.7, 1.1]), np.array([1.0, 2.0, -0.5])


def same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


def structured(p, scale):
    return {
        "wave": td.sin(p["x"]) * scale,
        "rest": [p["x"].sum() * p["y"], 2, td.argmax(p["x"]), None],
    }


def test_values_tangents_and_cotangents_are_nested_as_the_function_has_them():
    primals = ({"x": X, "y": 2.0}, 3.0)
    value, tangent = td.jvp(structured, primals, ({"y": 1, "x": V}, 0.5))
    same(value["wave"], 3 * np.sin(X))
    same(tangent["wave"], 3 * np.cos(X) * V + 0.5 * np.sin(X))
    assert tangent["rest"] == [pytest.approx(2 * V.sum() + X.sum()), 0, 0, None]
    _, pullback = td.vjp(structured, *primals)
    by_p, by_scale = pullback({"wave": V, "rest": [1.0, None, None, None]})
    same(by_p["x"], 3 * np.cos(X) * V + 2)
    same([by_p["y"], by_scale], [X.sum(), np.sin(X) @ V])
    assert type(by_p["x"]) is type(tangent["wave"]) is np.ndarray


def test_any_tensor_among_the_arguments_gives_tensors():
    assert type(td.jvp(td.sin, (X,), (td.array(V),))[1]) is td.Tensor
    _, pullback = td.vjp(td.sin, X)
    assert [type(pullback(v)[0]) for v in (td.array(V), V)] == [td.Tensor, np.ndarray]


def test_a_pullback_may_be_called_again_whatever_has_been_written_since():
    x, cotangent = X.copy(), td.array(V)
    value, pullback = td.vjp(td.exp, x)
    for _ in range(2):
        value[...] = x[...] = 0
        (found,) = pullback(cotangent)
        same(found, np.exp(X) * V)
        found[...] = 0
    same(td.vmap(pullback)(np.eye(3))[0], np.diag(np.exp(X)))
    same(td.grad(lambda v: pullback(v)[0].sum())(V), np.exp(X))


def test_a_tangent_is_a_copy_and_has_its_values_dtype():
    x, v = td.array(X, td.float32), td.array(V)
    value, tangent = td.jvp(lambda x: x, (x,), (v,))
    tangent[...] = value[...] = 0
    assert (tangent.dtype, x.any(), v.any()) == (td.float32, True, True)


def test_a_complex_tangent_is_the_directional_derivative():
    z, dz = X + 1j * V, V - 2j * X
    _, tangent = td.jvp(lambda z: [z * z, td.conj(z), abs(z) ** 2], (z,), (dz,))
    same(tangent, [2 * z * dz, dz.conj(), 2 * (z.conj() * dz).real])


def by_tangent(f):
    return lambda x: td.jvp(f, (x,), (1.0,))[1]


def by_pullback(f):
    return lambda x: td.vjp(f, x)[1](1.0)[0]


@pytest.mark.parametrize(
    "modes", list(product([by_tangent, by_pullback, td.grad, td.jacobian], repeat=2))
)
def test_an_inner_derivative_does_not_take_the_outer_ones_perturbation(modes):
    outer, inner = modes
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6
    same(outer(inner(by_tangent(td.sin)))(0.4), -np.cos(0.4))


def test_no_grad_stops_both_directions_alike():
    def f(x):
        with td.no_grad():
            constant = x * 2
        return x * constant + x.detach()

    with td.no_grad():
        same(td.jvp(f, (X,), (V,))[1], 2 * X * V)
        same(td.vjp(f, X)[1](V)[0], 2 * X * V)


def test_a_tangent_warns_of_nothing_that_only_backward_would_meet():
    _, tangent = td.jvp(lambda x: td.exp(x) * 1e200 * 1e200, (-600.0,), (1.0,))
    same(tangent, np.exp(-600) * 1e200 * 1e200)


@pytest.mark.parametrize(
    ("primals", "tangents", "error", "text"),
    [
        ((X,), (V[:2],), ValueError, r"tangents\[0\] has shape \(2,\).*primal of shape \(3,\)"),
        ((X,), (1.0,), ValueError, r"tangents\[0\] has shape \(\).*broadcast_to"),
        ((X,), (V, V), ValueError, "tangents must be nested as the primals are"),
        (({"a": X},), ({"b": V},), ValueError, r"tangents\[0\] must be nested.*\['a'\]"),
        ((X,), (None,), TypeError, r"tangents\[0\] is None.*zeros_like"),
        ((X,), (1j * V,), TypeError, r"tangents\[0\] is complex128, for a real primal"),
        (X, (V,), TypeError, r"primals must be a tuple.*\(x,\)"),
        ((X,), V, TypeError, "tangents must be a tuple"),
    ],
)
def test_a_tangent_that_does_not_fit_is_refused(primals, tangents, error, text):
    with pytest.raises(error, match=f"^jvp: {text}"):
        td.jvp(lambda x: x, primals, tangents)


def test_a_cotangent_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match=r"vjp: the cotangent\[1\] has shape \(2,\)"):
        td.vjp(lambda x: (x, x), X)[1]((V, V[:2]))


def function_with(backward):
    class Custom(td.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

    Custom.backward = staticmethod(backward)
    return Custom.apply


@pytest.mark.filterwarnings("ignore::tdispatch.VmapWarning")
def test_a_users_linear_derivative_gives_a_tangent_even_where_it_cancels():
    double = function_with(lambda _ctx, grad: grad * 2)
    same(td.jvp(lambda x: td.sin(double(x)), (X,), (V,))[1], 2 * np.cos(2 * X) * V)
    same(td.jvp(lambda x: td.sin(double(x)) ** 2 + td.cos(2 * x) ** 2, (X,), (V,))[1], 0)
    same(td.vmap(lambda v: td.jvp(double, (td.array(X),), (v,))[1])(np.eye(3)), 2 * np.eye(3))


@pytest.mark.parametrize(
    "backward",
    [
        lambda _ctx, grad: td.clip(grad * 2, -1, 1),
        lambda _ctx, grad: td.clip(grad * 2, -1e6, 1e6),
        lambda _ctx, grad: grad * td.minimum(2, 1e3 / td.linalg.norm(grad)),
        lambda _ctx, grad: td.maximum(grad * 2, 0),
        lambda _ctx, grad: grad / td.linalg.norm(grad),
        lambda _ctx, grad: grad.detach() * 2,
        lambda _ctx, grad: grad.detach() + grad,
        lambda _ctx, grad: grad.detach().numpy() * 2,
        td.autograd.once_differentiable(lambda _ctx, grad: grad * 2),
    ],
)
def test_a_users_derivative_that_has_no_transpose_is_an_error(backward):
    with pytest.raises(td.AutogradError, match="Custom"):
        td.jvp(function_with(backward), (X,), (V,))


@pytest.mark.parametrize(
    ("around", "x", "tangent"),
    [
        (lambda f, x: f(x).mean(), np.linspace(1, 2, 100_000, dtype="f4"), 1),
        (lambda f, x: f(x) * 1e-9, X, 1),
        (lambda f, x: (f(x), x * 1e9), X, 1),
        (lambda f, x: (f(x), x * np.nan), X, 1),
        (lambda f, x: f(x), np.ones(60_000, "f2"), 1),
        (lambda f, x: f(x), X, 0),
        (lambda f, x: f(x) * np.array([1, np.nan, 1]), X, 1),
        (lambda f, x: f(x)[0] + 1e9 * x[1], X, 1),
    ],
)
def test_neither_size_nor_scale_hides_a_detached_gradient(around, x, tangent):
    def tangent_with(backward):
        return td.jvp(partial(around, function_with(backward)), (x,), (np.full_like(x, tangent),))

    np.testing.assert_allclose(
        tangent_with(lambda _ctx, grad: grad * 2)[1],
        td.jvp(partial(around, lambda x: x * 2), (x,), (np.full_like(x, tangent),))[1],
    )
    for wrong in (lambda _ctx, g: g.detach() * 2, lambda _ctx, g: g + g.detach()):
        with pytest.raises(td.AutogradError, match="Custom"):
            tangent_with(wrong)


@pytest.mark.parametrize("size", [1, 3, 50_000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_slopes_that_cancel_are_not_blamed_on_a_users_derivative(size, dtype):
    double = function_with(lambda _ctx, grad: grad * 2)
    for seed in range(10):
        x = np.random.default_rng(seed).normal(size=size).astype(dtype)
        _, found = td.jvp(lambda x: td.sin(double(x)) ** 2 + td.cos(2 * x) ** 2, (x,), (x,))
        assert abs(found).max() < 100 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_rounding_around_a_users_derivative_or_within_it_is_not_held_against_it(dtype):
    class Softmax(td.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(y := td.special.softmax(x, axis=-1))
            return y

        @staticmethod
        def backward(ctx, grad):
            (y,) = ctx.saved_tensors
            return y * (grad - (grad * y).sum())

    def tangent(softmax, x):
        return td.jvp(lambda x: softmax(15 * x).astype("f2").astype(dtype), (x,), (x,))[1]

    for x in np.random.default_rng(0).normal(size=(30, 3)).astype(dtype):
        expected = tangent(partial(td.special.softmax, axis=-1), x)
        np.testing.assert_allclose(tangent(Softmax.apply, x), expected, atol=0.05)


@pytest.mark.parametrize("fault", [None, (0, 0), (0, 1), (1, 0), (1, 1)])
def test_each_result_and_input_is_tried_even_beside_a_nan(fault):
    class Mixed(td.autograd.Function):
        @staticmethod
        def forward(_ctx, xs):
            return tuple(xs[0] * row[0] + xs[1] * row[1] for row in slopes)

        @staticmethod
        def backward(_ctx, *grads):
            def term(i, j):
                return slopes[i][j] * (grads[i] + grads[i].detach() * ((i, j) == fault))

            return [term(0, j) + term(1, j) for j in range(2)]

    slopes = np.array([[1e6, 1], [1, 1e-3]])[..., None] * [1, np.nan, 1]
    with pytest.raises(td.AutogradError, match="Mixed") if fault else nullcontext():
        found = td.jvp(lambda x: Mixed.apply([x, 2 * x]), (X,), (V,))[1]
        same(found, (slopes[:, 0] + 2 * slopes[:, 1]) * V)


def test_an_operator_without_a_derivative_or_with_one_on_arrays_has_no_tangent():
    with td.library.Library("tangents", "DEF") as lib:
        op = td.library.elementwise("tangents::cbrt", np.cbrt, lib=lib)
        with pytest.raises(td.AutogradError, match="has no derivative"):
            td.jvp(op, (X,), (V,))
        op.register_derivative(x=lambda grad, result: grad / (3 * result**2), arrays=True)
        with pytest.raises(td.AutogradError, match="works on arrays"):
            td.jvp(op, (X,), (V,))
        op.register_derivative(x=lambda grad, result: grad / (3 * result**2))
        same(td.jvp(op, (X,), (V,))[1], V / (3 * np.cbrt(X) ** 2))


def test_a_hook_on_the_way_is_an_error_and_one_beside_it_is_not():
    beside = td.asarray(2.0, requires_grad=True)
    beside.register_hook(lambda grad: grad * 0)

    def f(x):
        y = x * 2
        y.register_hook(lambda grad: td.clip(grad, -9, 9))
        return y

    with pytest.raises(td.AutogradError, match=r"hook on the result of core::multiply.*use vjp"):
        td.jvp(f, (X,), (V,))
    same(td.jvp(lambda x: x * beside, (X,), (V,))[1].detach(), 2 * V)


def test_a_tangent_is_refused_where_some_seed_would_be():
    rng = np.random.default_rng(0)
    z, dz = rng.normal(size=(2, 3, 3)) + 1j * rng.normal(size=(2, 3, 3))
    symmetric = dz.real + dz.real.T
    for f, x, dx in (
        (lambda x: td.linalg.svd(x).U, z, dz),
        (lambda x: td.linalg.eigh(x).eigenvectors, np.diag([1.0, 1, 2]), symmetric),
        (lambda x: td.linalg.eigh(x).eigenvectors[:, 0], np.eye(3), symmetric),
    ):
        with pytest.raises(td.AutogradError, match="has no gradient here"):
            td.jvp(f, (x,), (dx,))

    def sizes(x):
        return abs(td.linalg.svd(x).U)

    difference = (sizes(z + 1e-6 * dz) - sizes(z - 1e-6 * dz)) / 2e-6
    np.testing.assert_allclose(td.jvp(sizes, (z,), (dz,))[1], difference, atol=1e-6)


def test_under_jit_the_first_backward_is_dead_code():
    jitted = td.jit(lambda x, v: td.jvp(lambda x: td.exp(x) * 3, (x,), (v,)), strict=True)
    for step in range(4):
        same(jitted(X + step, V)[1], 3 * np.exp(X + step) * V)
    assert jitted.replays == 2
    assert str(jitted.program(X, V)).count("multiply(") == 3

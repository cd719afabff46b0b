"""`value_and_grad` and `jacobian`."""

import math
import re
from collections import namedtuple

import numpy as np
import pytest
import scipy.optimize
from gradient_tools import assert_close, leaf

import tdispatch as td
from tdispatch.autograd import jacobian, value_and_grad

POINT = np.array([1.3, 0.7, 0.8, 1.9])


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def derivative(f):
    return lambda x: value_and_grad(f)(x)[1]


def test_ndarrays_in_give_ndarrays_out():
    value, gradient = value_and_grad(rosenbrock)(POINT)
    assert (type(value), type(gradient)) == (np.float64, np.ndarray)
    assert value == pytest.approx(scipy.optimize.rosen(POINT))
    assert gradient == pytest.approx(scipy.optimize.rosen_der(POINT))


def test_tensors_in_give_tensors_out(device):
    value, gradient = value_and_grad(rosenbrock)(td.asarray(POINT, device=device))
    assert (gradient.device, gradient.requires_grad, value.requires_grad) == (device, False, False)
    assert_close(gradient, scipy.optimize.rosen_der(POINT))


@pytest.mark.parametrize("inner", [jacobian, derivative])
def test_the_jacobian_of_a_gradient_is_the_hessian(inner):
    hessian = jacobian(inner(rosenbrock))(POINT)
    assert type(hessian) is np.ndarray
    assert hessian == pytest.approx(scipy.optimize.rosen_hess(POINT))


def test_they_go_straight_into_scipy():
    found = scipy.optimize.minimize(
        value_and_grad(rosenbrock),
        POINT,
        jac=True,
        hess=jacobian(jacobian(rosenbrock)),
        method="trust-exact",
    )
    assert found.x == pytest.approx(np.ones(4), abs=1e-4)
    root = scipy.optimize.root(
        f := lambda x: [x[0] * x[1] - 6, x[0] - 2], [1, 1.0], jac=jacobian(f)
    )
    assert root.x == pytest.approx([2, 3])


def test_an_inner_derivative_is_not_confused_with_an_outer_one():
    assert derivative(lambda x: x * derivative(lambda y: x + y)(1.0))(1.0) == 1
    assert derivative(lambda x: x * derivative(lambda y: x * y)(2.0))(3.0) == 6
    assert derivative(lambda x: derivative(lambda y: x * y * y)(x))(3.0) == 12


def test_a_derivative_stays_in_the_graph_of_what_it_used():
    w = leaf(2.0)
    slope = derivative(lambda x: w * w * x)(np.array(3.0))
    assert w.grad is None
    slope.backward()
    assert_close(w.grad, 4)
    with td.no_grad():
        assert type(derivative(lambda x: w * w * x)(np.array(3.0))) is np.float64


@pytest.mark.parametrize("make", [np.array, td.asarray, leaf])
def test_the_function_may_write_to_its_argument(make):
    def f(x):
        x *= x
        return x.sum()

    x = make([1.0, 2.0])
    assert derivative(f)(x).tolist() == [2, 4]
    assert x.tolist() == [1, 2]


def test_gradients_are_nested_as_the_arguments_were():
    Line = namedtuple("Line", "slope offset")

    def f(tree, n, x, *, shift):
        line, (weights, nothing) = tree["line"], tree["rest"]
        assert nothing is None
        return (line.slope * x * weights).sum() + n * line.offset + shift

    tree = {"line": Line(2.0, 1.0), "rest": [np.ones(2), None]}
    value, (of_x, of_tree) = value_and_grad(f, (-1, 0))(tree, 5, [3.0, 4.0], shift=1)
    assert (value, of_x.tolist()) == (20, [2, 2])
    assert (of_tree["line"].slope, of_tree["line"].offset) == (7, 5)
    assert (of_tree["rest"][0].tolist(), of_tree["rest"][1]) == ([6, 8], None)


def test_one_array_given_twice_is_two_arguments():
    x = leaf(3.0)
    assert [g.item() for g in value_and_grad(lambda a, b: a * b * b, (0, 1))(x, x)[1]] == [9, 18]


@pytest.mark.parametrize(("out", "shape"), [((), (2,)), ((2, 3), (2,)), ((0,), (2,)), ((2,), ())])
def test_a_jacobian_has_the_results_shape_and_then_the_arguments(out, shape):
    found = jacobian(lambda x: td.ones(out) * (x * x).sum())(np.full(shape, 2.0))
    np.testing.assert_array_equal(found, np.full(out + shape, 4.0), strict=True)


def test_a_constant_has_the_gradient_zero():
    assert derivative(lambda x: 1.0)(POINT).tolist() == [0] * 4


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: value_and_grad(td.sin)(POINT), td.AutogradError, "use jacobian"),
        (lambda: value_and_grad(td.sin)(1), td.AutogradError, "use floats"),
        (lambda: value_and_grad(td.sin)(1j), td.AutogradError, "real floats"),
        (lambda: jacobian(td.sin, 1)(POINT), TypeError, "argnums is 1"),
        (lambda: jacobian(np.asarray)(POINT), td.AutogradError, "lose the gradient"),
    ],
)
def test_misuse_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


def grown(s0):
    s = s0
    s *= 1.1
    return s - s0


@pytest.mark.parametrize("number", [100.0, np.float64(100), np.float32(100)])
@pytest.mark.parametrize("transform", [value_and_grad, jacobian, lambda f: jacobian(jacobian(f))])
def test_changing_a_number_in_place_warns_at_that_line(transform, number):
    with pytest.warns(UserWarning, match=r"Write `s = s \* k`") as caught:
        transform(grown)(number)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("sign", ["+", "-", "/", "//", "%", "**"])
def test_so_does_each_operator_on_a_number_within_an_argument(sign):
    def f(parameters):
        exec(f"s {sign}= 2", {"s": parameters["rate"]})
        return parameters["rate"]

    with pytest.warns(UserWarning, match=re.escape(f"s = s {sign} k")):
        value_and_grad(f)({"rate": 3.0})


def test_changing_an_array_or_a_result_in_place_is_quiet():
    assert value_and_grad(grown)(np.array(100.0)) == (0, 0)
    assert value_and_grad(lambda s: grown(s + 0))(100.0) == (0, 0)
    escaped = []
    value_and_grad(lambda s: escaped.append(s) or s)(1.0)
    escaped[0] += 1
    assert escaped[0] == 2


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x * x).sum().item(),
        lambda x: math.log((x * x).sum().item()),
        lambda x: sum((x * x).tolist()),
        lambda x: float((x * x).sum().detach()),
        lambda x: np.sum(x.detach().numpy() ** 2),
        lambda x: td.asarray((x * x).sum().item()),
        lambda x: td.asarray((x * x).tolist()).sum(),
        lambda x: td.asarray(abs((x[0] * 1j).item())),
    ],
)
@pytest.mark.parametrize("transform", [value_and_grad, jacobian])
def test_returning_a_value_that_left_its_tensor_warns(transform, f):
    with pytest.warns(UserWarning, match=r"as by \.item\(\)") as caught:
        transform(f)(np.ones(2))
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("f", [lambda x: [x[0], (x[1] * 2).item()], lambda x: [x[0], *x.tolist()]])
def test_so_does_one_such_value_among_tensors(f):
    with pytest.warns(UserWarning, match="Return the tensor itself"):
        jacobian(f)(np.ones(2))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.inf,
        lambda x: np.inf if x[0].item() > 0 else x.sum(),
        lambda x: 1e10 if x[0] > 0 else x.sum(),
        lambda x: x.sum().detach(),
        lambda x: x.sum() * 0 * x[0].item(),
    ],
)
def test_returning_a_constant_is_quiet(f):
    assert not value_and_grad(f)(np.ones(2))[1].any()


def test_the_transforms_are_at_the_top_level_too():
    assert (td.value_and_grad, td.jacobian) == (td.autograd.value_and_grad, td.autograd.jacobian)
    assert td.grad(td.grad(td.sin))(0.5) == -np.sin(0.5)
    with pytest.raises(TypeError, match=r"td\.autograd\.grad"):
        td.grad(td.ones(1), td.ones(1))


def test_aux_comes_back_in_the_kind_that_was_given_and_without_history():
    def function(x):
        return td.sum(x * x), {"twice": 2 * x, "name": "mine"}

    (value, aux), slope = td.value_and_grad(function, has_aux=True)(np.array([1.0, 2.0]))
    assert (value, slope.tolist(), aux["name"], type(aux["twice"])) == (
        5,
        [2, 4],
        "mine",
        np.ndarray,
    )
    slope, aux = td.grad(function, has_aux=True)(td.asarray([1.0, 2.0]))
    assert (slope.tolist(), aux["twice"].tolist(), aux["twice"].requires_grad) == (
        [2, 4],
        [2, 4],
        False,
    )


def test_an_outer_gradient_comes_through_aux():
    def outer(w):
        return td.grad(lambda x: (x * x, td.sin(x) * w * w), has_aux=True)(td.asarray(1.0))[1]

    assert td.grad(outer)(3.0) == pytest.approx(6 * np.sin(1))
    assert td.grad(lambda x: td.grad(lambda y: (y, y**3), has_aux=True)(x)[1])(2.0) == 12


def test_has_aux_needs_a_pair():
    with pytest.raises(TypeError, match=r"must return a pair \(value, aux\)"):
        td.grad(td.sin, has_aux=True)(1.0)

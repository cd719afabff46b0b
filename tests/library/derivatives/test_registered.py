"""A user's operator: `register_derivative`, `register_autograd`, and the fallback."""

import numpy as np
import pytest
from gradient_tools import assert_close, check_twice, leaf

import tdispatch as td
from tdispatch.autograd import grad
from tdispatch.library import fallthrough_kernel, register_autograd, register_derivative


@pytest.fixture
def define(lib):
    def define(signature, kernel):
        lib.define(f"op{signature}")
        lib.impl("op", kernel, "CompositeExplicitAutograd")
        return td.ops.grads.op

    return define


def save_inputs(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def scale(x, y):
    x *= y


def add_to(x, *, out):
    out += x
    return out


WITHOUT_DERIVATIVE = [
    ("(Tensor x) -> Tensor", lambda x: x, lambda op, x: op(x)),
    ("(Tensor(a) x) -> Tensor(a)", lambda x: x[1:], lambda op, x: op(x)),
    ("(Tensor? x) -> Tensor?", lambda x: x * 2, lambda op, x: op(x)),
    ("(*, Tensor x) -> Tensor", lambda x: x * 2, lambda op, x: op(x=x)),
    ("(Tensor[] x) -> Tensor[]", list, lambda op, x: op([td.ones(3), x])[0]),
    ("(Tensor?[] x) -> Tensor", lambda x: x[1] * 1j, lambda op, x: op([None, x]).imag),
    ("(Tensor x) -> (int, Tensor)", lambda x: (1, x * 2), lambda op, x: op(x)[1]),
    ("(Tensor x, *, Tensor(a!) out) -> Tensor(a!)", add_to, lambda op, x: op(x, out=td.ones(3))),
    ("(Tensor(a!) x, Tensor y) -> ()", scale, lambda op, x: op((y := td.ones(4))[1:], x) or y),
    (
        "(Tensor(a!)[] x, Tensor y) -> ()",
        lambda x, y: scale(x[0], y),
        lambda op, x: op([y := td.ones(3)], x) or y,
    ),
]


@pytest.mark.parametrize(("signature", "kernel", "call"), WITHOUT_DERIVATIVE)
def test_the_fallback_raises_in_backward_however_the_tensor_came(define, signature, kernel, call):
    x = leaf()
    loss = call(define(signature, kernel), x).sum() + x.sum()
    with pytest.raises(td.AutogradError, match=r"grads::op has no derivative.*register_derivative"):
        loss.backward()
    assert (x.grad, x.is_leaf) == (None, True)


def test_the_fallback_does_not_raise_off_the_path_to_the_inputs(define):
    op = define("(Tensor x) -> (Tensor, Tensor)", lambda x: (x.numpy() * 2, x > 1))
    x, w = leaf(), leaf()
    doubled, mask = op(x)
    assert not mask.requires_grad
    assert_close(grad((doubled * w).sum(), w)[0], [2, 4, 6])


def test_an_operator_declared_not_differentiable_gives_constants(lib, define):
    op = define("(Tensor(a!) x, Tensor y) -> Tensor", lambda x, y: scale(x, y) or y)
    lib.impl("op", fallthrough_kernel, "Autograd")
    x = leaf()
    y = x * 1
    assert not op(y[:1], x[1:2]).requires_grad
    assert_close(grad(y.sum(), x)[0], [0, 1, 1])


def test_formulas_get_what_they_name_with_broadcasting_undone(define, device):
    op = define("(Tensor x, Tensor? y=None, *, float k=2) -> Tensor", lambda x, y, k: k * x * y)
    register_derivative(
        op, x=lambda k, y, grad: k * grad * y, y=lambda grad, result, y: grad * result / y
    )
    check_twice(op, leaf(device=device), leaf([[2.0], [3.0]], device=device))
    check_twice(lambda x: op(x, 3, k=0.5), leaf(device=device))


def test_formulas_for_lists_and_several_results(define):
    op = define("(Tensor[] xs) -> (Tensor, Tensor)", lambda xs: (td.exp(xs[0]), xs[0] * xs[1]))
    register_derivative(
        op, xs=lambda grad, xs, result: [grad[0] * result[0] + grad[1] * xs[1], grad[1] * xs[0]]
    )
    check_twice(lambda a, b: op([a, b]), leaf(), leaf())
    check_twice(lambda a: op([a, 2.0])[1], leaf())
    x = leaf()
    exp, _ = op([x, x])
    (first,) = grad(exp.sum(), x, create_graph=True)
    assert_close(grad(first.sum() + exp.sum(), exp)[0], [2, 2, 2])


@pytest.fixture(params=["formulas", "backward"])
def scale_(request, define):
    op = define("(Tensor(a!) x, Tensor y) -> ()", scale)
    if request.param == "formulas":
        register_derivative(op, x=lambda grad, y: grad * y, y=lambda grad, x: grad * x)
    else:
        register_autograd(
            op,
            lambda ctx, g: tuple(g * t for t in ctx.saved_tensors[::-1]),
            setup_context=save_inputs,
        )
    return op


@pytest.mark.parametrize(
    "arguments", [lambda x, y: (x, y), lambda x, y: (x, x), lambda x, y: (x[1:], x[:-1])]
)
def test_an_operator_that_writes_sees_its_arguments_as_they_were(scale_, arguments, device):
    def program(x, y):
        before = td.sin(x)
        scale_(*arguments(x, y))
        return before * x

    check_twice(program, leaf(device=device), leaf([4.0, 5, 6], device=device))


def test_backward_gets_a_gradient_for_each_result_and_then_each_written_argument(define):
    def kernel(xs, y):
        for x in xs:
            x *= 2
        return y * 3

    op = define("(Tensor(a!)[] xs, Tensor y) -> Tensor", kernel)
    register_autograd(op, lambda ctx, g, of_xs: ([2 * each for each in of_xs], 3 * g))
    check_twice(lambda a, b, y: op([a, b], y) * a * b, leaf(), leaf(), leaf())


def test_backward_gets_a_list_for_a_written_list(define):
    op = define("(Tensor(a!)[] xs) -> ()", lambda xs: scale(xs[0], 2))
    register_autograd(op, lambda ctx, grads: [2 * grads[0], grads[1]])
    check_twice(lambda a, b: op([a, b]) or a * b, leaf(), leaf())


@pytest.mark.parametrize(
    "register",
    [
        lambda op, **out: register_derivative(op, x=lambda grad: grad, **out),
        lambda op, **out: register_autograd(op, lambda ctx, g: (g, g) if out else g),
    ],
)
def test_a_kernel_that_is_not_structured_may_read_its_out(define, register):
    op = define("(Tensor x, *, Tensor(a!) out) -> Tensor(a!)", add_to)
    register(op)
    check_twice(lambda x: op(x, out=td.ones(3)), leaf())
    with pytest.raises(td.AutogradError, match=r"grads::op.*'out'"):
        op(leaf(), out=leaf() * 1).sum().backward()
    register(op, out=lambda grad: grad)
    check_twice(lambda x, y: op(x, out=y), leaf(), leaf())


@pytest.mark.parametrize("by_formula", [True, False])
def test_one_derivative_serves_every_structured_form(lib, by_formula):
    op = td.library.elementwise("grads::cbrt", np.cbrt, lib=lib)
    if by_formula:
        register_derivative(op, x=lambda grad, x, result: grad * result / (3 * x))
    else:
        register_autograd(
            op,
            lambda ctx, g: g * ctx.saved_tensors[0] / (3 * ctx.saved_tensors[1]),
            setup_context=lambda ctx, inputs, output: ctx.save_for_backward(output, *inputs),
        )
    check_twice(op, leaf())
    check_twice(lambda x: op(x, out=x), leaf())
    check_twice(lambda x, y: op(x[1:], out=y[1:]) * y.sum(), leaf(), leaf())


def test_an_operator_that_returns_its_input_leaves_that_alone(define):
    op = define("(Tensor x) -> Tensor", lambda x: x)
    register_derivative(op, x=lambda grad: -grad)
    x = leaf()
    y = op(x)
    y *= 2
    assert (x.is_leaf, x.tolist()) == (True, [1, 2, 3])
    assert_close(grad(y.sum(), x)[0], [-2, -2, -2])


@pytest.mark.parametrize("by_formula", [True, False])
def test_a_write_through_a_users_view(define, by_formula):
    def halves(x: np.ndarray):
        return x[:2], x[2:]

    op = define("(Tensor(a) x) -> (Tensor(a), Tensor(a))", halves)
    if by_formula:
        register_derivative(op, x=lambda grad: td.concat(grad))
    else:
        register_autograd(op, lambda ctx, *grads: td.concat(grads))

    def program(x):
        front, back = op(x)
        back *= front
        x *= x
        return front * back * x.sum()

    check_twice(program, leaf([0.5, 0.6, 0.7, 0.8]))


def test_an_argument_without_a_formula_raises_and_none_declares_a_constant(define):
    op = define("(Tensor x, Tensor y) -> Tensor", td.add)
    x, y = leaf(), leaf()
    register_derivative(op, x=lambda grad: grad)
    assert_close(grad(op(x, y).sum(), x)[0], [1, 1, 1])
    with pytest.raises(td.AutogradError, match="grads::op has no derivative for 'y'"):
        op(x, y).sum().backward()
    register_derivative(op, x=lambda grad: grad, y=None)
    assert_close(grad(op(x, y).sum(), y)[0], [0, 0, 0])


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (lambda grad: None, "returned None"),
        (lambda grad: grad[:2], "shape"),
        (lambda grad: (grad, grad), "not a Tensor"),
        (lambda grad: grad.to_device("meta"), "on meta"),
        (lambda grad: grad.__imul__(2), "would write to the gradient"),
        (lambda grad: grad[1:].__imul__(2), "would write to the gradient"),
    ],
)
def test_a_wrong_formula_is_named(define, formula, words):
    op = define("(Tensor x) -> Tensor", td.negative)
    register_derivative(op, x=formula)
    seed = td.ones(3)
    with pytest.raises(td.AutogradError, match=f"grads::op.*{words}"):
        op(leaf()).backward(seed)
    assert seed.tolist() == [1, 1, 1]


def test_a_formula_that_does_not_fit_the_schema_is_refused(define):
    op = define("(Tensor x, int n) -> Tensor", td.multiply)
    with pytest.raises(td.RegistrationError, match="no tensor argument 'n'"):
        register_derivative(op, n=lambda grad: grad)
    with pytest.raises(td.RegistrationError, match=r"'reslt'.*Did you mean 'result'"):
        register_derivative(op, x=lambda reslt: reslt)
    with pytest.raises(TypeError, match="must be a function"):
        register_derivative(op, x=2)
    assert op.table()["AutogradCPU"].origin == "fallback"


@pytest.mark.parametrize("by_formula", [True, False])
def test_a_derivative_on_arrays_is_right_once_and_then_raises(define, by_formula):
    def formula(grad: np.ndarray, x: np.ndarray):
        grad *= np.cos(x)
        return grad

    def backward(ctx, grad: np.ndarray):
        return formula(grad, *ctx.saved_tensors)

    op, x = define("(Tensor x) -> Tensor", td.sin), leaf()
    if by_formula:
        register_derivative(op, x=formula)
    else:
        register_autograd(op, backward, setup_context=save_inputs)
    assert_close(grad((x + op(x)).sum(), x)[0], 1 + np.cos([1, 2, 3]))
    with pytest.raises(td.AutogradError, match=r"grads::op.*can't be differentiated"):
        grad(grad((op(x) + x * x).sum(), x, create_graph=True)[0].sum(), x)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", [tuple, list])
def test_backward_may_leave_out_trailing_defaults_or_add_nones(define, count, kind):
    op = define("(Tensor x, float k=2, Tensor? b=None) -> Tensor", lambda x, k, b: x * k)
    register_autograd(op, lambda ctx, g: kind([2 * g, None, None, None][:count]))
    check_twice(op, leaf())


@pytest.mark.parametrize(
    ("signature", "backward", "rest"),
    [
        ("(Tensor x, float k)", lambda ctx, g: g, [2]),
        ("(Tensor x, float k=2)", lambda ctx, g: None, []),
        ("(Tensor x, Tensor? b=None)", lambda ctx, g: g, [td.ones(3)]),
        ("(Tensor x, Tensor? b=None)", lambda ctx, g: g, [leaf()]),
    ],
)
def test_backward_may_leave_out_nothing_else(define, signature, backward, rest):
    op = define(f"{signature} -> Tensor", lambda x, _: x + 1)
    register_autograd(op, backward)
    with pytest.raises(td.AutogradError, match="grads::op must return 2 gradients"):
        op(leaf(), *rest).sum().backward()


@pytest.mark.parametrize("pack", [lambda gs: gs, lambda gs: [gs, None], lambda gs: (gs,)])
def test_a_list_of_gradients_is_told_from_the_gradient_of_a_list(define, pack):
    op = define("(Tensor[] xs, float k=2) -> Tensor", lambda xs, k: xs[0] + k * xs[1])
    register_autograd(op, lambda ctx, g: pack([g, 2 * g]))
    check_twice(lambda a, b: op([a, b]), leaf(), leaf())


@pytest.mark.parametrize("writes", ["", "(a!)"])
@pytest.mark.parametrize("needs", [[True, False], [False, False], []])
def test_needs_input_grad_of_a_list_is_a_list_that_also_serves_as_one_bool(define, writes, needs):
    op = define(f"(Tensor x, Tensor{writes}[] xs, int[] ns) -> Tensor", lambda x, xs, ns: x + 1)
    seen = []
    register_autograd(op, lambda ctx, g, *_: seen.append(ctx.needs_input_grad) or (g, None, None))
    op(leaf(), [leaf() * 1 if need else td.ones(3) for need in needs], [1]).sum().backward()
    ((_, of_list, _),) = seen
    assert (list(of_list), bool(of_list)) == (needs, any(needs))
    assert seen[0] == (True, needs, False)
    assert seen[0] in {(True, any(needs), False)}
    assert (of_list != any(needs), of_list != needs) == (False, False)


@pytest.mark.parametrize(
    "setup",
    [
        lambda ctx, inputs, keyword_only_inputs, output: vars(ctx).update(keyword_only_inputs),
        lambda ctx, inputs, output, keyword_only_inputs: vars(ctx).update(keyword_only_inputs),
        lambda ctx, inputs, output: vars(ctx).update(k=3),
    ],
)
def test_setup_context_may_take_the_keyword_only_inputs(define, setup):
    op = define("(Tensor x, *, float k) -> Tensor", lambda x, k: x * k)
    register_autograd(op, lambda ctx, g: g * ctx.k, setup_context=setup)
    check_twice(lambda x: op(x, k=3), leaf())


def test_a_keyword_only_tensor_gets_its_gradient_or_raises(define):
    op = define("(Tensor x, *, Tensor y) -> Tensor", lambda x, y: x - y)
    register_autograd(op, lambda ctx, g: g)
    with pytest.raises(td.AutogradError, match=r"grads::op.*keyword-only 'y'"):
        op(leaf(), y=leaf()).sum().backward()
    register_autograd(op, lambda ctx, g: (g, -g))
    check_twice(lambda x, y: op(x, y=y), leaf(), leaf())


def test_a_tensor_that_requires_grad_is_not_taken_for_a_number(define):
    op = define("(Tensor x, float k) -> Tensor", td.multiply)
    with pytest.raises(TypeError, match="gradient would be lost"):
        op(leaf(), leaf(2.0))


@pytest.mark.parametrize(
    "register",
    [
        lambda op: None,
        lambda op: register_derivative(op, x=lambda grad, w: grad * w[0]),
        lambda op: register_autograd(op, lambda ctx, g: (g, None)),
    ],
)
@pytest.mark.parametrize("hide", [lambda w: w, lambda w: [w], lambda w: {0: w}])
def test_a_tensor_that_requires_grad_cannot_hide_in_an_argument_of_any_type(define, register, hide):
    op = define("(Tensor x, Any w) -> Tensor", lambda x, w: x * w[0])
    register(op)
    assert op(leaf(), hide(td.ones(3))).requires_grad
    with pytest.raises(td.AutogradError, match=r"grads::op.*'w'"):
        op(leaf(), hide(leaf()))


def test_none_for_lib_and_arrays_is_their_default_as_in_the_other_registrations(define):
    op = define("(Tensor x) -> Tensor", lambda x: 2 * x)
    register_derivative(op, x=lambda grad: 2 * grad, lib=None, arrays=None)
    x = td.asarray(1.0, requires_grad=True)
    assert grad(op(x), x)[0].item() == 2


def test_none_for_an_argument_named_arrays_declares_it_not_differentiable(define):
    op = define("(Tensor x, Tensor arrays) -> Tensor", lambda x, arrays: 2 * x + td.sign(arrays))
    register_derivative(op, x=lambda grad: 2 * grad, arrays=None)
    x = td.asarray(1.0, requires_grad=True)
    assert grad(op(x, x), x)[0].item() == 2

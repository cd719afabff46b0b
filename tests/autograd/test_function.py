"""`Function`."""

from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from gradient_tools import assert_close, check_twice, leaf

import tdispatch as td
from tdispatch.autograd import Function, grad, once_differentiable

Pair = namedtuple("Pair", "first second")


def function(forward, backward=None, **methods):
    methods |= {"forward": forward} | ({"backward": backward} if backward else {})
    return type("Mine", (Function,), {name: staticmethod(fn) for name, fn in methods.items()}).apply


class Exp(Function):
    @staticmethod
    def forward(ctx, x):
        result = td.exp(x)
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]


class SinCos(Function):
    @staticmethod
    def forward(x, scale=1.0):
        return Pair(td.sin(scale * x), td.cos(scale * x))

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.scale = inputs[1]
        ctx.save_for_backward(*output)

    @staticmethod
    def backward(ctx, of_sin, of_cos):
        sin, cos = ctx.saved_tensors
        return ctx.scale * (of_sin * cos - of_cos * sin), None


class Triple(Function):
    @staticmethod
    def forward(ctx, x):
        x *= 3
        ctx.mark_dirty(x)
        return x

    @staticmethod
    def backward(ctx, g):
        return 3 * g


def test_saved_outputs_differentiate_twice(device):
    check_twice(Exp.apply, leaf(device=device))
    check_twice(lambda x: SinCos.apply(x, scale=2.0), leaf(device=device))
    check_twice(lambda x: SinCos.apply(x).second, leaf(device=device))


def test_a_saved_output_is_the_very_output_to_a_second_pass():
    x = leaf()
    sin, cos = SinCos.apply(x)
    (first,) = grad(sin.sum(), x, create_graph=True)
    assert_close(grad(first.sum() + cos.sum(), cos)[0], [2, 2, 2])


def test_forward_is_unrecorded_and_knows_which_inputs_need_a_gradient():
    seen = []

    def forward(ctx, x, _y, _n):
        seen.append((ctx.needs_input_grad, td.is_grad_enabled()))
        return x * 1

    assert function(forward)(leaf(), td.ones(3), 2).grad_fn.name() == "Mine"
    with td.no_grad():
        assert not function(forward)(leaf(), leaf(), 2).requires_grad
    assert seen == [((True, False, False), False), ((False, False, False), False)]


@pytest.mark.parametrize("forward", [lambda x: x, lambda x: x[:], lambda x: x.numpy()])
def test_an_output_that_is_an_input_gets_its_own_history_and_memory(forward):
    x = leaf()
    y = function(lambda ctx, x: forward(x), lambda ctx, g: -g)(x)
    y *= 2
    assert (x.is_leaf, x.tolist()) == (True, [1, 2, 3])
    assert_close(grad(y.sum() + x.sum(), x)[0], [-1, -1, -1])


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda x: x, lambda kept: kept),
        (lambda x: x.numpy(), lambda kept: kept),
        (lambda x: [{"x": x}], lambda kept: kept[0]["x"]),
        (lambda x: Pair(x, 1), lambda kept: kept.first),
        (lambda x: OrderedDict(x=x), lambda kept: kept["x"]),
    ],
)
def test_what_is_kept_on_ctx_survives_a_later_write(pack, unpack):
    def forward(ctx, x):
        ctx.kept = pack(x)
        return x * x

    x = leaf()
    argument = x.copy()
    y = function(forward, lambda ctx, g: 2 * g * unpack(ctx.kept))(argument)
    argument *= 100
    assert_close(grad(y.sum(), x)[0], [2, 4, 6])


def test_tensors_in_lists_get_their_gradients():
    def forward(ctx, tensors):
        ctx.save_for_backward(*tensors)
        return [tensors[0] * tensors[1], tensors[0] + 0]

    def backward(ctx, grads):
        a, b = ctx.saved_tensors
        return [grads[0] * b + grads[1], grads[0] * a]

    check_twice(lambda a, b: function(forward, backward)([a, b]), leaf(), leaf([4.0, 5, 6]))


def test_a_tensor_in_a_dict_is_refused():
    with pytest.raises(td.AutogradError, match=r"Mine.*dict"):
        function(lambda ctx, options: options["w"] * 2)({"w": leaf()})
    with pytest.raises(TypeError, match="dict"):
        function(lambda ctx, x: {"y": x.numpy() * 2})(leaf())


def test_non_differentiable_outputs_are_constants_and_others_pass_through():
    def forward(ctx, x):
        signs = td.sign(x)
        ctx.mark_non_differentiable(signs)
        return x * signs, signs, x > 0, x.shape

    x = leaf([-1.0, 2])
    y, signs, positive, shape = function(forward, lambda ctx, g, of_signs, *_: g + of_signs)(x)
    assert (y.requires_grad, signs.requires_grad, positive.requires_grad) == (True, False, False)
    assert shape == (2,)
    assert_close(grad((y * signs).sum(), x)[0], [-1, 1])


@pytest.mark.parametrize(("materialize", "expected"), [(True, [0, 0, 0]), (False, None)])
def test_an_unused_output_has_zeros_or_none(materialize, expected):
    def forward(ctx, x):
        ctx.set_materialize_grads(materialize)
        return x + 1, x + 2

    seen = []
    function(forward, lambda ctx, g, h: seen.append(h) or g)(leaf())[0].sum().backward()
    assert (seen[0] if seen[0] is None else seen[0].tolist()) == expected


def test_mark_dirty_updates_the_input_and_its_base(device):
    def program(x):
        before = x * x
        view = x[1:]
        assert Triple.apply(view) is view
        return before * x

    check_twice(program, leaf(device=device))


def test_a_dirty_write_through_an_ndarray_spoils_no_saved_value():
    def forward(ctx, x):
        x.numpy()[...] += 1
        ctx.mark_dirty(x)
        return x

    check_twice(lambda x: (x * x) * function(forward, lambda ctx, g: g)(x), leaf())


def undeclared(ctx, x):
    x *= 3
    return x + 1


def not_returned(ctx, x):
    ctx.mark_dirty(x)
    return undeclared(ctx, x)


def also_constant(ctx, x):
    ctx.mark_non_differentiable(x)
    return Triple.forward(ctx, x)


@pytest.mark.parametrize(
    ("forward", "is_leaf", "words"),
    [
        (undeclared, False, "mark_dirty"),
        (not_returned, False, "forward returns"),
        (also_constant, False, "both dirty and non-differentiable"),
        (Triple.forward, True, "leaf"),
    ],
)
def test_a_write_that_cannot_be_recorded_is_refused_and_undone(forward, is_leaf, words):
    x = leaf() if is_leaf else leaf() * 1
    with pytest.raises(td.AutogradError, match=f"Mine.*{words}"):
        function(forward)(x)
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("backward", "words"),
    [
        (None, "no backward"),
        (lambda ctx, g: g, "must return 2 gradients"),
        (lambda ctx, g: (g, [g], g), "must return 2 gradients"),
        (lambda ctx, g: (g[:2], [g]), "shape"),
        (lambda ctx, g: (g.sum(), [g]), "shape"),
        (lambda ctx, g: ("g", [g]), "not a Tensor"),
        (lambda ctx, g: (g, g), "list of 1"),
        (lambda ctx, g: (g, None), "None for argument 1"),
    ],
)
def test_a_wrong_backward_is_named(backward, words):
    x = leaf()
    with pytest.raises(td.AutogradError, match=words) as caught:
        function(lambda ctx, x, rest: x + rest[0], backward)(x, [x]).sum().backward()
    assert "Mine" in str(caught.value)
    assert x.grad is None


def test_backward_may_write_to_its_gradient():
    a, b = leaf(), leaf()
    y = function(lambda ctx, x: 2 * x, lambda ctx, g: g.__imul__(2))(a)
    (b + y).backward(td.ones(3))
    assert (a.grad.tolist(), b.grad.tolist()) == ([2, 2, 2], [1, 1, 1])


def test_a_second_backward_through_freed_values_names_the_function():
    loss = Exp.apply(leaf()).sum()
    loss.backward()
    with pytest.raises(td.AutogradError, match=r"Exp.*retain_graph"):
        loss.backward()


@pytest.mark.parametrize(
    ("keep", "backward"),
    [
        (lambda x: 2 * x, lambda ctx, g: g * ctx.kept),
        (lambda x: 2 * x.numpy(), lambda ctx, g: g * ctx.kept),
        (lambda x: x, once_differentiable(lambda ctx, g: g * 2 * ctx.kept)),
        (lambda x: x, lambda ctx, g: g.detach().numpy() * 2 * ctx.kept.detach().numpy()),
    ],
)
def test_a_backward_that_leaves_the_graph_cannot_be_differentiated(keep, backward):
    def forward(ctx, x):
        ctx.kept = keep(x)
        return x * x

    x = leaf()
    (first,) = grad((function(forward, backward)(x) + x**3).sum(), x, create_graph=True)
    assert_close(first, [5, 16, 33])
    with pytest.raises(td.AutogradError, match="Mine can't be differentiated twice"):
        grad(first.sum(), x)


def test_a_saved_view_of_a_dirty_input_cannot_be_differentiated():
    def forward(ctx, x):
        ctx.mark_dirty(td.exp(x, out=x))
        ctx.save_for_backward(x[:])
        return x

    x = leaf()
    y = function(forward, lambda ctx, g: g * ctx.saved_tensors[0])(x.copy())
    (first,) = grad(y.sum(), x, create_graph=True)
    with pytest.raises(td.AutogradError, match="Mine can't be differentiated twice"):
        grad(first.sum(), x)


def test_an_ndarray_argument_is_a_known_constant():
    def forward(ctx, x, weights):
        ctx.weights, ctx.x, ctx.dtype = weights, x, np.float64
        return weights * x * x

    scaled = function(forward, lambda ctx, g: (2 * g * ctx.weights * ctx.x, None))
    check_twice(lambda x: scaled(x, np.array([4.0, 5, 6])), leaf())


def test_backward_may_run_a_backward_of_its_own():
    w = leaf(2.0)

    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * w

    def recompute(ctx, g):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with td.enable_grad():
            (x * x * w).backward(g)
        return x.grad

    x = leaf()
    (function(forward, recompute)(x) * w).sum().backward()
    assert_close(x.grad, [8, 16, 24])
    assert_close(w.grad, 56)


def test_misuse_is_explained():
    with pytest.raises(TypeError, match=r"Exp\.apply"):
        Exp()
    with pytest.raises(TypeError, match="static method forward"):
        Function.apply(leaf())
    with pytest.raises(TypeError, match="attribute of ctx"):
        function(lambda ctx, x: ctx.save_for_backward(3))(leaf())
    with pytest.raises(TypeError, match="mark_dirty takes Tensors"):
        function(lambda ctx, x: ctx.mark_dirty(3))(leaf())


def test_vjp_is_another_name_for_backward_which_wins_over_it():
    check_twice(function(lambda ctx, x: 2 * x, vjp=lambda ctx, g: 2 * g), leaf())
    check_twice(function(lambda ctx, x: 2 * x, lambda ctx, g: 2 * g, vjp=lambda: 1 / 0), leaf())

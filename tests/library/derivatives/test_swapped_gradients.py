"""A `backward` whose gradients are in the wrong order raises, and one that only looks so runs."""

import numpy as np
import pytest
from gradient_tools import leaf

import tdispatch as td


@pytest.fixture(params=["Function", "register_autograd"])
def run(request, lib):
    """`run(signature, backward, *args)` runs backward through a call with a result of size 3."""

    def run(signature, backward, *args, **options):
        if request.param == "Function":
            methods = {
                "forward": lambda ctx, *args: td.ones(3),
                "backward": lambda _, g: backward(g),
            }
            op = type("op", (td.autograd.Function,), methods).apply
        else:
            lib.impl(lib.define(f"op({signature}) -> Tensor"), lambda *args: td.ones(3), "CPU")
            op = td.ops.grads.op
            op.register_autograd(lambda _, g: backward(g))
        op(*args).sum().backward(**options)

    return run


@pytest.mark.parametrize(
    ("signature", "other"),
    [
        ("float k", 2.0),
        ("float k", np.float64(2)),
        ("str mode", "a"),
        ("Tensor index", td.asarray([2, 0, 1])),
        ("int[] size", (1, 2)),
        ("Tensor matrix", td.ones((3, 3))),
        ("Tensor matrix", np.ones((3, 3))),
    ],
)
@pytest.mark.parametrize("convert", [lambda g: g, np.asarray])
def test_a_gradient_in_the_place_of_another_argument_raises(run, signature, other, convert):
    x = leaf()
    words = "op returned None for argument 1, which requires grad, and a gradient for argument 0"
    with pytest.raises(td.AutogradError, match=words):
        run(f"{signature}, Tensor x", lambda g: (convert(g), None), other, x)
    assert x.grad is None


@pytest.mark.parametrize(
    "backward",
    [lambda g: (None, [g, g]), lambda g: ([None, None], g), lambda g: ([None, g[:, None] * g], g)],
)
def test_the_gradients_of_a_list_in_the_place_of_a_number_raise(run, backward):
    with pytest.raises(td.AutogradError, match=r"None for item 0 of argument 0.*order"):
        run("Tensor[] xs, float k", backward, [leaf(), td.ones((3, 3))], 2.0)


def test_a_wrong_order_within_a_list_raises(run):
    with pytest.raises(td.AutogradError, match=r"item 0 of argument 0.*item 1 of argument 0"):
        run("Tensor[] xs", lambda g: [None, g], [leaf(), td.ones(5)])


@pytest.mark.parametrize(("kind", "other"), [("float", 2), ("Tensor", td.ones(5))])
def test_a_spare_gradient_is_dropped_when_each_needed_one_is_there(run, kind, other):
    x = leaf()
    run(f"{kind} other, Tensor x", lambda g: (g, g), other, x)
    assert x.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("kind", "other", "spare"),
    [
        ("float", 2, lambda g: None),
        ("float", 2, lambda g: 0),
        ("float", 2, td.sum),
        ("Tensor", td.ones(3), td.positive),
        ("Tensor", np.ones(1), td.positive),
        ("Tensor?", None, td.positive),
        ("Tensor[]", [td.ones(3)], lambda g: [g]),
    ],
)
def test_none_may_stand_for_a_tensor_that_is_meant_to_have_no_gradient(run, kind, other, spare):
    x, mask = leaf(), leaf()
    run(f"Tensor x, Tensor mask, {kind} other", lambda g: (g, None, spare(g)), x, mask, other)
    assert (x.grad.tolist(), mask.grad) == ([1, 1, 1], None)


def test_a_pass_that_does_not_need_the_dropped_gradient_runs(run):
    x = leaf()
    run("Tensor x, Tensor y, float k", lambda g: (g, None, g), x, leaf(), 2, inputs=x)
    assert x.grad.tolist() == [1, 1, 1]

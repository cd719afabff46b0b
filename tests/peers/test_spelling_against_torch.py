"""Programs that use PyTorch's autograd interface give the same with `td` in place of `torch`."""

import itertools

import numpy as np
import pytest
import torch

import tdispatch as td

_numbers = itertools.count()


def leaf(xp, values=(1.0, 2.0)):
    return xp.asarray(np.array(values), requires_grad=True)


def operator(xp, schema, kernel, backward):
    op = xp.library.custom_op(
        f"spelling::op{next(_numbers)}", kernel, mutates_args=(), schema=schema
    )
    op.register_autograd(backward)
    return op


def needs_input_grad_of_a_list(xp):
    def backward(ctx, g):
        seen.append(
            [list(need) if isinstance(need, list) else need for need in ctx.needs_input_grad]
        )
        return [g if need else None for need in ctx.needs_input_grad[0]], None

    op = operator(xp, "(Tensor[] xs, int[] ns) -> Tensor", lambda xs, ns: xs[0] + xs[1], backward)
    x, seen = leaf(xp), []
    op([x.detach(), x], [1, 2]).sum().backward()
    return seen, x.grad.tolist()


def defaults_left_out(xp):
    x, schema = leaf(xp), "(Tensor x, float k=2., Tensor? b=None) -> Tensor"
    for nones in range(4):
        op = operator(
            xp, schema, lambda x, k=2.0, b=None: x * k, lambda _, g, n=nones: (2 * g, *[None] * n)
        )
        op(x).sum().backward()
    op = operator(
        xp, "(Tensor[] xs, int n=0) -> Tensor", lambda xs, n=0: xs[0] + xs[1], lambda _, g: [g, g]
    )
    op([x, x]).sum().backward()
    return x.grad.tolist()


def materialized_zeros(xp):
    x, unused = leaf(xp), leaf(xp)
    (zeros,) = xp.autograd.grad((x * x).sum(), unused, create_graph=True, materialize_grads=True)
    return zeros.requires_grad, xp.autograd.grad(zeros.sum(), x, allow_unused=True)


def doubling(xp, vjp):
    methods = {"forward": staticmethod(lambda ctx, x: 2 * x), "vjp": staticmethod(vjp)}
    return type("Doubling", (xp.autograd.Function,), methods).apply


def checks_of_a_vjp(xp):
    rng = np.random.default_rng(0)
    vjps = [lambda _, g: 2 * g, lambda _, g: 3 * g, lambda _, g: g * (2 + 1e-13 * rng.random())]
    checks = [xp.autograd.gradcheck, xp.autograd.gradgradcheck]
    return [
        check(
            lambda x, vjp=vjp: doubling(xp, vjp)(x) ** 2,
            leaf(xp),
            raise_exception=False,
            fast_mode=fast,
            nondet_tol=tol,
        )
        for check, vjp, fast, tol in itertools.product(checks, vjps, [False, True], [0, 1e-9])
    ]


def named_opchecks(xp):
    op = operator(xp, "(Tensor x) -> Tensor", lambda x: 2 * x, lambda _, g: 2 * g)
    op.register_fake(lambda x: xp.empty_like(x))
    names = ("test_schema", "test_autograd_registration", "test_faketensor")
    passed = xp.library.opcheck(op, (leaf(xp),), test_utils=names)
    op.register_fake(lambda x: xp.empty_like(x[:1]))
    failed = xp.library.opcheck(op, (leaf(xp),), test_utils=names, raise_exception=False)
    return passed, {name: result == "SUCCESS" for name, result in failed.items()}


@pytest.mark.parametrize(
    "program",
    [
        needs_input_grad_of_a_list,
        defaults_left_out,
        materialized_zeros,
        checks_of_a_vjp,
        named_opchecks,
    ],
)
def test_a_program_gives_the_same(program):
    assert program(td) == program(torch)


def test_opcheck_has_all_of_pytorchs_names():
    from torch.testing._internal.optests.generate_tests import ALL_TEST_UTILS

    assert list(td.library.opcheck(td.sin, (leaf(td),), test_utils="ALL")) == list(ALL_TEST_UTILS)


@pytest.mark.parametrize("xp", [td, torch])
def test_both_refuse_a_changing_shape_and_a_wrong_order(xp):
    with pytest.raises((AssertionError, td.AutogradError), match="shape"):
        xp.autograd.gradcheck(lambda x: x[x > 1], leaf(xp))
    op = operator(xp, "(float k, Tensor x) -> Tensor", lambda k, x: k * x, lambda _, g: (g, None))
    with pytest.raises(RuntimeError, match="None"):
        op(2.0, leaf(xp)).sum().backward()

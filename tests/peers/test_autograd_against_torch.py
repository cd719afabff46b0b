"""Gradients against PyTorch's, to first and second order."""

import numpy as np
import pytest
import torch
from random_programs import draw_inputs, on_tdispatch, program

import tdispatch as td


def two_orders(xp, f, arrays):
    """The gradient of `f`, and that of the gradient's squared norm."""
    inputs = [xp.asarray(x.copy(), requires_grad=True) for x in arrays]
    loss = f(*inputs) + sum((x * x.conj()).real.sum() for x in inputs)
    first = xp.autograd.grad(loss, inputs, create_graph=True)
    second = xp.autograd.grad(sum((g * g.conj()).real.sum() for g in first), inputs)
    return [np.array(g.tolist()) for g in (*first, *second)]


def assert_agree(ours, theirs, arrays, note=""):
    pairs = zip(two_orders(td, ours, arrays), two_orders(torch, theirs, arrays), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, 1e-8, 1e-10, equal_nan=False, err_msg=note)


def on_torch(source, a, b):
    def unrecorded(x):
        with torch.no_grad():
            x[...] = torch.cos(x)

    def copy(x):
        return x.clone(memory_format=torch.contiguous_format)

    names = {"xp": torch, "array": lambda values: torch.asarray(np.array(values)), "a": a, "b": b}
    names |= {"copy": copy, "detached": lambda x: x.detach().clone(), "unrecorded": unrecorded}
    # With copies for saved values, PyTorch too allows any write.
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().clone(), lambda x: x):
        exec(source, names)
    return names["loss"]


@pytest.mark.parametrize("seed", range(200))
def test_random_programs(seed):
    source = program(seed, for_torch=True)
    assert_agree(
        lambda a, b: on_tdispatch(source, a, b),
        lambda a, b: on_torch(source, a, b),
        draw_inputs(seed),
        source,
    )


UNARY = [
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "conj", "cos", "cosh", "exp", "expm1",
    "imag", "log", "log1p", "log2", "log10", "negative", "positive", "real", "reciprocal", "sign",
    "sin", "sinh", "sqrt", "square", "tan", "tanh",
]  # fmt: skip
BINARY = ["add", "subtract", "multiply", "divide", "pow"]
ONLY_REAL = ["atan2", "copysign", "hypot", "logaddexp", "maximum", "minimum", "remainder"]
CASES = (
    [(name, "c") for name in UNARY]
    + [(name, "f") for name in UNARY if name != "imag"]
    + [(name, kinds) for name in BINARY for kinds in ("cc", "cf", "fc", "ff")]
    + [(name, "ff") for name in ONLY_REAL]
)


@pytest.mark.parametrize(("name", "kinds"), CASES)
def test_elementwise_operators_on_real_and_complex_inputs(name, kinds):
    rng = np.random.default_rng(0)
    low, high = (1.1, 3) if name == "acosh" else (-2, 2) if name in ONLY_REAL else (0.1, 0.9)
    arrays = [
        rng.uniform(-2, 2, (*shape, 2)) @ [1, 1j] if kind == "c" else rng.uniform(low, high, shape)
        for kind, shape in zip(kinds, [(4, 5), (5,)], strict=False)
    ]
    weights = rng.normal(size=(4, 5, 2)) @ [1, 1j]
    theirs = getattr(torch, {"sign": "sgn"}.get(name, name))
    assert_agree(
        lambda *xs: (getattr(td, name)(*xs) * weights).real.sum(),
        lambda *xs: (theirs(*xs) * torch.asarray(weights)).real.sum(),
        arrays,
    )


@pytest.mark.parametrize("name", ["maximum", "minimum", "pow", "copysign"])
def test_kinks(name):
    arrays = np.array([0.0, 0, 0, 1, 2]), np.array([0.0, 1, 2, 1, 0])
    ours, theirs = (
        xp.autograd.grad(
            getattr(xp, name)(*(xs := [xp.asarray(x, requires_grad=True) for x in arrays])).sum(),
            xs,
        )
        for xp in (td, torch)
    )
    np.testing.assert_allclose([g.tolist() for g in ours], [g.tolist() for g in theirs])

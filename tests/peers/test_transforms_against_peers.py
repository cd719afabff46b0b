"""The transforms, alone and within each other, against torch.func and JAX on random programs."""

from functools import partial

import jax
import numpy as np
import pytest
import torch

import tdispatch as td
from tdispatch.library.trees import leaves_of

# From two vectors of size 3 to another. `xp` is the library.
STEPS = [
    *("xp.sin({x}) * {y}", "xp.tanh({x} - {y})", "{x} / (2 + xp.cos({y}))", "xp.exp(-{x} * {x})"),
    *("xp.where({x} > {y}, {x} * {y}, {y})", "xp.maximum({x}, {y} / 2)", "{x} * {y}[1] + {x}[0]"),
    *("xp.tanh(a @ {x})", "xp.sin({x} @ a) - {y}.mean()", "{x} / xp.sqrt(1 + {y} @ {y})"),
    *("xp.stack([{x}[2], {x}[0] * {y}[1], {y}.sum() / 3])", "xp.concatenate([{x}[1:], {y}[:1]])"),
    *("{x}[[2, 0, 0]] * {y}", "xp.roll({x}, 1) + {y}", "{x}.cumsum(0) * {y}.max() / 3"),
    *("({x}[:, None] * {y} * a).sum(0)", "xp.einsum('i,ij,j->j', {x}, a, {y})"),
    "xp.linalg.solve(a.T @ a + 3 * xp.diag(1 + {y} * {y}), {x})",
    "xp.linalg.cholesky(a @ a.T + xp.diag(1 + {x} * {x}))[2] * {y}",
    "xp.linalg.eigvalsh(a + a.T + xp.diag({x})) / 3",
    "{x} * xp.tanh(xp.linalg.det(a * {y}))",
    "{y} / xp.linalg.norm({x} + 4)",
]
# PyTorch 2.13's second derivatives of these in forward mode agree with neither JAX's nor ours.
FOR_TORCH = [step for step in STEPS if "solve" not in step and "det" not in step]


def program(seed, steps):
    rng, names, lines = np.random.default_rng(seed), ["b", "a[0]"], ["def f(xp, a, b):"]
    for number in range(5):
        step = steps[rng.integers(len(steps))].format(x=names[-1], y=rng.choice(names))
        names.append(f"v{number}")
        lines.append(f"    {names[-1]} = {step}")
    source = "\n".join([*lines, "    return v4 + v2"]).replace("[[2, 0, 0]]", "[INDICES]")
    exec(source, scope := {"INDICES": np.array([2, 0, 0])})
    return scope["f"]


def everything(t, jacobian, checkpoint, f, a, b, many_a, many_b):
    def loss(a, b):
        return (checkpoint(f)(a, b) ** 2).sum()

    def push(a, b):
        return t.jvp(f, (a, b), (many_a[0], b))[1]

    return [
        t.vmap(t.vmap(f, (None, 0)), (0, None), 1)(many_a, many_b),
        t.vmap(t.grad(loss, (0, 1)), (None, 0))(a, many_b),
        t.grad(lambda a: t.vmap(loss, (None, 0))(a, many_b).sum())(a),
        t.vmap(t.vjp(f, a, b)[1])(many_b),
        t.vmap(push, (0, None))(many_a, b),
        t.jvp(push, (a, b), (a, many_b[1])),
        jacobian(t.vmap(f, (0, None)), 1)(many_a, b),
        t.vmap(t.hessian(f, 1), (None, 0))(a, many_b),
        t.hessian(loss, (0, 1))(a, b),
    ]


def arrays(seed):
    rng = np.random.default_rng(seed)
    return [rng.uniform(-1, 1, shape) for shape in ((3, 3), (3,), (4, 3, 3), (2, 3))]


def assert_close(found, expected):
    for one, other in zip(leaves_of(found), leaves_of(expected), strict=True):
        np.testing.assert_allclose(one, np.asarray(other), rtol=1e-8, atol=1e-10, strict=True)


def ours(f, seed):
    f = partial(f, td)
    return everything(td, td.jacobian, td.checkpoint, f, *map(td.array, arrays(seed)))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script:DeprecationWarning")
@pytest.mark.parametrize("seed", range(60))
def test_against_torch_func(seed):
    f, tensors = program(seed, FOR_TORCH), map(torch.tensor, arrays(seed))
    expected = everything(torch.func, torch.func.jacrev, lambda f: f, partial(f, torch), *tensors)
    assert_close(ours(f, seed), expected)


@pytest.mark.parametrize("seed", range(12))
def test_against_jax(seed):
    f = program(seed, STEPS)
    with jax.enable_x64(True):
        run = partial(everything, jax, jax.jacfwd, jax.checkpoint, partial(f, jax.numpy))
        assert_close(ours(f, seed), jax.jit(run)(*arrays(seed)))

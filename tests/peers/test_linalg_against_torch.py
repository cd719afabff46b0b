"""One source, run on PyTorch and on tdispatch, gives the same first and second derivatives."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tdispatch as td

SQUARE, TALL, WIDE = (2, 3, 3), (2, 4, 3), (2, 3, 4)


def svd_parts(xp, x, full_matrices):
    u, values, vh = xp.linalg.svd(x, full_matrices=full_matrices)
    return values, abs(u[..., :3]), u[..., :3] @ vh[..., :3, :]


def eigh_parts(xp, x):
    values, vectors = xp.linalg.eigh(x)
    return values, abs(vectors)


def eig_parts(xp, x):
    values, vectors = xp.linalg.eig(x)
    return (abs(vectors) * values[..., None, :]).sum(-1)


CASES = {
    "matmul": (lambda xp, a, b: a @ b, [(2, 1, 2, 3), (4, 3, 2)]),
    "matmul of a vector": (lambda xp, a, b: b @ a @ b, [SQUARE, (3,)]),
    "tensordot": (lambda xp, a, b: xp.tensordot(a, b, ([0, 2], [0, 1])), [TALL, WIDE]),
    "vecdot": (lambda xp, a, b: xp.linalg.vecdot(a, b), [TALL, (3,)]),
    "einsum": (lambda xp, *x: xp.einsum("...ii,...ji,k->j...k", *x), [SQUARE, TALL, (2,)]),
    "cross": (lambda xp, a, b: xp.linalg.cross(a, b), [TALL, (1, 4, 3)]),
    "inv": (lambda xp, x: xp.linalg.inv(x), [SQUARE]),
    "solve": (lambda xp, a, b: xp.linalg.solve(a, b), [SQUARE, (3, 2)]),
    "solve for a vector": (lambda xp, a, b: xp.linalg.solve(a, b), [SQUARE, (3,)]),
    "det": (lambda xp, x: xp.linalg.det(x), [SQUARE]),
    "slogdet": (lambda xp, x: xp.linalg.slogdet(x), [SQUARE]),
    "matrix_power": (lambda xp, x: xp.linalg.matrix_power(x + 4 * xp.eye(3), -2), [SQUARE]),
    "eig": (eig_parts, [SQUARE]),
    "eigvals": (lambda xp, x: xp.exp(xp.linalg.eigvals(x)).sum(-1), [SQUARE]),
    "complete qr": (lambda xp, x: xp.linalg.qr(x, mode="complete")[1], [WIDE]),
}
for label, shape in {"square": SQUARE, "tall": TALL, "wide": WIDE}.items():
    CASES[f"{label} qr"] = (lambda xp, x: xp.linalg.qr(x), [shape])
    CASES[f"{label} svd"] = (lambda xp, x: svd_parts(xp, x, False), [shape])
    CASES[f"{label} full svd"] = (lambda xp, x: svd_parts(xp, x, True), [shape])
    CASES[f"{label} svdvals"] = (lambda xp, x: xp.linalg.svdvals(x), [shape])
    CASES[f"{label} pinv"] = (lambda xp, x: xp.linalg.pinv(x), [shape])
for order in (2, 1, 3, 0.5, -1, np.inf, -np.inf):
    CASES[f"vector norm {order}"] = (lambda xp, x, p=order: xp.linalg.norm(x, p, 1), [TALL])
for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
    CASES[f"matrix norm {order}"] = (lambda xp, x, p=order: xp.linalg.norm(x, p, (2, 1)), [TALL])

HERMITIAN = {
    "cholesky": lambda xp, x: xp.linalg.cholesky(x),
    "upper cholesky": lambda xp, x: xp.linalg.cholesky(x, upper=True),
    "eigh": eigh_parts,
    "eigvalsh": lambda xp, x: xp.linalg.eigvalsh(x),
}


def normal(shape, dtype):
    rng = np.random.default_rng(shape)
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if dtype is complex else values


def loss(xp, results):
    """Real, not linear, and different for each element and for its two parts."""
    total = 0
    for y in results if isinstance(results, tuple) else (results,):
        weights = xp.asarray(normal(tuple(y.shape), complex))
        total = total + xp.sin((y * weights).real / 4).sum()
    return total


def derivatives(xp, fn, arrays, orders=2):
    inputs = [xp.asarray(array.copy(), requires_grad=True) for array in arrays]
    found, results = [], fn(xp, *inputs)
    for _ in range(orders):
        results = xp.autograd.grad(loss(xp, results), inputs, create_graph=True)
        found += [np.array(result.tolist()) for result in results]
    return found


def assert_same_derivatives(fn, arrays, orders=2):
    ours, theirs = (derivatives(xp, fn, arrays, orders) for xp in (td, torch))
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", CASES)
def test_derivatives_are_pytorchs(name, dtype):
    fn, shapes = CASES[name]
    assert_same_derivatives(fn, [normal(shape, dtype) for shape in shapes])


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", HERMITIAN)
def test_derivatives_through_a_hermitian_matrix_are_pytorchs(name, dtype):
    def fn(xp, x):
        return HERMITIAN[name](xp, x @ x.conj().mT)

    assert_same_derivatives(fn, [normal(WIDE, dtype)])


@pytest.mark.parametrize("name", HERMITIAN)
def test_the_gradient_for_a_symmetric_matrix_is_symmetrised_as_in_pytorch(name):
    x = normal(WIDE, float)
    assert_same_derivatives(HERMITIAN[name], [x @ x.mT], orders=1)


def test_the_gradient_of_a_rank_deficient_pinv_is_pytorchs():
    x = normal((4, 2), complex) @ normal((2, 3), complex)
    assert_same_derivatives(lambda xp, x: xp.linalg.pinv(x, rtol=1e-12), [x], orders=1)

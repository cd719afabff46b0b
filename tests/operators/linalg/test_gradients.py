"""Gradients at the matrices that random samples never hit: singular, defective, with ties."""

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdispatch as td
from tdispatch import linalg
from tdispatch.autograd import gradcheck
from tdispatch.autograd.checking import gradgradcheck


def normal(*shape, dtype=float):
    rng = np.random.default_rng(shape)
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if dtype is complex else values


def unitary(size, dtype=float):
    return np.linalg.qr(normal(size, size, dtype=dtype)).Q


def with_eigenvalues(*values):
    basis = unitary(len(values))
    return basis * values @ basis.T


def with_singular_values(*values, shape, dtype=float):
    count = len(values)
    return unitary(shape[0], dtype)[:, :count] * values @ unitary(shape[1], dtype)[::-1][:count]


def leaf(values):
    return td.asarray(np.asarray(values) * 1.0, requires_grad=True)


def gradient(loss, values):
    x = leaf(values)
    return td.autograd.grad(loss(x), x)[0].numpy()


def second_gradient(loss, x):
    (first,) = td.autograd.grad(loss(x), x, create_graph=True)
    return td.autograd.grad((first * normal(*x.shape)).sum(), x, create_graph=True)[0]


def refuses(name, reason):
    return pytest.raises(td.AutogradError, match=f"core::linalg_{name} has no gradient.*{reason}")


def symmetric(x):
    return (x + x.mT) / 2


def projector(columns):
    return columns @ columns.conj().mT


SINGULAR = {
    "zero": np.zeros((2, 2)),
    "one element": np.zeros((1, 1)),
    "rank 1 of 2": [[1, 2], [2, 4]],
    "rank 1 of 3": np.ones((3, 3)),
    "singular but for rounding": np.arange(1, 10).reshape(3, 3) / 10,
    "complex": [[1j, 2], [2j, 4]],
    "one in a stack": [[[1, 2], [2, 4]], [[1, 2], [3, 4]]],
}


@pytest.mark.parametrize("values", SINGULAR.values(), ids=SINGULAR)
def test_det_has_two_derivatives_at_a_singular_matrix(values):
    assert gradcheck(linalg.det, leaf(values))
    assert gradgradcheck(linalg.det, leaf(values))


def test_det_refuses_a_third_derivative_at_a_singular_matrix():
    x = leaf(np.ones((3, 3)))
    second = second_gradient(linalg.det, x)
    with refuses("det", "third derivatives"):
        second.sum().backward()


def test_slogdet_refuses_a_singular_matrix():
    with refuses("slogdet", "singular"):
        gradient(lambda x: td.exp(linalg.slogdet(x).logabsdet), np.ones((2, 2)))


@pytest.mark.parametrize("order", [2, 1, 0, 3, 1.5, 0.5, np.inf, -np.inf])
def test_a_vector_norm_has_gradient_zero_at_zero(order):
    found = gradient(lambda x: linalg.vector_norm(x, axis=1, ord=order).sum(), [[0, 0], [0, -2]])
    assert_allclose(found, [[0, 0], [0, 0 if order in (0, -np.inf) else -1]])


@pytest.mark.parametrize("order", ["fro", "nuc", None, 1, -1, 2, -2, np.inf, -np.inf])
def test_a_matrix_norm_has_gradient_zero_at_zero(order):
    assert not gradient(lambda x: linalg.norm(x, order), np.zeros((2, 3))).any()


def test_ties_share_the_gradient_of_an_extreme():
    assert_array_equal(gradient(lambda x: linalg.norm(x, np.inf), [2, -2, 1]), [0.5, -0.5, 0])
    assert_array_equal(
        gradient(lambda x: linalg.norm(x, 1), [[1, -3], [3, 1]]) * 2, [[1, -1], [1, 1]]
    )
    assert_allclose(gradient(lambda x: linalg.norm(x, 2), unitary(3)), unitary(3) / 3)
    assert_allclose(gradient(lambda x: linalg.eigvalsh(x)[-1], np.eye(2)), np.eye(2) / 2)


def test_small_eigenvalues_of_a_graded_matrix_are_no_ties():
    values = np.array([1e-20, 3e-20, 1])
    found = gradient(lambda x: td.log(linalg.eigvalsh(x)).sum(), np.diag(values))
    assert_allclose(found, np.diag(1 / values))


def top_pair(x):
    values, vectors = linalg.eigh(symmetric(x))
    return values[-1] * projector(vectors[:, -1:])


def matrix_function(f, x):
    values, vectors = linalg.eigh(symmetric(x))
    return vectors * f(values) @ vectors.mT


@pytest.mark.parametrize("values", [np.diag([1, 1, 2]), with_eigenvalues(1, 1, 2)])
@pytest.mark.parametrize(
    "loss",
    [
        lambda x: td.exp(linalg.eigvalsh(symmetric(x))).sum(),
        lambda x: td.exp(linalg.eigh(symmetric(x)).eigenvalues).sum(),
        lambda x: td.exp(linalg.eigvals(x)).sum(),
        lambda x: projector(linalg.eigh(symmetric(x)).eigenvectors[:, -1:]),
        lambda x: projector(linalg.eigh(symmetric(x)).eigenvectors[:, :2]),
        lambda x: td.exp(linalg.svdvals(x)).sum(),
        lambda x: projector(linalg.svd(x).U[:, 1:]),
        lambda x: td.matmul(*linalg.svd(x)[::2]),
    ],
)
def test_a_loss_that_is_indifferent_to_the_basis_has_a_gradient_at_repeated_values(loss, values):
    assert gradcheck(loss, leaf(values))


def test_a_distinct_eigenpair_has_a_gradient_beside_repeated_ones():
    assert gradcheck(top_pair, leaf(with_eigenvalues(0, 0, 2)))


def test_a_low_rank_approximation_has_a_gradient_at_a_matrix_of_that_rank():
    def approximate(x):
        u, values, vh = linalg.svd(x)
        return u[:, :1] * values[0] @ vh[:1]

    assert gradcheck(approximate, leaf(with_singular_values(2, 0, 0, shape=(4, 3))))


@pytest.mark.parametrize("values", [np.diag([1, 1, 2]), with_eigenvalues(1, 1, 2)])
@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("eigh", lambda x: linalg.eigh(x).eigenvectors[:, 0].sum() ** 2),
        ("eigh", lambda x: matrix_function(td.sqrt, x).sum()),
        ("eigh", lambda x: matrix_function(td.log, x).sum()),
        ("eigh", lambda x: matrix_function(td.log, x)[0, 1]),
        ("svd", lambda x: linalg.svd(x).U[:, 1].sum() ** 2),
        ("eigvals", lambda x: (linalg.eigvals(x).real * td.arange(3)).sum()),
        ("eig", lambda x: (abs(linalg.eig(x).eigenvectors.sum(0)) * td.arange(3)).sum()),
    ],
)
def test_any_other_loss_is_refused_at_repeated_values(name, loss, values):
    with refuses(name, "repeated"):
        gradient(loss, values)


@pytest.mark.parametrize("shape", [(3, 2), (2, 3)])
def test_the_vectors_of_a_singular_value_of_zero_are_refused(shape):
    def rebuilt(x):
        u, values, vh = linalg.svd(x, full_matrices=False)
        return (u * values @ vh).sum()

    x = with_singular_values(2, 0, shape=shape)
    with refuses("svd", "repeated or 0"):
        gradient(rebuilt, x)
    with refuses("svd", "repeated or 0"):
        gradient(lambda x: td.matmul(*linalg.svd(x, False)[::2]).sum(), x)


def test_the_null_vector_of_a_square_matrix_has_a_gradient():
    x = leaf(with_singular_values(2, 1, 0, shape=(3, 3)))
    assert gradcheck(lambda x: projector(linalg.svd(x).Vh[-1:].mT), x)


@pytest.mark.parametrize("name", ["eigvalsh", "svdvals", "eigvals"])
def test_second_derivatives_of_repeated_values_are_refused(name):
    with refuses(name, "second derivatives"):
        second_gradient(lambda x: (getattr(linalg, name)(x) ** 2).sum().real, leaf(np.eye(2)))


def test_the_nuclear_norm_has_second_derivatives_at_repeated_values():
    def first(x):
        return td.autograd.grad(linalg.norm(x, "nuc"), x, create_graph=True)[0]

    assert gradcheck(first, leaf(unitary(3)))


@pytest.mark.parametrize(
    ("name", "vectors"),
    [
        ("eigh", lambda x: linalg.eigh(x + x.mT.conj()).eigenvectors),
        ("eig", lambda x: linalg.eig(x).eigenvectors),
        ("svd", lambda x: linalg.svd(x).U),
    ],
)
def test_a_loss_that_depends_on_a_phase_is_refused(name, vectors):
    with refuses(name, "phase"):
        gradient(lambda x: vectors(x).sum().real, normal(3, 3, dtype=complex))


@pytest.mark.parametrize("basis", [np.eye(2), unitary(2)])
def test_a_defective_matrix_is_refused(basis):
    with refuses("eigvals", "defective"):
        gradient(lambda x: linalg.eigvals(x).sum().real, basis @ [[1, 1], [0, 1]] @ basis.T)


@pytest.mark.parametrize(
    ("name", "basis"),
    [
        ("svd", lambda x: linalg.svd(x).U),
        ("svd", lambda x: linalg.svd(x.mT).Vh.mT),
        ("qr", lambda x: linalg.qr(x, mode="complete").Q),
    ],
)
def test_the_columns_that_complete_a_basis_have_a_gradient_only_as_a_space(name, basis):
    assert gradcheck(lambda x: projector(basis(x)[:, 2:]), leaf(normal(4, 2)))
    with refuses(name, "complete the first 2"):
        gradient(lambda x: basis(x)[:, 2].sum(), normal(4, 2))


@pytest.mark.parametrize("values", [np.ones((3, 2)), np.zeros((2, 2)), [[1, 2, 0], [2, 4, 1]]])
def test_qr_refuses_dependent_columns(values):
    with refuses("qr", "linearly dependent"):
        gradient(lambda x: linalg.qr(x).R.sum(), values)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("shape", [(4, 3), (3, 3), (3, 4)])
@pytest.mark.parametrize("values", [(2, 1, 0), (2, 0, 0), (2, 2, 0.1)])
def test_pinv_has_the_gradient_of_what_it_computes_when_it_drops_values(values, shape, dtype):
    x = leaf(with_singular_values(*values, shape=shape, dtype=dtype))
    assert gradcheck(lambda x: linalg.pinv(x, rtol=0.2), x)


def test_pinv_has_a_gradient_along_the_matrices_of_one_rank():
    assert gradcheck(
        lambda a, b: linalg.pinv(a @ b, 1e-12), (leaf(normal(3, 1)), leaf(normal(1, 4)))
    )


def test_pinv_refuses_a_second_derivative_at_a_rank_deficient_matrix():
    with refuses("pinv", "second derivatives"):
        second_gradient(lambda x: linalg.pinv(x).sum(), leaf(np.ones((3, 2))))


@pytest.mark.parametrize(
    "op", [linalg.cholesky, lambda x: linalg.cholesky(x, upper=True), linalg.eigvalsh, top_pair]
)
def test_the_gradient_for_a_symmetric_matrix_is_symmetric(op):
    found = gradient(lambda x: td.sin(op(x)).sum(), with_eigenvalues(1, 2, 4))
    assert_allclose(found, found.T)


def test_the_zeroth_power_has_gradient_zero():
    assert not gradient(lambda x: linalg.matrix_power(x, 0).sum(), normal(2, 2)).any()


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_gradients_run_in_single_precision_and_on_meta(device, dtype):
    x = td.asarray(with_eigenvalues(1, 2, 4), dtype, device, requires_grad=True)
    results = [*linalg.svd(x), *linalg.eigh(x), *linalg.eig(x), *linalg.qr(x), *linalg.slogdet(x)]
    results += [op(x) for op in (linalg.det, linalg.pinv, linalg.eigvals, linalg.cholesky)]
    sum((abs(result) ** 2).sum() for result in results).backward()
    assert (x.grad.shape, x.grad.dtype, x.grad.device) == (x.shape, x.dtype, device)


def test_where_values_may_not_be_looked_at_a_refused_gradient_is_nan():
    def lazily(loss, values):
        x = td.asarray(values, device="unseen", requires_grad=True)
        return td.autograd.grad(loss(x), x)[0].to_device("cpu").numpy()

    def first_vector(x):
        return linalg.eigh(x).eigenvectors[:, 0].sum() ** 2

    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Unseen", array_type=array_type, xp=array_api_strict, lazy=True):
        assert np.isnan(lazily(first_vector, np.eye(2))).all()
        distinct = with_eigenvalues(1, 2)
        assert_allclose(lazily(first_vector, distinct), gradient(first_vector, distinct))
        assert_allclose(lazily(linalg.det, np.ones((2, 2))), [[1, -1], [-1, 1]])
        assert_allclose(lazily(lambda x: linalg.pinv(x).sum(), np.eye(2)), -np.ones((2, 2)))


APART = {
    "eigvalsh": lambda x: (td.linalg.eigvalsh(x), *[td.linalg.eigh(x).eigenvectors] * 2),
    "eigh twice": lambda x: (td.linalg.eigh(x).eigenvalues, *[td.linalg.eigh(x).eigenvectors] * 2),
    "vectors first": lambda x: (*[td.linalg.eigh(x).eigenvectors] * 2, td.linalg.eigvalsh(x))[::-1],
    "svdvals": lambda x: (td.linalg.svdvals(x), (both := td.linalg.svd(x)).U, both.Vh.mT),
}


@pytest.mark.parametrize("factors", APART.values(), ids=APART)
def test_values_and_vectors_from_separate_calls_give_the_right_gradient_or_an_error(factors):
    weights = np.array([[1.0, 2.0, 3.0], [2.0, 5.0, 7.0], [3.0, 7.0, 4.0]])

    def gradient(diagonal):
        x = td.asarray(np.diag(diagonal), requires_grad=True)
        values, left, right = factors(x)
        td.sum(left * values @ right.mT * weights).backward()  # that product is x again
        return x.grad.numpy()

    np.testing.assert_allclose(gradient([1.0, 2.0, 3.0]), weights)
    with pytest.raises(td.AutogradError, match="values from one call"):
        gradient([1.0, 1.0, 3.0])


ONE_TRIANGLE = {
    "lower": (lambda x: linalg.cholesky(x).sum().real, np.tril),
    "upper": (lambda x: linalg.cholesky(x, upper=True).sum().real, np.triu),
    "eigh": (lambda x: abs(linalg.eigh(x).eigenvectors[..., 0, 0]).sum(), np.tril),
    "eigvalsh": (lambda x: linalg.eigvalsh(x)[..., -1].sum(), np.tril),
}


@pytest.mark.parametrize("name", ONE_TRIANGLE)
def test_a_matrix_whose_unread_triangle_differs_is_refused(name):
    loss, read = ONE_TRIANGLE[name]
    whole = with_eigenvalues(1, 2, 4)
    faint = np.diag([1.0, 2, 4]) + 1e-5
    unconjugated = whole + 0.25j * (1 - np.eye(3))
    unset = np.where(read(whole) == 0, np.nan, whole)
    for x in (
        read(whole),
        read(whole).astype("float32") * 1e-25,
        read(faint),
        read(np.array([[1e4, 0, 0], [0, 1, 0.5], [0, 0.5, 1]], "float32")),
        whole + 0.2 * (read(whole) == 0),
        np.stack([whole * 1e6, read(whole)]),
        unconjugated,
        unset,
    ):
        with pytest.raises(td.AutogradError, match="symmetric"):
            gradient(loss, x)


def filtered_covariance(dtype):
    motion, sensor = (np.eye(4) + 0.1 * np.eye(4, k=1)).astype(dtype), np.eye(2, 4, dtype=dtype)
    covariance, identity = 100 * with_eigenvalues(1, 2, 3, 4).astype(dtype), np.eye(4, dtype=dtype)
    for _ in range(100):
        covariance = motion @ covariance @ motion.T + 0.01 * identity
        spread = sensor @ covariance @ sensor.T + 0.1 * identity[:2, :2]
        covariance -= covariance @ sensor.T @ np.linalg.inv(spread) @ sensor @ covariance
    return covariance


@pytest.mark.parametrize("name", ONE_TRIANGLE)
def test_a_matrix_that_is_symmetric_but_for_rounding_gets_the_symmetric_gradient(name):
    loss, _ = ONE_TRIANGLE[name]
    mixing = normal(3, 3).astype("float32")
    for x in (
        filtered_covariance("float32"),
        filtered_covariance("float64"),
        (mixing @ with_eigenvalues(1, 2, 4).astype("float32") @ mixing.T).astype(float),
        np.linalg.inv(with_eigenvalues(1, 1e-5, 1e-10)),
        np.array([[1, 0], [1e-17, 2]]),
    ):
        assert (x != x.T).any()
        found = gradient(loss, x)
        assert_allclose(found, found.T, atol=1e-5 * abs(found).max())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_residual_stays_symmetric_to_rounding_as_it_vanishes(size, dtype):
    for seed in range(3):
        basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0].astype(dtype)
        wanted, values = np.arange(1, size + 1, dtype=dtype), np.full(size, 2.2, dtype)
        target = symmetric(basis * wanted @ basis.T)

        def loss(w, basis=basis, target=target):
            return (linalg.eigvalsh(basis * w @ basis.T - target) ** 2).sum()

        for _ in range(60):
            values = values - gradient(loss, values) / 4
        assert_allclose(values, wanted, rtol=1e-5)

"""SciPy's solvers: their options, and the sizes and matrices that random samples never hit."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
import scipy.linalg
from backends.libraries import strict
from numpy.testing import assert_allclose, assert_array_equal
from processes import output_of

import tdispatch as td
from tdispatch import linalg
from tdispatch.autograd import gradcheck, gradgradcheck

FLAGS = (False, True)


def normal(*shape, dtype=float, seed=0):
    rng = np.random.default_rng([seed, *shape])
    values = rng.standard_normal(shape)
    is_complex = np.dtype(dtype).kind == "c"
    return (values + 1j * rng.standard_normal(shape) if is_complex else values).astype(dtype)


def dominant(size, dtype=float):
    return (normal(size, size, dtype=dtype) / size + np.eye(size)).astype(dtype)


def definite(size, dtype=float):
    half = dominant(size, dtype)
    whole = half @ half.conj().T
    return (whole + whole.conj().T) / 2


def with_singular_values(values, shape, dtype=float):
    left, right = (np.linalg.qr(normal(side, len(values), dtype=dtype)).Q for side in shape)
    return left * values @ right[::-1].T


def leaves(*arrays):
    return [td.asarray(x, requires_grad=True) for x in arrays]


def gradients(f, *arrays):
    inputs = leaves(*arrays)
    return [grad.numpy() for grad in td.autograd.grad(f(*inputs), inputs)]


def assert_close(found, expected):
    tolerance = np.finfo(expected.dtype).eps ** 0.7 * np.max(abs(expected), initial=0)
    assert_allclose(found.to_device("cpu").numpy(), expected, rtol=0, atol=tolerance, strict=True)


def assert_derivatives(f, *arrays, fast=False):
    assert gradcheck(f, leaves(*arrays), fast_mode=fast)
    assert gradgradcheck(f, leaves(*arrays), fast_mode=fast)


def assert_replays(f, *arrays):
    jitted = td.jit(f, strict=True)
    for scale in (1, 1, 0.75):
        scaled = [td.asarray(x * scale) for x in arrays]
        for found, expected in zip(jitted(*scaled), f(*scaled), strict=True):
            assert_array_equal(found.numpy(), expected.numpy(), strict=True)
    assert jitted.replays == 1


# Triangular systems


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("shape", [(9,), (8, 17), (37, 3), (150,), (150, 275)], ids=str)
def test_a_triangular_solve_is_scipys_and_reads_one_triangle(shape, dtype):
    size, b = shape[0], normal(*shape, dtype=dtype)
    for trans, lower, unit, order in product((0, "T", 2), FLAGS, FLAGS, "CF"):
        a, read = dominant(size, dtype) * 2, np.tri(size, k=-unit, dtype=bool)
        expected = scipy.linalg.solve_triangular(a, b, trans, lower, unit)
        a = np.asarray(np.where(read if lower else read.T, a, np.nan), order=order)
        sides = np.asarray(b, order=order)
        assert_close(linalg.solve_triangular(a, sides, trans, lower, unit, True, False), expected)
        assert_array_equal(sides, b)


def test_a_large_triangular_solve_takes_any_strides_and_stacks():
    a = np.stack([dominant(80), dominant(80).T])[:, ::-2, ::-2]
    b = np.broadcast_to(normal(3, 1, 40, 1), (3, 1, 40, 20))
    assert_close(linalg.solve_triangular(a, b), np.linalg.solve(np.triu(a), b))


@pytest.mark.parametrize("lower", FLAGS)
def test_a_triangular_solve_is_backward_stable_however_ill_conditioned(lower):
    a = (np.tril if lower else np.triu)(normal(200, 200))
    b = a @ normal(200, 70)
    assert np.linalg.cond(a) > 1e16
    with strict():
        for device in ("cpu", "toy"):
            found = linalg.solve_triangular(td.asarray(a, device=device), b.tolist(), lower=lower)
            x = found.to_device("cpu").numpy()
            assert np.max(abs(a @ x - b) / (abs(a) @ abs(x))) < 20 * np.finfo(float).eps


@pytest.mark.parametrize(("trans", "lower", "unit"), list(product("NTC", FLAGS, FLAGS)))
def test_what_a_triangular_solve_does_not_read_gets_no_gradient(trans, lower, unit):
    def solve(a, b):
        return linalg.solve_triangular(a, b, trans, lower, unit)

    arrays = dominant(11, complex), normal(11, 2)
    assert_derivatives(solve, *arrays, fast=True)
    grad, _ = gradients(lambda a, b: abs(solve(a, b)).sum(), *arrays)
    read = np.tri(11, k=-unit, dtype=bool)
    assert_array_equal(grad != 0, read if lower else read.T)


def test_a_zero_on_the_diagonal_is_an_error_anywhere_in_a_stack_and_in_a_replay():
    a, solve = np.stack([dominant(12)] * 6).reshape(2, 3, 12, 12), td.jit(linalg.solve_triangular)
    for _ in range(3):
        solve(a[:, :2], np.ones(12))
    assert solve.replays == 1
    a[0, 0, 7, 7] = 0
    with pytest.raises(linalg.LinAlgError, match="singular matrix, with 0 at place 7"):
        solve(a[:, :2], np.ones(12))
    assert td.isfinite(linalg.solve_triangular(a, np.ones(12), unit_diagonal=True)).all()


# Cholesky factors


@pytest.mark.parametrize("dtype", ["int16", "int64", "float32", "complex128"])
@pytest.mark.parametrize("lower", FLAGS)
def test_a_cholesky_factor_and_its_solve_are_scipys(lower, dtype):
    a, b = (definite(12, np.result_type(dtype, 1.0)) * 99).astype(dtype), normal(12, 2, dtype=dtype)
    (factor, flag), expected = linalg.cho_factor(a, lower), scipy.linalg.cho_factor(a, lower)
    assert flag is lower
    assert_close(factor, (np.tril if lower else np.triu)(expected[0]))
    for pair in (factor, flag), expected:
        assert_close(linalg.cho_solve(pair, b), scipy.linalg.cho_solve(expected, b))


def test_cho_solve_takes_one_vector_for_a_square_stack():
    a, b = definite(3) * np.arange(1, 4)[:, None, None], normal(3)
    assert_close(linalg.cho_solve(linalg.cho_factor(a), b), np.linalg.solve(a, b))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("lower", FLAGS)
def test_the_gradient_of_a_large_cholesky_factor_matches_finite_differences(lower, dtype):
    def solve(a, b):
        pair = linalg.cho_factor((a + a.mT.conj()) / 2, lower)
        return pair[0], linalg.cho_solve(pair, b)

    a = np.stack([definite(131, dtype), 2 * definite(131, dtype).T])
    assert_derivatives(solve, a, normal(131), fast=True)


def test_the_gradient_of_cho_factor_needs_both_triangles():
    with pytest.raises(td.AutogradError, match="only its upper triangle was read"):
        gradients(lambda a: linalg.cho_factor(a)[0].sum(), np.triu(definite(3)))


def likelihood_by_cholesky(k, y):
    factor, _ = pair = linalg.cho_factor(k)
    logdet = 2 * td.log(linalg.diagonal(factor).real).sum()
    return td.vecdot(y, linalg.cho_solve(pair, y)).real + logdet


def likelihood_by_lu(k, y):
    return td.vecdot(y, linalg.solve(k, y)).real + linalg.slogdet(k).logabsdet


LIKELIHOODS = likelihood_by_cholesky, likelihood_by_lu


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_a_likelihoods_gradient_loses_no_more_digits_than_its_condition_takes(likelihood):
    basis, values = np.linalg.qr(normal(210, 210)).Q, np.logspace(0, -10, 210)
    k, inverse = basis * values @ basis.T, basis / values @ basis.T
    y = k @ normal(210)
    grad, _ = gradients(likelihood, (k + k.T) / 2, y)
    expected = inverse - np.outer(normal(210), normal(210))
    assert_allclose(grad, expected, rtol=0, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_a_large_likelihoods_gradient_is_replayed_and_mapped(likelihood):
    gradient, k, y = td.grad(likelihood, (0, 1)), definite(201), normal(2, 201)
    assert_replays(gradient, k, y[0])
    mapped, _ = td.vmap(gradient)(td.stack([k, 2 * k]), td.asarray(y))
    assert_close(mapped[1], gradient(2 * k, y[1])[0])
    slopes = td.jacobian(lambda k: likelihood(k, y[0]) * td.arange(2.0))(td.asarray(k))
    assert_close(slopes[1], gradient(k, y[0])[0])


def lopsided(size):
    matrix = definite(size)
    matrix[-1, -2] += 0.5
    return matrix


LARGE = {
    "definite": definite(201),
    "complex": definite(201, complex),
    "indefinite": definite(201) - np.diag(np.arange(201) == 200) * 3,
    "symmetric but for one element": lopsided(201),
}


@pytest.mark.parametrize("name", LARGE)
def test_the_gradients_of_solve_and_slogdet_factor_a_definite_matrix_once(name):
    k, y = LARGE[name], normal(201)
    with td.profile() as profile:
        by_k, by_y = gradients(likelihood_by_lu, k, y)
    inverse = np.linalg.inv(k)
    pulled, solution = inverse.conj().T @ y, inverse @ y
    assert_close(td.asarray(by_k), inverse.conj().T - np.outer(pulled, solution.conj()))
    assert_close(td.asarray(by_y), (pulled + solution).real)
    calls = {row.name: row.calls for row in profile.rows()}
    is_definite = name in ("definite", "complex")
    assert ("core::linalg_inv" not in calls) == is_definite
    if is_definite:
        assert (calls["core::linalg_cholesky"], calls["core::linalg_solve"]) == (1, 1)
    assert_replays(td.grad(likelihood_by_lu, (0, 1)), k, y)


def test_a_factor_serves_neither_another_matrix_nor_a_second_derivative():
    k = definite(200)
    first, second = gradients(lambda a, b: linalg.slogdet(a)[1] + linalg.slogdet(b)[1], k, 2 * k)
    assert_allclose(first, 2 * second, atol=1e-12)
    assert_derivatives(likelihood_by_lu, k, normal(200), fast=True)


def test_a_replay_notices_that_a_matrix_is_no_longer_definite():
    gradient = td.grad(likelihood_by_lu)
    jitted, y = td.jit(gradient), normal(201)
    for name in ("definite", "definite", "definite", "indefinite", "symmetric but for one element"):
        assert_array_equal(jitted(LARGE[name], y), gradient(LARGE[name], y))
    assert jitted.replays == 1


@pytest.mark.parametrize("factorize", [linalg.cholesky, lambda x: linalg.qr(x).R])
def test_the_gradient_of_a_factorization_takes_triangular_solves_alone(factorize):
    with td.profile() as profile:
        gradients(lambda x: factorize(x).sum(), definite(4))
    calls = {row.name for row in profile.rows()}
    assert "core::linalg_solve_triangular" in calls
    assert not {"core::linalg_inv", "core::linalg_solve"} & calls


# Banded systems


@pytest.mark.parametrize("bands", [(0, 0), (1, 1), (0, 2), (3, 0), (2, 5), (70, 3)], ids=str)
@pytest.mark.parametrize("size", [2, 64, 65, 200])
def test_a_banded_solve_is_scipys_on_any_backend(bands, size):
    ab, b = normal(sum(bands) + 1, size, dtype=complex), normal(size, 2)
    ab[bands[1]] += 3 + sum(bands)
    expected = scipy.linalg.solve_banded(bands, ab, b.astype(complex))
    assert_close(linalg.solve_banded(bands, ab, b), expected)
    with strict():
        assert_close(linalg.solve_banded(bands, td.asarray(ab, device="toy"), b.tolist()), expected)


def test_a_banded_solve_on_another_backend_needs_no_pivot_on_the_diagonal():
    ab, b = np.ones((3, 130)) * [[1], [0], [-1]], normal(130)
    with strict():
        found = linalg.solve_banded((1, 1), td.asarray(ab, device="toy"), b.tolist())
        assert_close(found, scipy.linalg.solve_banded((1, 1), ab, b))


def test_the_corners_of_the_bands_are_not_read_and_get_no_gradient():
    ab = normal(4, 5) + np.array([[0], [6], [0], [0]])
    ab[0, 0] = ab[2, -1] = ab[3, -2:] = np.nan
    grad, _ = gradients(
        lambda *system: linalg.solve_banded((2, 1), *system, check_finite=False).sum(),
        ab,
        normal(5),
    )
    assert np.isfinite(grad).all()
    assert_array_equal(grad == 0, np.isnan(ab))


def test_the_gradient_of_a_banded_solve_takes_memory_in_proportion_to_its_bands():
    ab, b = np.ones((3, 50_000)) * [[1], [4], [1]], np.ones(50_000)
    tracemalloc.start()
    try:
        _, grad = gradients(lambda *system: linalg.solve_banded((1, 1), *system).sum(), ab, b)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert grad[25_000] == pytest.approx(1 / 6)
    assert peak < 20 * ab.nbytes


@pytest.mark.parametrize("size", [1, 4])
def test_a_singular_banded_matrix_is_an_error(size):
    with pytest.raises(linalg.LinAlgError, match="solve_banded: singular matrix"):
        linalg.solve_banded((1, 1), np.zeros((3, size)), np.ones(size))


# Least squares

PROBLEMS = {
    "tall": ([3, 2, 1], (6, 3), None),
    "wide": ([3, 2, 1], (3, 5), None),
    "square": ([3, 2, 1], (3, 3), None),
    "orthonormal": ([1, 1, 1], (5, 3), None),
    "tall, of lower rank": ([3, 2], (5, 3), 1e-3),
    "wide, of lower rank": ([3, 2], (3, 4), 1e-3),
    "cut off": ([3, 2, 0.5], (4, 3), 0.3),
}


@pytest.mark.parametrize("driver", [None, "gelss", "gelsy"])
@pytest.mark.parametrize("name", [name for name in PROBLEMS if name != "cut off"])
def test_lstsq_gives_scipys_four_results(name, driver):
    values, shape, cond = PROBLEMS[name]
    for dtype, sides in product(("float32", "complex128"), ((), (2,))):
        a = with_singular_values(values, shape, dtype).astype(dtype)
        b = normal(shape[0], *sides, dtype=dtype)
        x, residues, rank, s = linalg.lstsq(a, b, cond, lapack_driver=driver)
        expected = scipy.linalg.lstsq(a, b, cond, lapack_driver=driver)
        assert_close(x, expected[0])
        # SciPy 1.18 keeps the residues complex, and has NaN where earlier ones have none.
        squares = np.asarray(expected[1])
        squares = np.empty(0, squares.dtype) if np.isnan(squares).any() else squares
        assert_close(residues, squares.real if squares.size else squares)
        assert rank.item() == expected[2]
        assert (s is None) == (expected[3] is None)
        if s is not None:
            assert_close(s, expected[3])


@pytest.mark.parametrize("cond", [None, -1, 0, 1e-7, 0.5, 1, 2])
def test_cond_cuts_where_scipys_does(cond):
    a, b = np.diag([1, 0.5, 1e-5, 1e-9, 1.5e-16, 1e-17]), np.ones(6)
    # LAPACK takes a negative one for the unit roundoff. SciPy 1.18 refuses it.
    expected = scipy.linalg.lstsq(a, b, 2.0**-53 if cond == -1 else cond)
    with strict():
        for device in ("cpu", "toy"):
            x, _, rank, _ = linalg.lstsq(td.asarray(a, device=device), b.tolist(), cond)
            assert rank.item() == expected[2]
            assert_close(x, expected[0])


@pytest.mark.parametrize("shape", [(0, 2), (2, 0), (0, 0)])
def test_lstsq_of_an_empty_matrix_is_scipys(shape):
    a, b = np.ones(shape), np.ones(shape[0])
    for found, expected in zip(linalg.lstsq(a, b), scipy.linalg.lstsq(a, b), strict=True):
        assert_allclose(found.numpy(), expected)
        assert found.shape == np.shape(expected)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_gradient_of_lstsq_matches_finite_differences(name, dtype):
    values, shape, cond = PROBLEMS[name]
    arrays = with_singular_values(values, shape, dtype), normal(shape[0], 2, dtype=dtype)

    def solve(a, b):
        return linalg.lstsq(a, b, cond)[:2]

    if "lower rank" not in name:
        assert_derivatives(solve, *arrays, fast=True)
        return
    assert gradcheck(solve, leaves(*arrays))
    with pytest.raises(td.AutogradError, match="linalg_lstsq has no gradient here: second"):
        gradgradcheck(solve, leaves(*arrays))


def test_lstsq_has_a_tangent_at_a_lower_rank():
    def solve(a):
        return linalg.lstsq(a, normal(5), 1e-3)[0]

    a, step = with_singular_values([3, 2], (5, 3)), normal(5, 3, seed=1)
    difference = (solve(a + 1e-6 * step) - solve(a - 1e-6 * step)) / 2e-6
    assert_allclose(td.jvp(solve, [a], [step])[1], difference.numpy(), atol=1e-8)


def test_the_gradient_of_an_ill_conditioned_fit_does_not_square_the_condition():
    a = np.vander(np.linspace(0, 1, 40), 13)
    assert np.linalg.cond(a) > 1e8
    (grad,) = gradients(lambda b: linalg.lstsq(a, b)[0][-1], normal(40))
    assert_allclose(grad, np.linalg.pinv(a)[-1], atol=1e-6)


def test_in_a_stack_or_a_batch_the_residues_of_a_lower_rank_are_nan():
    a, b = np.stack([normal(4, 2), np.ones((4, 2))]), normal(4)
    expected = [scipy.linalg.lstsq(a[0], b)[1], np.nan]
    assert_allclose(linalg.lstsq(a, b, 1e-9)[1].numpy(), expected)
    assert_allclose(td.vmap(lambda a: linalg.lstsq(a, b, 1e-9)[1])(a), expected)


# The exponential


@pytest.mark.parametrize("norm", [0, 1e-9, 3, 200])
def test_expm_is_scipys_on_any_backend(norm):
    a = normal(2, 7, 7, dtype=complex) * [[[norm / 7]], [[1]]]
    assert_close(linalg.expm(a), scipy.linalg.expm(a))
    for can_peek in FLAGS:
        with strict(can_peek=lambda _, can_peek=can_peek: can_peek):
            assert_close(linalg.expm(td.asarray(a, device="toy")), scipy.linalg.expm(a))


def test_expm_gives_nan_where_it_cant_tell_how_often_to_square():
    with strict(can_peek=lambda _: False):
        found = linalg.expm(td.asarray([[[-1e9]], [[-1e7]]], device="toy"))
        assert_array_equal(found.to_device("cpu").numpy(), [[[np.nan]], [[0]]])


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_gradient_of_expm_is_its_frechet_derivative_at_any_scale(scale):
    a, weights = normal(6, 6) * 5, normal(6, 6, seed=1)
    (grad,) = gradients(lambda a: td.sum(linalg.expm(a) * (weights * scale)), a)
    assert_close(td.asarray(grad / scale), scipy.linalg.expm_frechet(a.T, weights)[1])


@pytest.mark.parametrize("level", [-80, 0, 10])
def test_the_gradient_of_expm_is_accurate_where_eigenvalues_nearly_meet(level):
    (grad,) = gradients(lambda a: linalg.expm(a).sum(), np.diag([level, level + 1e-13]))
    assert_allclose(grad, np.exp(level), rtol=1e-11)


# Arguments

SOLVERS = {
    "solve_triangular": lambda module, a, b, **kw: module.solve_triangular(a, b, **kw),
    "cho_solve": lambda module, a, b, **kw: module.cho_solve((a, False), b, **kw),
    "solve_banded": lambda module, a, b, **kw: module.solve_banded((1, 0), a, b, **kw),
    "lstsq": lambda module, a, b, **kw: module.lstsq(a, b, **kw)[0],
}


@pytest.mark.parametrize("name", SOLVERS)
def test_a_solver_takes_lists_and_refuses_what_scipy_refuses(name):
    solve, a = SOLVERS[name], [[2, 1], [1, 3]]
    assert_close(solve(linalg, a, [1, 2]), solve(scipy.linalg, np.array(a), np.array([1, 2])))
    for system in ([a, [1, np.inf]], [[[2, 1], [np.nan, 3]], [1, 2]]):
        with pytest.raises(ValueError, match="must not contain infs or NaNs"):
            solve(linalg, *system)
    assert not td.isfinite(solve(linalg, a, [np.nan, np.nan], check_finite=False)).any()
    for system in ([a, [1, 2, 3]], [[1, 2], [1, 2]], [a, 1]):
        with pytest.raises(ValueError, match="shape") as refusal:
            solve(linalg, *system)
        assert refusal.type is ValueError


@pytest.mark.parametrize("name", SOLVERS)
def test_a_solver_checks_its_values_under_jit_and_vmap_and_runs_on_meta(name):
    def solve(a, b):
        return SOLVERS[name](linalg, a, b)

    jitted, a, b = td.jit(solve, strict=True), definite(2), np.array([[1, 2], [3, np.nan]])
    for scale in (1, 2, 3):
        assert_array_equal(jitted(a * scale, b[0]), solve(a * scale, b[0]).numpy())
    assert jitted.replays == 1
    for call in (lambda: jitted(a, b[1]), lambda: td.vmap(solve, (None, 0))(a, b)):
        with pytest.raises(ValueError, match="b must not contain"):
            call()
    assert solve(td.empty((5, 2, 2), device="meta"), [1, 2]).shape == (5, 2)


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda: linalg.solve_triangular([[1]], [1], trans=3), ValueError, "trans is"),
        (lambda: linalg.lstsq([[1]], [1], lapack_driver="gels"), ValueError, "lapack_driver is"),
        (lambda: linalg.lstsq([[np.inf]], [1], check_finite=False), linalg.LinAlgError, "NaN"),
        (lambda: linalg.solve_banded((2, -1), np.ones((2, 2)), [1, 1]), ValueError, "a row for"),
        (lambda: linalg.cho_factor([[1, 2], [2, 1]]), linalg.LinAlgError, "positive definite"),
        (lambda: linalg.cho_factor([[np.nan]]), ValueError, "a must not contain"),
        (lambda: linalg.cho_factor([[1, 2]]), ValueError, "square"),
        (lambda: linalg.expm([1, 2]), linalg.LinAlgError, "square"),
    ],
)
def test_a_bad_argument_is_named(call, kind, text):
    with pytest.raises(kind, match=text):
        call()


def test_a_number_is_a_matrix_of_one_element():
    assert (linalg.expm(0).tolist(), linalg.cho_factor(4)[0].tolist()) == ([[1]], [[2]])


def test_without_scipy_the_two_functions_that_need_it_say_so_and_the_rest_works():
    script = """
    import sys
    sys.modules["scipy"] = None
    from tdispatch.library import registry
    from tdispatch.testing.conformance import main

    assert len(registry.all_operators()) > 300
    a = td.asarray([[2.0, 1.0], [1.0, 3.0]], requires_grad=True)
    x = td.linalg.cho_solve(td.linalg.cho_factor(a), td.linalg.lstsq(a, [1, 2])[0])
    (x.sum() + td.linalg.qr(a).R.sum() + td.linalg.toeplitz(x).sum()).backward()
    for call in (lambda: td.linalg.expm(a), lambda: td.linalg.solve_banded((1, 0), a, x)):
        try:
            call()
        except ModuleNotFoundError as error:
            print(*str(error).split()[:3])
    main(["cpu", "--dtypes", "float64", "--seeds", "1", "--only", "linalg_expm", "linalg_lstsq"])
    """
    words = " ".join(output_of(script))
    assert words.startswith(
        "tdispatch.linalg.expm needs SciPy. tdispatch.linalg.solve_banded needs"
    )
    assert "1 passed, 1 refused, 0 failed" in words


@pytest.mark.parametrize("size", [1e2, 1e5, 1e10])
@pytest.mark.parametrize("is_lower", FLAGS)
def test_the_derivatives_of_expm_are_right_far_from_normal_matrices(size, is_lower):
    a = size * np.eye(4, k=1) - np.diag([1.0, 2, 3, 4])

    def total(t):
        return linalg.expm((a.T if is_lower else a) * t).sum()

    def closed_form(t):
        """The divided differences of exp, at equal steps."""
        step = -size * td.expm1(-t)
        terms = [(i, k) for i in range(4) for k in range(4 - i)]
        return sum(td.exp(-(i + 1) * t) * step**k / [1, 1, 2, 6][k] for i, k in terms)

    for _ in range(2):
        total, closed_form = td.grad(total), td.grad(closed_form)
        assert total(1.0) == pytest.approx(closed_form(1.0), rel=1e-11)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_the_gradient_of_lstsq_is_right_at_any_scale(scale):
    a, b = np.array([[1.0, 0], [1, 1], [1, 2]]), np.array([1.0, 0, 4])
    gradient = td.grad(lambda a, b: linalg.lstsq(a, b, lapack_driver="gelsy")[0].sum())
    for matrix, side in ((a, b), (a.T, b[:2])):
        found = gradient(matrix * scale, side * scale) * scale
        assert_allclose(found, gradient(matrix, side), atol=1e-14)


SHARING = {
    "solve": lambda a, b: linalg.solve(a, td.asarray(b)),
    "solve_triangular": linalg.solve_triangular,
    "cho_solve": lambda a, b: linalg.cho_solve((a, True), b),
    "lstsq": lambda a, b: linalg.lstsq(a[..., :-1], b)[0],
    "residues": lambda a, b: linalg.lstsq(a[..., :-1], b)[1],
    "singular values": lambda a, b: linalg.lstsq(a, b)[3],
}


@pytest.mark.parametrize("name", SHARING)
def test_a_matrix_that_serves_a_stack_of_sides_gets_one_gradient(name):
    gradient = td.grad(lambda a, b: td.sum(SHARING[name](a, b) ** 2))
    a, b = np.stack([dominant(4), dominant(4).T])[:, None], normal(3, 1, 5, 4, 2)
    expected = gradient(np.broadcast_to(a, (3, 2, 5, 4, 4)).copy(), b).sum((0, 2))
    assert_allclose(gradient(a, b)[:, 0], expected, 1e-10)
    a, b = dominant(50), normal(100, 50, 1)
    gradient(a, b[:2])
    tracemalloc.start()
    try:
        gradient(a, b)
        assert tracemalloc.get_traced_memory()[1] < len(b) * a.nbytes / 2
    finally:
        tracemalloc.stop()


def test_a_gradient_may_underflow_within_a_factorization():
    places = np.arange(130.0)
    kernel = np.exp(-np.minimum((places[:, None] - places) ** 2 / 2, 700))
    chain = 10002 * np.eye(130) - np.eye(130, k=1) - np.eye(130, k=-1)
    for f, a in ((lambda a: linalg.slogdet(a)[1], chain), (linalg.cholesky, kernel)):
        gradient = td.grad(lambda a, f=f: f(a).sum())
        expected = gradient(a)
        with np.errstate(all="raise"):
            assert_array_equal(gradient(a), expected)


@pytest.mark.parametrize("shape", [(3, 2), (2, 3)])
def test_lstsq_has_second_derivatives_where_it_cant_look_at_the_rank(shape):
    a, b = np.eye(*shape), normal(shape[0])

    def curvature(a, b):
        gradient = td.grad(lambda a, b: td.sum(linalg.lstsq(a, b)[0] ** 3), (0, 1))
        return td.grad(lambda a: sum(td.sum(x**2) for x in gradient(a, b)))(a)

    with strict(can_peek=lambda _: False):
        assert_close(curvature(*(td.asarray(x, device="toy") for x in (a, b))), curvature(a, b))

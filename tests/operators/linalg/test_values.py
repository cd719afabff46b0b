import subprocess
import sys

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdispatch as td
from tdispatch import linalg

DTYPES = ["float32", "float64", "complex64", "complex128"]


def normal(*shape, dtype):
    rng = np.random.default_rng(shape)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_large_factorizations_are_numpys_to_the_bit(dtype):
    a, b = normal(2, 40, 40, dtype=dtype) / 8, normal(3, 1, 40, 2, dtype=dtype)
    positive = a @ a.conj().mT + np.eye(40, dtype=dtype)
    assert_array_equal(linalg.solve(a, b), np.linalg.solve(a, b), strict=True)
    for name in ("inv", "det", "cholesky"):
        found, expected = (getattr(module, name)(positive) for module in (linalg, np.linalg))
        assert_array_equal(found, expected, strict=True)
    for name, x in [("eigh", a), ("slogdet", a), ("svd", a[:, :30]), ("svd", b)]:
        found, expected = (getattr(module, name)(x) for module in (linalg, np.linalg))
        for ours, theirs in zip(found, expected, strict=True):
            assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [3, 30, 140])
def test_norms_and_traces_are_numpys_to_the_bit_in_any_layout(size, dtype):
    m = normal(size, size, dtype=dtype)
    for x in (m, m.T, m[::2, ::3], m[:, 0]):
        assert_array_equal(linalg.norm(x), np.linalg.norm(x), strict=True)
        for axis in (None, 0, -1):
            for order in (1, 2, np.inf):
                expected = np.linalg.vector_norm(x, axis=axis, ord=order)
                assert_array_equal(linalg.vector_norm(x, axis=axis, ord=order), expected)
    assert_array_equal(linalg.matrix_norm(m.T), np.linalg.matrix_norm(m.T), strict=True)
    assert_array_equal(linalg.trace(m, offset=-1), np.linalg.trace(m, offset=-1), strict=True)


def test_without_numpys_private_loops_its_public_functions_are_called():
    script = """if True:
        import numpy as np
        del np.linalg._umath_linalg
        import tdispatch as td
        x = td.asarray([[4.0, 0.0], [0.0, 16.0]])
        assert td.linalg.inv(x).tolist() == [[0.25, 0], [0, 0.0625]]
        assert td.linalg.solve(x, x[0]).tolist() == [1, 0]
        assert td.linalg.cholesky(x).tolist() == [[2, 0], [0, 4]]
        assert round(td.linalg.det(x).item()) == 64
        assert td.linalg.svd(x).S.tolist() == [16, 4]
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (linalg.inv, "core::linalg_inv: Singular matrix"),
        (lambda x: linalg.solve(x, td.ones(2)), "core::linalg_solve: Singular matrix"),
        (linalg.cholesky, "core::linalg_cholesky: Matrix is not positive definite"),
        (lambda x: linalg.svd(x + np.nan), "core::linalg_svd: SVD did not converge"),
        (lambda x: linalg.eig(x + np.nan), "core::linalg_eig: .*NaN"),
        (lambda x: linalg.det(x[:, :1]), r"core::linalg_det takes a square .* \(3, 1, 2\)"),
        (lambda x: linalg.svd(x[0, 0]), r"core::linalg_svd takes a matrix .* \(2,\)"),
    ],
)
def test_one_bad_matrix_in_a_stack_raises_numpys_error(call, message):
    assert linalg.LinAlgError is np.linalg.LinAlgError
    with pytest.raises(linalg.LinAlgError, match=message):
        call(td.asarray(np.stack([np.eye(2), np.ones((2, 2)), np.eye(2)])))


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: linalg.solve(x, x[0, :1]), ValueError, r"x2 must have shape \(2,\)"),
        (lambda x: linalg.qr(x, "r"), ValueError, "'reduced' or 'complete', got 'r'"),
        (lambda x: linalg.inv(x.astype("float16")), TypeError, "not defined for float16"),
        (lambda x: linalg.norm(x, 3), ValueError, "the order of a matrix norm"),
        (lambda x: linalg.norm(x[0], "nuc"), ValueError, "over two axes"),
        (lambda x: linalg.norm(x[None], 2), ValueError, "use linalg.vector_norm"),
        (lambda x: linalg.vector_norm(x, axis=2), np.exceptions.AxisError, "linalg_vector_norm"),
        (lambda x: linalg.vector_norm(x[:0], ord=-np.inf), ValueError, "is empty"),
        (lambda x: linalg.cross(x, x), ValueError, "must have size 3"),
        (lambda x: linalg.outer(x, x), ValueError, "takes two vectors"),
        (lambda x: linalg.pinv(x, x[0]), ValueError, r"rtol has shape \(2,\)"),
    ],
)
def test_wrong_arguments_are_explained(call, error, message, device):
    with pytest.raises(error, match=message):
        call(td.eye(2, device=device))


def test_several_results_have_the_standards_names():
    x = td.eye(2)
    assert linalg.eig(x)._fields == linalg.eigh(x)._fields == ("eigenvalues", "eigenvectors")
    assert linalg.svd(x)._fields == ("U", "S", "Vh")
    assert linalg.qr(x)._fields == ("Q", "R")
    assert linalg.slogdet(x)._fields == ("sign", "logabsdet")


def test_eigenvalues_are_complex_even_where_they_could_be_real():
    x = td.eye(2, dtype="float32")
    assert linalg.eigvals(x).dtype == linalg.eig(x).eigenvectors.dtype == td.complex64


def test_the_default_cutoff_follows_the_precision():
    x = np.diag([1, 1e-9])
    assert linalg.matrix_rank(x).item() == 2
    assert linalg.matrix_rank(x.astype("float32")).item() == 1
    assert_allclose(linalg.pinv(x), np.diag([1, 1e9]))
    assert_array_equal(linalg.pinv(x.astype("float32")), np.diag([1, 0]))


def test_an_offset_beyond_the_matrix_gives_a_trace_of_zero():
    assert [linalg.trace(td.ones((2, 3)), offset=k).item() for k in (-2, 2, 3)] == [0, 1, 0]


@pytest.mark.parametrize("offset", [3, 2**31, -(2**31), -(2**63)])
def test_the_trace_beyond_the_last_diagonal_is_zero(offset):
    strict = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=strict, xp=array_api_strict):
        for device in ("cpu", "strict"):
            assert linalg.trace(td.ones((3, 3), device=device), offset=offset).item() == 0


def test_an_empty_trace_has_numpys_layout_and_warning():
    x = np.ones((2, 2, 3, 3), complex, order="F")
    with pytest.warns(np.exceptions.ComplexWarning):
        found = linalg.trace(x, offset=3, dtype=td.float32)
    assert found.numpy().strides == np.linalg.trace(x.real, offset=3, dtype=np.float32).strides

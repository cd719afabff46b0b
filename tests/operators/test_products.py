import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdispatch as td
from tdispatch.autograd import gradcheck


def normal(*shape, dtype="float64"):
    rng = np.random.default_rng(shape)
    values = rng.standard_normal(shape) * 3
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128", "int16"])
@pytest.mark.parametrize("size", [5, 70])
def test_products_are_numpys_to_the_bit_in_any_layout(size, dtype):
    m = normal(2 * size, 2 * size, dtype=dtype)
    square = m[:size, :size].copy()
    operands = [square, square.T, m[::2, ::2], m[:size, :size], square[::-1]]
    operands += [square[0], square[:, 0], square[0, ::-1]]
    for a in operands:
        for b in operands:
            x, y = td.asarray(a), td.asarray(b)
            assert_array_equal(x @ y, a @ b, strict=True)
            assert_array_equal(td.dot(x, y), np.dot(a, b), strict=True)
            assert_array_equal(td.vecdot(x, y), np.vecdot(a, b), strict=True)


def test_the_operator_takes_an_ndarray_or_a_list_on_either_side():
    a, b = normal(2, 3), normal(3, 2)
    x, y = td.asarray(a), td.asarray(b)
    for product in (x @ b, a @ y, x @ b.tolist(), a.tolist() @ y):
        assert isinstance(product, td.Tensor)
        assert_array_equal(product, a @ b)


def test_an_empty_sum_is_zero():
    for dtype in ("float64", "int32", "bool"):
        x, y = td.ones((3, 0), dtype=dtype), td.ones((0, 2), dtype=dtype)
        assert_array_equal(x @ y, np.zeros((3, 2), dtype), strict=True)
        assert_array_equal(td.vecdot(x, x), np.zeros(3, dtype), strict=True)


def test_the_most_axes_that_a_tensor_can_have_are_multiplied():
    x = td.full((1,) * 62 + (2, 2), 2.0)
    assert (x @ x).reshape(-1).tolist() == [8] * 4
    assert (x @ td.ones(2)).shape == (1,) * 62 + (2,)


def test_overflow_follows_errstate():
    x = td.full((2, 2), 6e4, dtype="float16")
    with pytest.warns(RuntimeWarning, match="overflow encountered in matmul"):
        x @ x
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        x @ x
    with np.errstate(over="ignore"), warnings.catch_warnings(action="error"):
        assert td.all(td.isinf(x @ x))


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("op", "first", "second", "message"),
    [
        (td.matmul, (2, 3), (4, 2), r"core::matmul: axis 1 of shape \(2, 3\) .* 3 and 4"),
        (td.matmul, (2, 3), (), r"core::matmul takes vectors and matrices.*use \*"),
        (td.matmul, (2, 3, 3), (4, 3, 3), "core::matmul: shapes .* do not broadcast"),
        (td.dot, (3,), (2, 4, 3), "core::dot: .* 3 and 4"),
        (td.vecdot, (3,), (1,), "core::vecdot: .* 3 and 1"),
        (td.tensordot, (2, 3), (3, 2), "core::tensordot: .* 2 and 3"),
        (td.tensordot, (2,), (2, 2), "core::tensordot can't sum over 2 axes"),
    ],
)
def test_wrong_shapes_are_named(op, first, second, message, device):
    with pytest.raises(ValueError, match=message):
        op(td.ones(first, device=device), td.ones(second, device=device))


@pytest.mark.parametrize("first", [(3,), (2, 3), (2, 1, 2, 3)])
@pytest.mark.parametrize("second", [(3,), (3, 2), (2, 3, 1)])
def test_every_pairing_of_vectors_matrices_and_stacks_has_its_gradient(first, second):
    x = td.asarray(normal(*first, dtype=complex), requires_grad=True)
    y = td.asarray(normal(*second, dtype=complex), requires_grad=True)
    assert gradcheck(lambda x, y: (x @ y, td.dot(x, y)), (x, y))


def test_tensordot_takes_a_pair_of_single_axes():
    a, b = normal(2, 3), normal(4, 2)
    assert_allclose(td.tensordot(a, b, (0, 1)), np.tensordot(a, b, (0, 1)))


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 1, 3, 4), (0, 3, 4), (2, 0, 4)])
def test_a_stack_times_one_matrix_has_its_gradient(shape):
    x, matrix, seed = normal(*shape), normal(4, 5), normal(*shape[:-1], 5)
    found = td.grad(lambda x: td.sum((x @ td.asarray(matrix)) * td.asarray(seed)))(x)
    assert_allclose(found, seed @ matrix.T, strict=True)

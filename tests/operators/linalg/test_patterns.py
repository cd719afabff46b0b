"""Matrices that are arranged from given elements."""

import numpy as np
import pytest
import scipy.linalg
from backends.libraries import immutable, strict
from numpy.testing import assert_array_equal

import tdispatch as td
from tdispatch import linalg
from tdispatch.autograd import gradcheck, gradgradcheck

COLUMN, ROW = np.array([1 + 1j, 2, 3 - 2j]), np.array([9.0, 4, 5, 6])
CALLS = [
    ("toeplitz", [COLUMN]),
    ("toeplitz", [COLUMN, ROW]),
    ("hankel", [COLUMN]),
    ("hankel", [ROW, COLUMN]),
    ("circulant", [ROW]),
    ("block_diag", [np.outer(COLUMN, ROW), ROW, np.array(7.0)]),
]
ODD_CALLS = [
    ("toeplitz", [[1, 2], [0.5]]),
    ("toeplitz", [3]),
    ("toeplitz", [np.ones(0), ROW]),
    ("toeplitz", [ROW, np.ones(0)]),
    ("toeplitz", [[True, False]]),
    ("hankel", [np.int8([1, 2]), np.float32([3, 4, 5])]),
    ("circulant", [np.ones(0)]),
    ("circulant", [[5]]),
    ("block_diag", []),
    ("block_diag", [[], [[1, 2]], np.ones((2, 0), np.float32)]),
    ("block_diag", [np.ones((1, 1), bool), np.int8([1, 2])]),
]


@pytest.mark.parametrize(("name", "arguments"), CALLS + ODD_CALLS)
def test_values_and_dtypes_are_scipys(name, arguments):
    found, expected = (getattr(module, name)(*arguments) for module in (linalg, scipy.linalg))
    assert_array_equal(found.numpy(), expected, strict=True)
    assert found.numpy().flags.writeable
    assert found.numpy().flags.c_contiguous
    assert not any(np.shares_memory(found.numpy(), x) for x in arguments)


@pytest.mark.parametrize(("name", "arrays"), CALLS)
def test_derivatives_match_finite_differences(name, arrays):
    inputs = [td.asarray(x, requires_grad=True) for x in arrays]
    assert gradcheck(getattr(linalg, name), inputs)
    assert gradgradcheck(lambda *xs: getattr(linalg, name)(*xs) ** 2, inputs, fast_mode=True)


@pytest.mark.parametrize(("name", "arrays"), CALLS)
def test_a_stack_a_batch_and_a_replay_give_what_a_loop_gives(name, arrays):
    f, (first, *rest) = getattr(linalg, name), arrays
    stack = np.stack([first, 2 * first, 3 * first])
    expected = np.stack([getattr(scipy.linalg, name)(x, *rest) for x in stack])
    jitted = td.jit(f, strict=True)
    assert_array_equal(f(stack, *rest).numpy(), expected)
    assert_array_equal(td.vmap(lambda x: f(x, *rest))(stack), expected)
    assert_array_equal([jitted(x, *rest) for x in stack], expected)
    assert jitted.replays == 1


@pytest.mark.parametrize("backend", [strict, immutable])
@pytest.mark.parametrize(("name", "arrays"), CALLS)
def test_they_run_on_meta_and_on_another_backend(name, arrays, backend):
    f, expected = getattr(linalg, name), getattr(scipy.linalg, name)(*arrays)
    assert f(*(td.asarray(x, device="meta") for x in arrays)).shape == expected.shape
    with backend():
        found = f(*(td.asarray(x, device="toy") for x in arrays))
        assert_array_equal(found.to_device("cpu").numpy(), expected, strict=True)

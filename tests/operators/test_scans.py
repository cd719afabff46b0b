import numpy as np
import pytest

import tdispatch as td
from tdispatch.testing.draws import Draw


@pytest.mark.parametrize("include_initial", [False, True])
@pytest.mark.parametrize("shape", [(700,), (9, 40, 17), (200, 130)])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_long_running_sums_are_numpys(dtype, shape, include_initial):
    x = Draw("scan", 0, dtype, smooth=True).array(shape)
    for axis in range(x.ndim):
        found = td.cumulative_sum(x, axis=axis, include_initial=include_initial)
        expected = np.cumulative_sum(x, axis=axis, include_initial=include_initial)
        np.testing.assert_array_equal(found.numpy(), expected, strict=True)


def test_only_a_vector_may_omit_the_axis():
    with pytest.raises(ValueError, match=r"core::cumulative_sum needs an 'axis'.*\(2, 2\)"):
        td.cumulative_sum(td.ones((2, 2)))


@pytest.mark.parametrize("include_initial", [False, True])
@pytest.mark.parametrize("length", [1, 2, 5, 8, 9])
def test_cumulative_prod_is_differentiable_twice_at_zeros(length, include_initial):
    values = np.array([0, 2, 0, 0.5, -1, 3, 0, 1.5, 2])[:length]
    x = td.asarray(np.stack([values, values[::-1]], 1), requires_grad=True)

    def running(x):
        return td.cumulative_prod(x, axis=0, include_initial=include_initial)

    assert td.autograd.gradcheck(running, (x,))
    assert td.autograd.gradgradcheck(running, (x,))


def test_a_number_joined_by_diff_keeps_its_own_dtype():
    found = td.diff(td.asarray([5, 2], dtype="uint8"), prepend=0)
    assert (found.tolist(), found.dtype) == ([5, -3], np.int64)


def test_diff_of_any_order_beyond_the_length_is_empty():
    x = td.asarray([1.0, 2.0], requires_grad=True)
    empty = td.diff(x, n=10**30)
    empty.sum().backward()
    assert (empty.shape, x.grad.tolist()) == ((0,), [0, 0])


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_diff_names_the_argument_that_is_wrong(device):
    x = td.ones((2, 3), device=device)
    with pytest.raises(ValueError, match="core::diff: 'n' must not be negative, got -1"):
        td.diff(x, -1)
    for shape in [(3,), (3, 1), (2, 1, 1)]:
        with pytest.raises(ValueError, match=r"core::diff: 'append' must be 0-d.*\(2, 3\)"):
            td.diff(x, append=td.ones(shape, device=device))


@pytest.mark.parametrize(("device", "rows"), [("cpu", 0), ("meta", 2)])
def test_diff_takes_no_steps_where_there_is_nothing_to_compute(device, rows):
    assert td.diff(td.empty((rows, 2**40), device=device), 2**39).shape == (rows, 2**39)

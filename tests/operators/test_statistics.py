import numpy as np
import pytest

import tdispatch as td


def test_correction_and_ddof_mean_the_same_and_exclude_each_other():
    x = td.asarray([1.0, 2.0, 6.0])
    assert td.var(x, correction=1).item() == td.var(x, ddof=1).item() == 7
    with pytest.raises(ValueError, match="core::std: 'correction' and 'ddof'"):
        td.std(x, correction=1, ddof=1)


@pytest.mark.parametrize(("values", "dtype"), [([1.0], "int64"), ([1j], "float64")])
def test_a_spread_refuses_a_dtype_that_would_lose_part_of_the_mean(values, dtype):
    with pytest.raises(TypeError, match=f"core::var: 'dtype' must .* got {dtype}"):
        td.var(td.asarray(values), dtype=dtype)


def test_too_few_elements_give_nan_with_numpys_warnings():
    with np.errstate(invalid="ignore"):
        with pytest.warns(RuntimeWarning, match="Mean of empty slice"):
            assert np.isnan(td.mean(td.zeros(0)).item())
        with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
            assert np.isnan(td.var(td.ones(1), ddof=1).item())


def test_a_mean_does_not_overflow_where_the_sum_in_its_dtype_would():
    assert td.mean(np.full(4, 60_000, np.float16)).item() == 60_000
    assert td.mean(np.full(4, 2**62)).item() == 2**62


def test_the_gradient_of_a_long_float16_mean_is_one_over_its_length():
    x = td.asarray(np.ones(100_000, np.float16), requires_grad=True)
    (1000 * td.mean(x)).backward()
    np.testing.assert_allclose(x.grad.numpy(), 0.01, rtol=1e-3)


@pytest.mark.parametrize("value", [0.0, 2.0, 0.1])  # the mean of three 0.1s is not 0.1
def test_std_has_gradient_zero_where_all_elements_are_equal(value):
    x = td.asarray([[value] * 3, [1.0, 2.0, 3.0]], requires_grad=True)
    td.std(x, 1, correction=1).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), [[0, 0, 0], [-0.5, 0, 0.5]], rtol=1e-15)

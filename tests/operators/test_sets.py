import numpy as np
import pytest

import tdispatch as td


@pytest.mark.parametrize("name", ["unique_all", "unique_counts", "unique_inverse"])
def test_results_have_the_standards_field_names(name):
    x = np.array([[3, 1], [3, 2]])
    found, expected = getattr(td, name)(x), getattr(np, name)(x)
    assert found._fields == expected._fields
    assert found.values.tolist() == [1, 2, 3]


def test_unique_values_are_sorted_and_each_nan_is_distinct():
    x = np.random.default_rng(0).integers(-500, 500, 2000)
    assert td.unique_values(x).tolist() == sorted(set(x.tolist()))
    found = td.unique_values(td.asarray([np.nan, 0.0, -0.0, np.nan]))
    np.testing.assert_array_equal(found.numpy(), [0, np.nan, np.nan])


@pytest.mark.parametrize("name", ["unique_all", "unique_counts", "unique_inverse", "unique_values"])
def test_equal_elements_share_the_gradient_of_their_value(name):
    x = td.asarray([[3.0, 1.0], [3.0, 2.0]], requires_grad=True)
    found = getattr(td, name)(x)
    getattr(found, "values", found).backward(td.asarray([10.0, 20.0, 30.0]))
    assert x.grad.tolist() == [[15, 10], [15, 20]]


@pytest.mark.parametrize("size", [4, 400])
def test_isin_finds_no_nan(size):
    x = np.resize([np.nan, 1.0, 2.0, -0.0], size)
    found = td.isin(x, np.resize([np.nan, 0.0, 2.0], size))
    assert found.tolist() == [False, False, True, True] * (size // 4)


def test_isin_takes_a_number_on_either_side():
    x = td.asarray([1, 2])
    assert (td.isin(x, 2).tolist(), td.isin(2, x, invert=True).tolist()) == ([False, True], False)


def test_infinities_are_close_only_to_themselves_and_warn_no_one():
    a, b = np.array([np.inf, np.inf, 1.0, np.nan]), np.array([np.inf, -np.inf, np.inf, np.nan])
    assert td.isclose(a, b, rtol=0).tolist() == [True, False, False, False]
    assert td.isclose(a, b, equal_nan=True).tolist() == [True, False, False, True]


def test_allclose_is_a_python_bool_even_of_tensors_that_require_grad():
    x = td.asarray([1.0, 2.0], requires_grad=True)
    assert td.allclose(x, x + 1e-9) is True
    assert td.allclose(x, 1) is False
    assert td.allclose(1, 1.0) is True


@pytest.mark.parametrize("number", [1000, -1000, 2**70, 3])
@pytest.mark.parametrize("invert", [False, True])
def test_isin_takes_an_integer_that_the_dtype_cannot_hold(number, invert):
    array = np.array([3, -24, 24], "int8")  # 1000 and -1000 wrap to the last two
    for args in ((array, number), (number, array)):
        assert td.isin(*args, invert=invert).tolist() == np.isin(*args, invert=invert).tolist()

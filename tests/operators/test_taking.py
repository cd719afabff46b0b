import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdispatch as td


@pytest.mark.parametrize("indices", [1, np.int8(-1), np.array([True, False]), np.array([], int)])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_take_reads_numbers_and_booleans_as_positions(indices, axis):
    x = np.arange(6.0).reshape(2, 3)
    assert_array_equal(td.take(x, indices, axis).numpy(), np.take(x, indices, axis), strict=True)


def test_host_indices_may_index_any_device():
    x, indices = td.empty((2, 3), device="meta"), np.array([[2], [0]])
    assert td.take(x, indices, axis=1).shape == (2, 2, 1)
    assert td.take_along_axis(x, indices).shape == (2, 1)


@pytest.mark.parametrize("name", ["take", "take_along_axis"])
def test_an_index_out_of_bounds_is_named_with_the_callers_axis(name):
    with pytest.raises(IndexError, match=f"core::{name}: index 3 .* axis 1 with size 3"):
        getattr(td, name)(td.ones((2, 3)), np.array([[3]]), axis=1)


def test_floats_are_no_indices():
    with pytest.raises(TypeError, match="must be integers"):
        td.take(td.ones(2), td.zeros(1))
    with pytest.raises(IndexError, match="must be integers"):
        td.take_along_axis(td.ones(2), td.zeros(1))


def test_indices_that_change_after_the_call_do_not_change_the_gradient():
    x, indices = td.asarray([1.0, 2.0], requires_grad=True), np.array([1, 1])
    taken = td.take(x, indices) + td.take_along_axis(x, indices)
    indices[:] = 0
    taken.sum().backward()
    assert x.grad.tolist() == [0, 4]


@pytest.mark.parametrize("indices", [1, True, np.int8(-1), np.array([True, True, False])])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_each_element_gets_a_gradient_for_each_time_that_it_was_taken(indices, axis):
    x = td.asarray(np.zeros((2, 3)), requires_grad=True)
    td.take(x, indices, axis).sum().backward()
    taken = np.take(np.arange(6).reshape(2, 3), indices, axis)
    assert x.grad.ravel().tolist() == np.bincount(np.ravel(taken), minlength=6).tolist()


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64", "complex128"])
@pytest.mark.parametrize("count", [1000, 1025])
def test_many_indices_read_and_write_what_numpys_do(dtype, count):
    rng = np.random.default_rng(0)
    a, places = rng.integers(-99, 99, count).astype(dtype), rng.integers(-count, count, count)
    x = td.array(a)
    np.testing.assert_array_equal(x[places], a[places])
    np.testing.assert_array_equal(td.take(x[::-1], places), a[::-1][places])
    x[places] = a[places] = np.arange(count).astype(dtype)
    np.testing.assert_array_equal(x, a)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_flat_positions_may_have_a_dtype_too_narrow_for_the_sizes(dtype):
    array, places = np.arange(600.0).reshape(2, 300), np.array([5, -1, 100]).astype(dtype)
    x = td.array(array, requires_grad=True)
    td.take(x, places).sum().backward()
    assert_array_equal(x.grad, np.isin(array, array.flat[places]))
    y = x * 1
    assert_array_equal(y.flat[places].detach(), array.flat[places])
    y.flat[places[:2]] = array.flat[places[:2]] = -1
    for target in (y, array):
        np.put_along_axis(target, places[2:], -2.0, None)
    assert_array_equal(y.detach(), array)

import math

import numpy as np
import pytest

import tdispatch as td
from tdispatch.testing.draws import Draw

REDUCTIONS = ["sum", "prod", "max", "min", "all", "any"]


def gradient(fn, values):
    x = td.asarray(values, requires_grad=True)
    fn(x).sum().backward()
    return x.grad.tolist()


@pytest.mark.parametrize("name", [*REDUCTIONS, "mean", "var", "std", "count_nonzero"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8"])
def test_long_axes_in_any_layout_give_numpys_bits(name, dtype):
    shapes = [(300,), (8192,), (8193,), (130, 9), (9, 17, 40), (200, 130)]
    for seed, shape in enumerate(shapes * 2):
        draw = Draw(name, seed, dtype, smooth=True)
        x, axis = draw.array(shape), draw.axes(len(shape))
        with np.errstate(all="ignore"):
            found, expected = getattr(td, name)(x, axis), getattr(np, name)(x, axis)
        np.testing.assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_of_one_element_is_a_copy(name):
    x = td.asarray([True])
    result = getattr(td, name)(x)
    x[0] = False
    assert result.item() == 1


@pytest.mark.parametrize("shape", [(2,), (2, 1), (10_000,)])
def test_overflow_is_reported_as_errstate_says(shape):
    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="overflow"):
        td.sum(np.full(shape, 1e308), 0 if len(shape) > 1 else None)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_bad_axes_are_refused_by_name(device):
    x = td.zeros((2, 0), device=device)
    with pytest.raises(ValueError, match=r"core::max has no value over axis 1 of shape \(2, 0\)"):
        td.max(x)
    with pytest.raises(ValueError, match="core::sum: an axis is repeated"):
        td.sum(x, (0, -2))
    with pytest.raises(np.exceptions.AxisError, match="core::prod"):
        td.prod(x, 2**70)


def test_ties_share_the_gradient_equally():
    assert gradient(td.max, [3.0, 1.0, 3.0]) == [0.5, 0, 0.5]
    assert gradient(lambda x: td.min(x, 1), [[1.0, 1.0], [2.0, 0.0]]) == [[0.5, 0.5], [0, 1]]
    assert gradient(td.max, [-math.inf] * 2) == [0.5, 0.5]


def test_a_nan_is_the_maximum_and_gets_its_gradient():
    assert gradient(td.max, [1.0, math.nan, 5.0]) == [0, 1, 0]


def test_more_ties_than_a_float16_can_count_still_share_the_gradient():
    shares = gradient(td.max, np.zeros(2**17, np.float16))
    assert set(shares) == {2.0**-17}


@pytest.mark.parametrize("values", [[2.0, 0.0, 3.0], [0.0, 5.0, 0.0, 7.0], [0.0] * 3, [0.0]])
def test_prod_has_the_right_gradient_and_hessian_at_zeros(values):
    def product_without(*left_out):
        return math.prod(value for i, value in enumerate(values) if i not in left_out)

    x, places = td.asarray(values, requires_grad=True), range(len(values))
    (first,) = td.autograd.grad(td.prod(x), x, create_graph=True)
    assert first.tolist() == [product_without(i) for i in places]
    for i in places:
        (row,) = td.autograd.grad(first[i], x, retain_graph=True, materialize_grads=True)
        assert row.tolist() == [0 if i == j else product_without(i, j) for j in places]


def test_the_gradient_of_prod_outlives_a_product_that_underflows():
    assert gradient(td.prod, [1e-200, 1e-200]) == [1e-200, 1e-200]

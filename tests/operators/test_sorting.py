import numpy as np
import pytest

import tdispatch as td
from tdispatch.testing.draws import Draw


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((500,), 0), ((150, 130), 0), ((5, 60, 3), -2)])
def test_ties_keep_their_order_in_both_directions(shape, axis, descending):
    x = Draw("sort", 0, "int32").array(shape)
    order = np.argsort(-x if descending else x, axis, stable=True)
    assert td.argsort(x, axis, descending=descending).tolist() == order.tolist()
    expected = np.take_along_axis(x, order, axis).tolist()
    assert td.sort(x, axis, descending=descending).tolist() == expected
    loose = td.argsort(x, axis, descending=descending, stable=False).numpy()
    assert np.take_along_axis(x, loose, axis).tolist() == expected


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_zeros_of_both_signs_keep_their_order(dtype, descending):
    x = np.random.default_rng(0).choice(np.array([0.0, -0.0, 1.0, -1.0], dtype), 500)
    found = td.sort(x, descending=descending).numpy()
    assert np.signbit(found[found == 0]).tolist() == np.signbit(x[x == 0]).tolist()


def test_nan_sorts_as_the_largest():
    x = td.asarray([np.nan, 1.0, np.inf])
    assert td.argsort(x).tolist() == [1, 2, 0]
    assert td.argsort(x, descending=True).tolist() == [0, 2, 1]


def test_the_gradient_follows_each_element_to_its_place():
    x = td.asarray([2.0, 1.0, 2.0], requires_grad=True)
    td.sort(x, descending=True).backward(td.asarray([10.0, 20.0, 30.0]))
    assert x.grad.tolist() == [10, 30, 20]

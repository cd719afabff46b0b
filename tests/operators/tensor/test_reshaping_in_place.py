"""`x.shape = ...`, and `x.flat` and the other methods that write."""

import sys

import numpy as np
import pytest
from numpy_calls import calls

import tdispatch as td


def test_setting_the_shape_keeps_the_memory():
    array = np.arange(12.0)
    x = td.asarray(array)
    for shape in ((3, -1), (1, 2, 1, 3, 2), 12):
        x.shape = shape
        assert x.numpy().shape == x.shape == array.reshape(shape).shape
    x[5] = -1
    assert array[5] == -1


def test_a_view_whose_shape_was_set_still_follows_its_base():
    def f(x):
        base = td.zeros((2, 4))
        row = base[1]
        row.shape = (2, 2)
        base[1] = x
        row[0] *= 3
        return row[0, 1] + row[1, 0] + base[1, 0]

    assert td.grad(f)(np.ones(4)).tolist() == [3, 3, 1, 0]


@pytest.mark.parametrize(
    "holder",
    [
        *calls("x[1:]; x * w; x.requires_grad_().ndim; td.checkpoint(lambda w: (x + 1) * w)(w)"),
        # Python 3.14's stack borrows x, so one other name can't be told from none.
        "[x, x]" if sys.version_info >= (3, 14) else "[x]",
    ],
)
def test_the_shape_of_a_tensor_that_something_counts_on_stays(holder):
    x, w = td.ones(4), td.ones(4).requires_grad_()
    _held = eval(holder, {"td": td, "x": x, "w": w})
    with pytest.raises(AttributeError, match=r"x = x.reshape"):
        x.shape = (2, 2)
    assert x.shape == (4,)


def test_a_shape_that_needs_a_copy_or_does_not_fit_is_refused():
    x = td.ones((2, 3)).T
    for shape in (6, (4, 2)):
        with pytest.raises(ValueError, match="core::reshape"):
            x.shape = shape
    assert x.shape == (3, 2)


@pytest.mark.parametrize(
    "write",
    calls(
        "x.flat[::4] = v; x.T.flat[[1, -1]] = v[0]; x.flat = v; x.flat[x.ravel() > 2] = v[1]",
        "x.put([0, 9], v, 'wrap'); x.partition((0, 1)); x.flat[3] += v[0]",
    ),
)
def test_a_write_is_numpys_and_keeps_the_gradient(write):
    def f(v, x):
        x = x + v[0]
        exec(write, {"x": x, "v": v})
        return (x * np.arange(6).reshape(2, 3)).sum()

    v, x = np.array([7.25, 9.5]), np.array([[3.0, -9.0, 2.0], [-8.0, 5.0, 1.0]])
    value, slopes = td.value_and_grad(lambda v: f(v, td.asarray(x)))(v)
    assert value == f(v, x)
    assert slopes.tolist() == [(f(v + e, x) - f(v - e, x)) * 4 for e in np.eye(2) / 8]


def test_flat_and_tobytes_read_in_c_order():
    array = np.arange(6).reshape(2, 3).T
    x = td.asarray(array)
    assert [int(item) for item in x.flat] == np.asarray(x.flat).tolist() == list(array.flat)
    assert (len(x.flat), x.tobytes()) == (6, array.tobytes())
    assert x.argpartition(1, 0).tolist() == array.argsort(0).tolist()
    assert (x.flat == 3).tolist() == (array.flat == 3).tolist()
    assert (x.flat > x.T.flat).tolist() == (array.flat > array.T.flat).tolist()
    assert x.flat[[]].shape == (0,)
    with pytest.raises(IndexError):
        x.flat[6]

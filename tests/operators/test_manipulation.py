import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdispatch as td


def assert_is(found, expected):
    assert_array_equal(found.detach().numpy(), expected, strict=True)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_large_strided_tensors_roll_and_repeat_as_in_numpy(axis):
    x = np.arange(200 * 150).reshape(200, 150).T[::-1]
    assert_is(td.roll(x, -37, axis), np.roll(x, -37, axis))
    assert_is(td.repeat(x, 3, axis), np.repeat(x, 3, axis))


def test_a_shift_may_be_any_integer():
    assert td.roll(td.arange(3), 3 * 10**30 + 1).tolist() == [2, 0, 1]
    assert td.roll(td.asarray(5), 1).item() == 5


@pytest.mark.parametrize("repeats", [np.array([2, 0, 1], "uint8"), np.array(2), np.array([2])])
def test_counts_may_come_in_a_tensor(repeats):
    x = np.arange(6).reshape(2, 3)
    expected = np.repeat(x, repeats, 1)
    assert_is(td.repeat(x, td.asarray(repeats), axis=1), expected)
    assert td.repeat(td.asarray(x, device="meta"), repeats, axis=1).shape == expected.shape


@pytest.mark.parametrize(
    ("repeats", "error"),
    [
        (-1, ValueError),
        ([1, -1], ValueError),
        ([1, 1, 1], ValueError),
        (1.5, TypeError),
        (2**70, ValueError),
    ],
)
def test_repeat_refuses_what_is_no_count(repeats, error):
    with pytest.raises(error, match="core::repeat"):
        td.repeat(td.ones(2), repeats)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_a_border_may_be_many_times_as_wide_as_the_tensor(mode):
    for size, before, after in itertools.product((1, 2, 3, 5), (0, 1, 4, 13), (0, 2, 11)):
        x = np.arange(size)
        assert_is(td.pad(x, (before, after), mode), np.pad(x, (before, after), mode))


def test_pad_takes_widths_by_axis():
    x = np.ones((1, 2, 1))
    assert_is(td.pad(x, {0: 1, -1: (0, 2)}), np.pad(x, [(1, 1), (0, 0), (0, 2)]))


def test_gradients_flow_to_the_constant_of_pad():
    value = td.asarray(2.0, requires_grad=True)
    td.pad(td.ones((2, 2)), 1, constant_values=value).sum().backward()
    assert value.grad.item() == 12


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((1.5,), {}, TypeError, "integers"),
        (((1, 2, 3),), {}, ValueError, "pad_width must be one value"),
        ((1, "mean"), {}, ValueError, "no mode 'mean'"),
        ((1, "edge"), {"constant_values": 1}, ValueError, "takes no constant_values"),
        ((1,), {"constant_values": (1, 2, 3)}, ValueError, "constant_values must be one value"),
        ((1, "wrap"), {}, ValueError, "axis 1 is empty"),
    ],
)
def test_pad_says_what_is_wrong(arguments, options, error, message):
    with pytest.raises(error, match=f"core::pad.*{message}"):
        td.pad(td.ones((2, 0)), *arguments, **options)

import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES


def assert_is(found, expected):
    assert_array_equal(found.detach().numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", NAMES)
def test_full_fills_every_length_of_every_dtype(dtype):
    for length in (*range(20), 63, 64, 65, 129, 20_001):
        assert_is(td.full(length, 3, dtype), np.full(length, 3, dtype))


@pytest.mark.parametrize(
    "value", [True, 7, -1.5, 1e300, 2 + 1j, np.float32(0.1), np.int16(300), np.uint64(9)]
)
@pytest.mark.parametrize("dtype", [None, "bool", "float32", "complex64"])
def test_full_casts_and_warns_as_numpy(value, dtype):
    with warnings.catch_warnings(record=True, action="always") as theirs:
        expected = np.full(2, value, dtype)
    with warnings.catch_warnings(record=True, action="always") as ours:
        assert_is(td.full(2, value, dtype), expected)
    assert [w.category for w in ours] == [w.category for w in theirs]


def test_full_of_an_integer_beyond_int64_is_unsigned():
    assert_is(td.full(2, 2**63), np.full(2, 2**63))


def test_full_refuses_an_integer_that_its_dtype_cannot_hold():
    with pytest.raises(OverflowError, match="300"):
        td.full(2, 300, td.uint8)


def test_full_takes_its_dtype_and_device_from_a_tensor_and_sends_it_the_gradient():
    value = td.asarray(2.0, td.float32, requires_grad=True)
    filled = td.full(3, value)
    assert_is(filled, np.full(3, 2, "float32"))
    filled.sum().backward()
    assert value.grad.item() == 3
    assert td.full(3, td.empty((), device="meta")).device == "meta"
    assert td.full(3, value, device="meta").device == "meta"


def test_full_names_a_value_that_does_not_fit():
    with pytest.raises(ValueError, match=r"core::full.*\(2, 3\).*\(3,\)"):
        td.full(3, td.ones((2, 3)))


@pytest.mark.parametrize("like", [td.empty_like, td.zeros_like, td.ones_like])
def test_a_like_function_follows_its_argument_except_in_requiring_grad(like):
    x = td.asarray(np.ones((2, 3), "float32"), requires_grad=True)
    assert not like(x).requires_grad
    moved = like(x, device="meta")
    assert (moved.shape, moved.dtype, moved.device) == ((2, 3), td.float32, "meta")
    assert (like(moved).device, like(moved, td.int8, device="cpu").dtype) == ("meta", td.int8)
    assert (like(3).shape, like(3).dtype) == ((), td.int64)


def test_a_compiled_composite_still_dispatches_the_operator_that_it_calls():
    with td.library.Library("core", "IMPL") as lib:
        lib.impl("zeros", lambda shape, dtype, device: td.full(shape, 7, dtype), "CPU")
        assert td.zeros_like(td.ones(2)).tolist() == [7, 7]


def test_arange_rounds_its_length_and_its_values_as_numpy():
    bounds, steps = (0, 1, -3, 0.1, 1.3, 2.5), (1, -1, 3, 0.1, -0.3, np.inf)
    for start, stop, step, dtype in itertools.product(bounds, bounds, steps, (None, "float32")):
        assert_is(td.arange(start, stop, step, dtype), np.arange(start, stop, step, dtype))
    assert_is(td.arange(0.5, 40_000), np.arange(0.5, 40_000))
    assert_is(td.arange(0, 4 + 6j, 1 + 1j), np.arange(0, 4 + 6j, 1 + 1j))
    assert_is(td.arange(2**64 - 3, 2**64, 1, td.uint64), np.arange(2**64 - 3, 2**64, 1, "uint64"))


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((0, 1, 0), ZeroDivisionError),
        ((np.nan,), ValueError),
        ((np.inf,), ValueError),
        ((2**62,), ValueError),
        ((300, 302, 1, td.uint8), OverflowError),
        ((0, 3, 1, td.bool), TypeError),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_arange_refuses_what_is_no_range(arguments, error, device):
    with pytest.raises(error, match="core::arange"):
        td.arange(*arguments, device=device)


def test_arange_does_not_drop_a_gradient():
    with pytest.raises(TypeError, match="start"):
        td.arange(td.asarray(3.0, requires_grad=True))


@pytest.mark.parametrize("dtype", [None, "float32", "int16"])
def test_linspace_between_numbers_is_numpys_to_the_bit(dtype):
    bounds = [(0, 1), (-7.3, 2.1), (5, 5), (0, 5e-324), (np.float32(0.1), 9), (True, -4)]
    for (start, stop), num, endpoint in itertools.product(bounds, (0, 1, 2, 7, 50), (True, False)):
        expected = np.linspace(start, stop, num, endpoint, dtype=dtype)
        assert_is(td.linspace(start, stop, num, endpoint, dtype=dtype), expected)


def test_gradients_flow_to_the_ends_of_a_linspace():
    start, stop = (td.asarray(bound, requires_grad=True) for bound in (1.0, 3.0))
    td.linspace(start, stop, 5)[1].backward()
    assert (start.grad.item(), stop.grad.item()) == (0.75, 0.25)


@pytest.mark.parametrize("k", [10**30, -(10**30)])
def test_a_diagonal_may_lie_any_distance_outside_the_matrix(k):
    ones = td.ones((2, 3))
    assert td.eye(2, 3, k).sum().item() == 0
    assert (td.tril(ones, k).sum().item(), td.triu(ones, k).sum().item()) == (
        6 * (k > 0),
        6 * (k < 0),
    )


def test_meshgrid_takes_any_number_of_vectors_and_gives_a_tuple():
    assert td.meshgrid() == ()
    vectors = np.arange(2), np.arange(3.0), 1.5
    grids = td.meshgrid(*vectors)
    assert type(grids) is tuple
    for found, expected in zip(grids, np.meshgrid(*vectors), strict=True):
        assert_is(found, expected)

"""Seeded draws of every kind of index, good and bad, against NumPy."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdispatch as td

DTYPES = ["float64", "float32", "int16", "int64", "bool", "complex128"]
BAD_ITEMS = [1.0, "a", [0.5], np.array([1.0]), slice(0, 1, 0), slice(0.5), 10**30, [[0], [0, 0]]]


def draw_array(rng, dtype=None):
    shape = [rng.choice((0, 1, 2, 2, 3, 3, 3, 4, 4, 4)) for _ in range(rng.randint(0, 4))]
    values = np.arange(1, 1 + 2 * np.prod(shape, dtype=int)).astype(dtype or rng.choice(DTYPES))
    layout = rng.choice(("c", "f", "gaps", "reversed"))
    if layout == "gaps":
        return values[::2].reshape(shape)
    values = values[: values.size // 2]
    if layout == "reversed":
        values = values[::-1]
    return values.reshape(shape, order="F" if layout == "f" else "C")


def draw_integers(rng, size, shape):
    shape = [1 if rng.random() < 0.2 else side for side in shape[rng.randint(0, 1) :]]
    reach = size + (rng.random() < 0.05)
    items = [rng.randint(-reach, max(reach - 1, 0)) for _ in range(np.prod(shape, dtype=int))]
    values = np.array(items, dtype=rng.choice(("int64", "int64", "int8"))).reshape(shape)
    return abs(values).astype("uint64") if rng.random() < 0.1 else values


def draw_index(rng, shape):
    common = [rng.choice((0, 1, 2, 2, 3, 3)) for _ in range(rng.randint(1, 2))]
    items, axis = [], 0
    while (axis < len(shape) and rng.random() < 0.85) or rng.random() < 0.12:
        size = shape[axis] if axis < len(shape) else 2
        kind, taken = rng.random(), 1
        if kind < 0.15:
            item = rng.choice((int, np.int32, np.array))(rng.randint(-size, size))
        elif kind < 0.38:
            bounds = [rng.choice((None, rng.randint(-5, 5), np.int8(1))) for _ in range(2)]
            item = slice(*bounds, rng.choice((None, None, -1, 2, -3)))
        elif kind < 0.68:
            item = draw_integers(rng, size, common)
        elif kind < 0.82:
            taken = rng.randint(1, 2)
            sides = [side + (rng.random() < 0.04) for side in shape[axis : axis + taken]] or [2]
            picks = [rng.random() < 0.6 for _ in range(np.prod(sides))]
            item = np.array(picks, dtype=bool).reshape(sides)
        elif kind < 0.86:
            item, taken = rng.choice((bool, np.bool, np.array))(rng.random() < 0.8), 0
        elif kind < 0.92:
            item, taken = None, 0
        elif kind < 0.98:
            item, taken = ..., rng.randint(0, max(len(shape) - axis, 0))
        else:
            item = rng.choice(BAD_ITEMS)
        is_array = isinstance(item, np.ndarray) and item.ndim
        items.append(item.tolist() if is_array and rng.random() < 0.25 else item)
        axis += taken
    return items[0] if len(items) == 1 and rng.random() < 0.8 else tuple(items)


def draw_value(rng, shape, dtype):
    if rng.random() < 0.25:
        return rng.choice((7, -2.5, True, np.float32(3)))
    shape = [1 if rng.random() < 0.15 else side for side in shape[rng.randint(0, 1) :]]
    if shape and 0 not in shape and rng.random() < 0.15:
        shape.insert(0, rng.choice((1, 1, 5)))
    values = -np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    return np.asarray(values, rng.choice((dtype, dtype, "int32")))


def with_tensors(rng, index, device):
    """Some of the arrays in an index as tensors, on the host or on this device."""
    if isinstance(index, tuple):
        return tuple(with_tensors(rng, item, device) for item in index)
    if isinstance(index, np.ndarray) and rng.random() < 0.7:
        return td.asarray(index, device=rng.choice(("cpu", device)))
    return index


def outcome(fn, *args):
    try:
        return fn(*args)
    except (IndexError, TypeError, ValueError, OverflowError) as error:
        return error


def assign(x, index, value):
    x[index] = value
    return x


def on_host(x):
    return x.to_device("cpu").numpy()


def draws(count, dtype=None):
    for seed in range(count):
        rng = random.Random(seed)
        array = draw_array(rng, dtype)
        yield rng, array, draw_index(rng, array.shape)


@pytest.fixture(params=["cpu", "meta", "strict"])
def device(request, strict):
    return request.param


def count_for(device):
    return 700 if device == "strict" else 3000


def test_reading_gives_numpys_values_or_an_error_where_numpy_does(device):
    for rng, array, index in draws(count_for(device)):
        x = td.asarray(array, device=device)
        expected = outcome(array.__getitem__, index)
        ours = with_tensors(rng, index, "cpu" if device == "meta" else device)
        result = outcome(lambda x, index: x[index], x, ours)
        note = f"{array.shape} {index!r}: {result!r} for {expected!r}"
        if isinstance(expected, Exception):
            # Of two mistakes, either may be found first.
            has_bad_item = any(item is bad for item in np.index_exp[index] for bad in BAD_ITEMS)
            assert isinstance(result, Exception if has_bad_item else type(expected)), note
            continue
        assert isinstance(result, td.Tensor), note
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype), note
        if device != "meta":
            assert_array_equal(on_host(result), expected, note)
        if device == "cpu":
            assert np.shares_memory(result, array) == np.shares_memory(expected, array), note


def test_assignment_gives_numpys_values_or_an_error_and_no_change(device):
    for rng, array, index in draws(count_for(device)):
        selected = outcome(array.__getitem__, index)
        value = draw_value(rng, getattr(selected, "shape", ()), array.dtype)
        before = array.copy()
        expected = outcome(assign, array.copy(), index, value)
        x = td.asarray(array, device=device)
        ours = with_tensors(rng, index, "cpu" if device == "meta" else device)
        given = value
        if isinstance(value, np.ndarray):
            forms = [td.asarray(value, device=device), *[value] * (device == "cpu")]
            given = rng.choice(forms + [value.tolist()] * (value.size > 1))
        result = outcome(assign, x, ours, given)
        note = f"{array.shape} {index!r} = {value!r}: {result!r} for {expected!r}"
        if isinstance(expected, Exception) and not isinstance(result, Exception):
            # NumPy drops a value's leading 1s, except for one element and for a whole mask.
            assert isinstance(value, np.ndarray), note
            assert value.shape[0] == 1, note
            expected = assign(
                before, index, value.reshape(value.shape[value.ndim - selected.ndim :])
            )
        assert isinstance(result, Exception) == isinstance(expected, Exception), note
        if device != "meta":
            assert_array_equal(
                on_host(x), before if isinstance(result, Exception) else expected, note
            )


def slopes(fn, array):
    """Finite differences, which are exact for a linear function."""
    units = np.eye(array.size).reshape(array.size, *array.shape)
    return np.reshape([fn(array + unit) - fn(array) for unit in units], array.shape)


@pytest.mark.parametrize(("device", "count"), [("cpu", 500), ("strict", 100)])
def test_gradients_of_reading_and_assignment_match_finite_differences(device, count, strict):
    for rng, array, index in draws(count, "float64"):
        selected = outcome(array.__getitem__, index)
        if not isinstance(selected, Exception) and array.size <= 50:
            check_gradients(rng, array, index, selected.shape, device)


def check_gradients(rng, array, index, shape, device):
    note = f"{array.shape} {index!r}"
    weights = np.random.default_rng(0).normal(size=shape)
    ours = with_tensors(rng, index, device)
    x = td.asarray(array, device=device, requires_grad=True)
    x[ours].backward(td.asarray(weights, device=device))
    expected = slopes(lambda a: (np.asarray(a)[index] * weights).sum(), array)
    assert_allclose(on_host(x.grad), expected, atol=1e-9, err_msg=note)

    value = np.asarray(draw_value(rng, shape, "float64"), "float64")
    if isinstance(outcome(assign, array.copy(), index, value), Exception):
        return
    weights = np.random.default_rng(1).normal(size=array.shape)
    x.grad, v = None, td.asarray(value, device=device, requires_grad=True)
    assign(x * 1, ours, v).backward(td.asarray(weights, device=device))

    def total(a, v):
        return (assign(np.array(a), index, v) * weights).sum()

    assert_allclose(
        on_host(x.grad), slopes(lambda a: total(a, value), array), atol=1e-9, err_msg=note
    )
    assert_allclose(
        on_host(v.grad), slopes(lambda v: total(array, v), value), atol=1e-9, err_msg=note
    )


@pytest.mark.parametrize("rows", [1024, 1025, 40_000])
@pytest.mark.parametrize("rest", [(), (3,), (2, 9)])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_large_selections_agree_with_small_ones(rows, rest, dtype):
    rng = np.random.default_rng(rows)
    array = rng.integers(0, 9, (500, *rest)).astype(dtype)
    index = rng.integers(-500, 500, rows)
    values = rng.integers(0, 9, (rows, *rest)).astype(dtype)
    x = td.array(array)
    assert_array_equal(x[td.asarray(index)].numpy(), array[index])
    x[index] = values
    assert_array_equal(x.numpy(), assign(array, index, values))
    td.ops.core.scatter_add_(x, [index], values)
    np.add.at(array, index, values)
    assert_array_equal(x.numpy(), array)
    index[-1] = 500
    for fn in (lambda: x[index], lambda: assign(x, index, 1)):
        with pytest.raises(IndexError, match="index 500 is out of bounds for axis 0"):
            fn()
    assert_array_equal(x.numpy(), array)


@pytest.mark.parametrize("size", [6, 3000])
def test_an_index_or_a_value_may_overlap_the_tensor_that_is_written(size):
    array = np.random.default_rng(0).permutation(size)
    x = td.array(array)
    x[x] = x[::-1]
    assert_array_equal(x.numpy(), assign(array.copy(), array, array[::-1]))


@pytest.mark.parametrize("size", [6, 3000])
def test_of_several_writes_to_one_place_the_last_wins_whatever_the_strides(size):
    index = np.asfortranarray(np.random.default_rng(0).integers(0, 3, (size, 2)))[::-1]
    values = np.asfortranarray(np.arange(2.0 * size).reshape(size, 2))[::-1]
    expected = np.zeros(3)
    for place, value in zip(index.ravel(), values.ravel(), strict=True):
        expected[place] = value
    assert_array_equal(assign(td.zeros(3), index, values).numpy(), expected)


def test_an_index_array_that_is_reused_after_the_call_does_not_change_the_gradient():
    x, index = td.asarray([1.0, 2.0, 3.0], requires_grad=True), np.array([0, 0])
    y = x[index].sum()
    index[:] = 2
    y.backward()
    assert x.grad.tolist() == [2, 0, 0]


def test_indexing_has_no_way_around_the_dispatcher():
    seen = []

    class Log(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            seen.append(op.name)
            return op(*args, **kwargs)

    x, index, mask = td.arange(3), td.asarray([0]), td.asarray([True, False, True])
    with Log():
        x[index] = x[mask][:1]
        x[mask] = x[index]
    names = ["masked_gather", "getitem", "scatter_", "gather", "masked_scatter_"]
    assert seen == [f"core::{name}" for name in names]


def test_a_mask_on_meta_is_refused_for_reading_since_its_count_is_unknown():
    x = td.zeros(3, device="meta")
    with pytest.raises(td.MissingKernelError, match="nonzero"):
        x[x > 0]
    x[x > 0] = 1
    assert x[td.zeros((2, 5), dtype="int64", device="meta")].shape == (2, 5)


def test_a_read_only_tensor_refuses_every_kind_of_assignment():
    x = td.broadcast_to(td.zeros(3), (2, 3))
    for index in (0, [0], x > -1, (slice(None), [1])):
        with pytest.raises(ValueError, match="read-only"):
            x[index] = 1


@pytest.mark.parametrize("index", [np.s_[:, :, np.array([9])], np.s_[0, None, [0], [9]]])
def test_an_index_out_of_bounds_is_named_with_the_users_axis(index):
    x = td.zeros((2, 3, 4))
    for fn in (lambda: x[index], lambda: assign(x, index, 1)):
        with pytest.raises(IndexError, match="index 9 is out of bounds for axis 2 with size 4"):
            fn()

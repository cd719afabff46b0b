"""0-d tensors where a NumPy program has scalars: in arithmetic, conditions and indices."""

import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from replays import assert_replays

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES

INTEGERS = [name for name in NAMES if "int" in name]
INDICES = [
    "i:j", "j:i:-i", "1, i:", "i", "i, j", "1, j", "i, -1, j", "i, 1:3", ":, j", "1:, 0, i",
    "i, :, j", "0, i:j, j", "np.int8(1), j", "..., i", "None, i, 1",
]  # fmt: skip


@pytest.mark.parametrize("dtype", INTEGERS)
def test_each_integer_dtype_takes_and_gives_its_extremes_and_refuses_more(dtype):
    limits, x = np.iinfo(dtype), td.zeros(3, dtype=dtype)
    for value in (limits.min, 0, 1, limits.max):
        x[1] = value
        assert x.numpy().tolist() == [0, value, 0]
        assert x[1].item() == int(x[1]) == operator.index(x[1]) == value
        assert bool(x[1]) == bool(value)
        assert (x[0] + value).item() == value
    for value in (limits.min - 1, limits.max + 1):
        with pytest.raises(OverflowError):
            x[1] = value
        with pytest.raises(OverflowError):
            x[0] + value
        assert x[1] != value


def test_a_condition_and_an_int_are_pythons():
    values = [0.0, -0.0, np.nan, 1j, 0j, True, np.float16(0.5)]
    assert [bool(td.asarray(value)) for value in values] == list(map(bool, values))
    assert [repr(int(td.asarray(value))) for value in (True, -2.5)] == ["1", "-2"]
    assert td.asarray(0).__bool__() is False


def test_elements_of_any_two_dtypes_promote_as_numpys_do_in_any_order_of_calls():
    operands = [np.asarray(3.5).astype(name) for name in NAMES]
    pairs = list(itertools.product(operands, [*operands, 2, 2.5, np.arange(2, dtype="int8")]))
    for place in range(len(pairs)):
        for a, b in pairs[max(place - 5, 0) : place + 1][::-1]:
            assert_array_equal((td.asarray(a) * b).numpy(), a * b, strict=True)


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("dtype", ["int8", "int64"])
def test_an_index_with_0d_tensors_is_as_one_with_0d_arrays(index, dtype):
    array = np.arange(60.0).reshape(3, 4, 5)
    x, theirs = td.array(array), {"np": np, "i": np.array(1, dtype), "j": np.array(3, dtype)}
    ours = theirs | {name: td.asarray(theirs[name]) for name in "ij"}
    our_index, their_index = (eval(f"np.s_[{index}]", names) for names in (ours, theirs))
    found, expected = x[our_index].numpy(), array[their_index]
    assert_array_equal(found, expected, strict=True)
    assert np.shares_memory(found, x.numpy()) == np.shares_memory(expected, array)
    x[our_index] = td.asarray(-expected)
    array[their_index] = -expected
    assert_array_equal(x.numpy(), array)
    leaf = td.array(array).requires_grad_()
    leaf[our_index].sum().backward()
    assert_array_equal(leaf.grad.numpy(), array < 0)


@pytest.mark.parametrize("index", ["0, 1, k", "1:, 0, k", ":, :, k", "k - 9, :, 9"])
def test_a_0d_tensor_out_of_bounds_is_named_with_the_users_axis(index):
    x, index = td.zeros((2, 3, 4)), eval(f"np.s_[{index}]", {"np": np, "k": td.asarray(9)})
    for call in (lambda: x[index], lambda: x.__setitem__(index, 1)):
        with pytest.raises(IndexError, match="index 9 is out of bounds for axis 2 with size 4"):
            call()
    assert not x.any()


@pytest.mark.parametrize("bound", [1.0, True, [1]])
def test_a_slice_refuses_any_other_tensor_as_a_bound(bound):
    with pytest.raises(TypeError):
        td.zeros(3)[td.asarray(bound) :]


def test_jit_replays_for_a_new_position_and_guards_a_bound():
    def function(x, i):
        x[0, i] = x[1, i] + x[:, i].sum() + i.astype("int8") * x[2, 0]

    def make(seed):
        return td.arange(12).reshape(3, 4), td.asarray(seed)

    assert_replays(function, make)
    tail = td.jit(lambda x, i: x[i:].sum())
    assert [tail(td.arange(4), td.asarray(i)).item() for i in (1, 1, 1, 3)] == [6, 6, 6, 3]
    assert tail.replays == 1

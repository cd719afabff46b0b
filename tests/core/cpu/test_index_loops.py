"""The loops that follow indices give NumPy's bits and errors, for rows of each width."""

import numpy as np
import pytest
from large_arrays import assert_same_bits

import tdispatch as td

COUNT = 20_003


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("columns", range(1, 9))
def test_short_rows_are_gathered_whole(columns, dtype):
    rng = np.random.default_rng(columns)
    x, index = rng.uniform(0, 999, (50, 8)).astype(dtype), rng.integers(-50, 50, COUNT)
    for table in (x[:, :columns], x[::-1, :columns].copy(), x[:, ::-1][:, :columns]):
        assert td.asarray(table)[td.asarray(index)].tolist() == table[index].tolist()
        with pytest.raises(IndexError, match="index 50 is out of bounds"):
            td.asarray(table)[td.asarray(np.append(index, 50))]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("columns", [1, 2, 3, 4])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_rows_are_added_in_order(is_sorted, columns, dtype):
    rng = np.random.default_rng(0)
    index, values = rng.integers(-7, 7, COUNT), rng.standard_normal((COUNT, columns)).astype(dtype)
    index = np.sort(index) if is_sorted else index
    expected = rng.standard_normal((7, 5)).astype(dtype)
    found = td.array(expected)
    np.add.at(expected[:, :columns], index, values)
    td.ops.core.scatter_add_(found[:, :columns], [td.asarray(index)], td.asarray(values))
    assert_same_bits(found, expected)


@pytest.mark.parametrize("bad", [7, -8, 2**63 - 1, -(2**63), 2**63 - 7])
@pytest.mark.parametrize("place", [0, 4321, COUNT - 1])
def test_one_bad_index_among_many_writes_nothing(place, bad):
    x, index = td.zeros(7), np.arange(COUNT) % 14 - 7
    index[place] = bad
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
        td.ops.core.scatter_add_(x, [td.asarray(index)], 1.0)
    assert not x.any()

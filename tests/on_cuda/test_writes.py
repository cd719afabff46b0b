"""Index arrays, and writes from what overlaps their target. The long ones would race on a GPU."""

import cupy
import numpy as np
import pytest

import tdispatch as td

LONG = 20_000


def on_gpu(values, dtype=None):
    return td.asarray(values, dtype, device="cuda")


def on_both(statement, **arrays):
    """Runs it on NumPy's arrays and on tensors, and holds all of them against each other."""
    tensors = {name: on_gpu(array) for name, array in arrays.items()}
    exec(statement, {"xp": td}, tensors)
    exec(statement, {"xp": np}, arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(tensors[name].to_device("cpu").numpy(), array, strict=True)


@pytest.mark.parametrize(
    "statement",
    [
        "x[1:] = x[:-1]",
        "x[:-1] = x[1:]",
        "x[...] = x[::-1]",
        "x[1:] += x[:-1]",
        "x -= x[0]",
        "xp.negative(x[:-1], out=x[1:])",
        "m = x.reshape(100, -1); m[1:] = m[:-1]",
        "m = x.reshape(200, -1)[:100]; m *= m.T",
        "x[i] = x",
        "x[i[:5]] = x[3]",
        "i[i] = i",
        "i[i] = 7",
    ],
)
def test_a_write_from_what_overlaps_its_target_reads_the_old_values(statement):
    rng = np.random.default_rng(0)
    on_both(statement, x=rng.normal(size=LONG), i=rng.integers(0, LONG, LONG))


@pytest.mark.parametrize("rows", [1, 3, 500, 10 * LONG])
def test_of_the_values_for_one_row_the_last_wins(rows):
    rng = np.random.default_rng(rows)
    i, v = rng.integers(-rows, rows, LONG), rng.normal(size=(LONG, 2))
    on_both("x[i] = v; y = x[i]", x=np.zeros((rows, 2)), i=i, v=v)


@pytest.mark.parametrize(
    "statement",
    [
        "y = x[i, j]",
        "y = x.T[::-1][j % 2]",
        "y = x[:, j, ::-1]",
        "y = x[i[0, 0], j]",
        "x[i, j] = v[:, :, None]",
        "x[::-1, ::-1][i, j, j % 2] = v",
        "x[i] = v[None, None, :1, :2]",
        "x[:, j] = 3",
        "x[[2, 0, 2], [1, 1, 1]] = v[:, :2]",
        "x[i[:0]] = 1; y = x[:, j[:0]]",
    ],
)
def test_several_indices_broadcast_on_an_array_of_any_strides(statement):
    rng = np.random.default_rng(1)
    i, j = rng.integers(-3, 3, (3, 1), np.int8), rng.integers(0, 4, 5, np.uint64).astype(np.uint16)
    v = rng.integers(0, 9, (3, 5), np.int32)
    on_both(statement, x=rng.normal(size=(3, 4, 2)), i=i, j=j, v=v)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "int64", "float16", "complex64"]
)
def test_repeated_indices_add_up_in_every_kind_of_dtype(dtype):
    index = np.random.default_rng(0).integers(1, 12, LONG)
    x, expected = td.zeros(14, dtype, device="cuda"), np.zeros(14, dtype)
    td.ops.core.scatter_add_(x[1:], [on_gpu(index)], on_gpu(np.ones(LONG, dtype)))
    np.add.at(expected[1:], index, np.ones(LONG, dtype))
    assert x.tolist() == expected.tolist()


def test_a_host_index_is_checked_and_one_on_the_device_wraps_around_its_own_axis():
    x = on_gpu([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(IndexError, match="out of bounds"):
        x[[2]]
    rows, columns = on_gpu([0, 0]), on_gpu([2, -3])
    assert x[rows, columns].tolist() == [1, 2]
    x[rows, columns] = on_gpu([5.0, 6.0])
    assert x.tolist() == [[5, 6], [3, 4]]


class Allocations(cupy.cuda.MemoryHook):
    name, total = "allocations", 0

    def malloc_preprocess(self, size, **_details):
        self.total += size


@pytest.mark.parametrize("dtype", ["int8", "float64"])
@pytest.mark.parametrize("statement", ["x[i, i] = v", "x.T[i] = v[:, None]", "add(x, [i, i], v)"])
def test_a_write_takes_memory_in_proportion_to_its_indices(statement, dtype):
    names = {"x": td.zeros((1000, 1000), dtype, device="cuda"), "add": td.ops.core.scatter_add_}
    names |= {"i": on_gpu([5, 7, 5]), "v": on_gpu([1, 2, 3], dtype)}
    with Allocations() as allocations:
        exec(statement, names)
    assert allocations.total <= 64 * 3
    assert names["x"][7, 7].item() == 2

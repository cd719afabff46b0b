"""Large calls give NumPy's bits, warnings and errors, on any number of threads."""

import itertools
import warnings

import numpy as np
import pytest
from large_arrays import (
    THREADS,
    array_of,
    assert_same_bits,
    broadcastable,
    laid_out,
    shape_of,
    threads,
    values_of,
)
from long_draws import LongDraw
from walks import walked_names

import tdispatch as td
from tdispatch.testing.cases import case_for
from tdispatch.testing.checks import assert_same_results
from tdispatch.testing.outcomes import assert_same_refusal, leaves_of, on_device, run, to_numpy

SHARED = 540_000  # so many float64 are shared whatever the clock says
DTYPES = ["f8", "f8", "f8", "f4", "f4", "c16", "c8", "f2", "i8", "i4", "u1", "?"]
SEEDS = range(40)
# They are slow, and pass large arrays to NumPy whole.
UNSHARED = ("fft_", "unique_", "sort", "argsort", "searchsorted", "isin", "einsum", "special_")
UNSHARED += ("numpy_convolve",)


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def assert_numpys(function, *args, layout=True):
    expected = function(np, *args)
    for count in THREADS:
        with threads(count):
            tensors = [td.asarray(x) if isinstance(x, np.ndarray) else x for x in args]
            assert_same_bits(function(td, *tensors), expected, layout)


def drawn(seed):
    rng = np.random.default_rng(seed)
    shape = shape_of(rng, int(rng.choice([17_000, 70_000, 70_000, SHARED])))
    return rng, array_of(rng, shape, rng.choice(DTYPES))


@pytest.mark.parametrize("name", walked_names())
def test_every_built_in_has_the_same_bits_on_any_number_of_threads(name):
    case, size = case_for(name), 70_000 if name.startswith(UNSHARED) else SHARED
    for dtype in ("float64", "int64", "complex128", "bool"):  # the first that NumPy takes

        def sample(dtype=dtype):
            return case.sample(LongDraw(name, 0, dtype, size // (1 + 7 * ("linalg" in name))))

        expected, seen = run(case.on_numpy, sample()), set()
        for count in THREADS:
            with threads(count):
                found = run(case.op, on_device(sample(), "cpu"))
            if assert_same_refusal(found, expected):
                break
            if not seen:
                assert_same_results(case, found, expected, case.exact)
            tensors = [x for x in leaves_of([found.returned, found.call]) if type(x) is td.Tensor]
            assert tensors
            seen.add(tuple(to_numpy(x).tobytes() for x in tensors if not case.unset))
        if seen:
            break
    assert len(seen) == 1


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("names", ["add multiply divide less", "pow maximum atan2 hypot"])
def test_two_operands_in_any_layouts_and_dtypes(names, seed):
    rng, x = drawn(seed)
    name = rng.choice(names.split())
    y = array_of(rng, broadcastable(rng, x.shape), x.dtype if seed % 3 else "f8")
    if x.dtype.kind not in "fc" and name == "pow":
        y = abs(y)
    if x.dtype.kind == "c" and name in ("atan2", "hypot"):
        x, y = x.real, y.real
    assert_numpys(lambda xp, x, y: getattr(xp, name)(x, y), x, y)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c8", "c16"])
def test_short_rows_of_every_length_are_copied_together(dtype):
    rng, longest = np.random.default_rng(0), 256 // np.dtype(dtype).itemsize
    for columns in {*range(2, 19), 31, 33, longest - 1, longest, longest + 1}:
        x = values_of(rng, (3, 7_000 // columns, columns + 1), dtype)[:, 1:]
        for source in (x[..., 1:], x[..., :1], x[0, 0, 1:]):
            expected, found = x.copy(), td.array(x)
            expected[..., :-1], found[..., :-1] = source, td.asarray(source)
            assert_same_bits(found, expected)
            assert_same_bits(td.asarray(x)[..., :-1] * td.asarray(source), x[..., :-1] * source)


@pytest.mark.parametrize("seed", SEEDS)
def test_one_operand_into_any_out(seed):
    rng, x = drawn(seed)
    name = rng.choice(["exp", "sin", "sqrt", "abs", "isfinite", "tanh"])
    dtype = getattr(np, name)(x.flat[:1]).dtype

    def into(xp, x):
        out = laid_out(np.random.default_rng(seed), np.zeros(x.shape, dtype))
        return getattr(xp, name)(x, out=xp.asarray(out))

    assert_numpys(into, x)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("names", ["sum", "mean var prod", "max min any all"])
def test_reductions_along_any_axes(names, seed):
    rng, x = drawn(seed)
    name, axes = rng.choice(names.split()), tuple(np.flatnonzero(rng.random(x.ndim) < 0.6).tolist())
    if name == "prod" and x.dtype.kind in "fc":
        x[...] = 1 + x * 1e-3
    assert_numpys(lambda xp, x: getattr(xp, name)(x, axis=axes), x)


@pytest.mark.parametrize("columns", range(2, 10))
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_of_short_rows_and_their_columns(columns, dtype):
    x = np.random.default_rng(0).standard_normal((70_001, columns)).astype(dtype)
    x[0] = -0.0
    for axis in (0, 1):
        assert_numpys(lambda xp, x, axis=axis: xp.sum(x, axis=axis), x)


@pytest.mark.parametrize("rows", [600, SHARED])
@pytest.mark.parametrize(("parts", "dtype"), [("f4", "c8"), ("f8", "c16")])
def test_a_complex_field_of_a_record_is_summed_from_the_left(rows, parts, dtype):
    """As NumPy does, where the stride is no multiple of a complex number."""
    z = np.random.default_rng(0).random((rows, 3)).astype(parts)[:, :2].view(dtype)[:, 0]
    assert z.sum() != z.copy().sum()
    for name in ("sum", "mean", "var"):
        assert_numpys(lambda xp, z, name=name: getattr(xp, name)(z), z)
        assert_numpys(lambda xp, z, name=name: getattr(xp, name)(z[:, 1:], 1), z.reshape(3, -1))


@pytest.mark.parametrize("seed", range(12))
def test_an_extreme_of_zero_has_numpys_sign(seed):
    rng = np.random.default_rng(seed)
    x = np.full(SHARED + seed, -1.0)
    x[rng.integers(x.size, size=6)] = rng.choice([0.0, -0.0], 6)
    assert_numpys(lambda xp, x: xp.stack([xp.max(x), xp.min(-x)]), x)


@pytest.mark.parametrize("extreme", [9.0, np.nan])
@pytest.mark.parametrize("places", [(0, 5), (300_000, SHARED + 6), (SHARED + 6,), (16_875, 16_876)])
def test_argmax_finds_the_first_of_its_ties(extreme, places):
    x = np.zeros(SHARED + 7)
    x[list(places)] = extreme
    assert_numpys(lambda xp, x: xp.stack([xp.argmax(x), xp.argmin(-x)]), x)


@pytest.mark.parametrize("seed", SEEDS)
def test_scans_casts_and_repeats(seed):
    rng, x = drawn(seed)
    axis, dtype = int(rng.integers(x.ndim)), rng.choice(["f8", "f4", "c8", "i8", "?"])
    assert_numpys(lambda xp, x: xp.cumulative_sum(x, axis=axis), x, layout=False)
    assert_numpys(lambda xp, x: x.astype(dtype), x)
    assert_numpys(lambda xp, x: xp.repeat(x, 2, axis=axis), x)


def indices_for(rng, x):
    count = int(rng.integers(1, x.ndim + 1))
    shape = shape_of(rng, max(100_000 // x[(0,) * count].size, 4))
    return [rng.integers(-side, side, shape, rng.choice(["i8", "i4"])) for side in x.shape[:count]]


@pytest.mark.parametrize("seed", SEEDS)
def test_gathers(seed):
    rng, x = drawn(seed)
    axis = int(rng.integers(x.ndim))
    along = rng.integers(-x.shape[axis], x.shape[axis], x.shape[axis] + 1)
    assert_numpys(lambda xp, x, *indices: x[indices], x, *indices_for(rng, x))
    assert_numpys(lambda xp, x, index: xp.take(x, index, axis=axis), x, along, layout=False)


@pytest.mark.parametrize("seed", range(20))
def test_scatters_with_repeated_indices_go_in_order(seed):
    rng, x = drawn(seed)
    indices = indices_for(rng, x)
    values = array_of(rng, x[tuple(indices)].shape, x.dtype)

    def scattered(xp, x, values, *indices):
        written, added = x.copy(), x.copy()
        written[indices] = values.copy()
        (np.add.at if xp is np else td.ops.core.scatter_add_)(added, indices, values)
        return xp.stack([written, added])

    assert_numpys(scattered, x, values, *indices, layout=False)


@pytest.mark.parametrize("count", THREADS)
@pytest.mark.parametrize("axes", [1, 2])
def test_a_bad_index_is_named_and_nothing_is_written(count, axes):
    x, index = td.zeros((10, 10)), td.zeros(SHARED, dtype=td.int64)
    index[-1] = -11
    indices = (*[td.zeros(1, dtype=td.int64)] * (axes - 1), index)
    message = f"index -11 is out of bounds for axis {axes - 1} with size 10"
    with threads(count):
        with pytest.raises(IndexError, match=message):
            x[indices]
        with pytest.raises(IndexError, match=message):
            x[indices] = 1
    assert not x.any()


@pytest.mark.parametrize("count", THREADS)
@pytest.mark.parametrize("place", [0, SHARED // 2, -1])
def test_a_floating_point_error_reaches_the_caller_from_any_part(count, place):
    x = td.ones(SHARED)
    x[place] = 1e308
    calls = {"multiply": lambda: x * 9, "reduce": lambda: (x + x[::-1] / 1.1).sum()}
    with threads(count), np.errstate(over="raise"):
        for name, call in {**calls, "cast": lambda: x.astype(td.float32)}.items():
            with pytest.raises(FloatingPointError, match=f"overflow encountered in {name}"):
                call()
        assert (x * 0.5).size == SHARED  # and is not left for the next call


def test_a_negative_power_of_an_integer_raises_from_any_part():
    powers = td.ones(SHARED, dtype=td.int64)
    powers[-1] = -1
    with threads(7), pytest.raises(ValueError, match="negative integer powers"):
        powers**powers


@pytest.mark.parametrize("rows", [100, 3_000, 100_000])
def test_a_column_of_powers_has_numpys_bits(rows):
    x, powers = np.random.default_rng(0).random((rows, 10)), np.full((rows, 1), 0.5)
    x[0, 0] = -np.inf
    assert_numpys(lambda xp, x, powers: x**powers, x, powers)


@pytest.mark.parametrize("shape", [(SHARED,), (735, 735)])
def test_operands_that_overlap_are_read_first(shape):
    def shifted(xp, x):
        x = x.copy()
        x[1:] += x[:-1]
        x[:-1] = x[1:]
        x[...] = x.T
        return x

    assert_numpys(shifted, np.random.default_rng(0).random(shape))


@pytest.mark.parametrize("size", [100, 40_000])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_a_vector_is_read_first_whatever_its_step(size, dtype):
    """An ndarray's is not, so the reference reads from a copy."""
    values = np.arange(3.0 * size).astype(dtype)
    parts = [np.s_[:size], np.s_[5 : size + 5], np.s_[: 2 * size : 2], np.s_[size:0:-1]]
    for written, read in itertools.product(parts, repeat=2):
        expected, x = values.copy(), td.array(values)
        expected.real[written] = values.real[read]
        x.real[written] = x[read]
        assert_same_bits(x, expected)


@pytest.mark.parametrize("size", [100, 20_000])
def test_an_update_of_overlapping_windows_reads_them_first(size):
    def updated(update):
        memory = np.arange(float(size))
        update(td.asarray(np.lib.stride_tricks.sliding_window_view(memory, 3, writeable=True)))
        return memory

    def update(windows):
        windows += 1
        windows *= windows

    jitted = td.jit(update)
    for function in [update] + [jitted] * 4:
        assert_same_bits(updated(function), (np.arange(size) + 1.0) ** 2)
    assert jitted.replays


def test_elements_that_share_memory_are_written_in_order():
    def written(xp, values):
        memory = np.zeros(1500)
        xp.asarray(np.lib.stride_tricks.as_strided(memory, values.shape, (8, 8)))[...] = values
        return memory

    assert_numpys(written, np.random.default_rng(0).random((735, 735)))

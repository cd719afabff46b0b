"""Each path through the kernels for masks gives what NumPy gives, on any number of threads."""

import threading
import warnings
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from replays import assert_replays, bits

import tdispatch as td
from tdispatch._core.threads.pool import get_num_threads, set_num_threads
from tdispatch.testing.draws import Draw

DTYPES = ["uint8", "int16", "float32", "float64", "complex64", "complex128"]
ROWS = [(), (), (), (1,), (3,), (9,), (2, 3), (3, 1, 4)]


@pytest.fixture(params=[1, 2, 7])
def threads(request):
    before = get_num_threads()
    set_num_threads(request.param)
    yield
    set_num_threads(before)


def draw_mask(draw, shape):
    """In runs of some length, with any byte but 0 for true."""
    size = int(np.prod(shape))
    run = draw.choice((1, 1, 5, 40, 300, size // 8 + 1))
    chosen = np.repeat(draw.rng.random(size // run + 2) < draw.choice((0.03, 0.5, 0.5, 0.97)), run)
    start = draw.integer(0, run)
    values = chosen[start : start + size] * draw.rng.integers(1, 256, size, dtype="uint8")
    return draw.laid_out(values.reshape(shape)).view(bool)


def draw_values(draw, shape):
    return draw.laid_out(draw.rng.integers(0, 250, shape).astype(draw.dtype))


def assert_as_numpy(draw, shape):
    mask, array = draw_mask(draw, shape), draw_values(draw, shape + draw.choice(ROWS))
    x, selected = td.asarray(array), array[mask]
    assert bits(x[td.asarray(mask)].numpy()) == bits(selected)
    for value in (
        draw_values(draw, selected.shape),
        draw_values(draw, tuple(side if draw.flag() else 1 for side in selected.shape)),
        251,
    ):
        expected = array.copy()
        expected[mask] = value
        x[mask] = value
        assert array.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_and_layouts_are_numpys_for_any_strides_rows_and_runs(dtype):
    for seed in range(120):
        draw = Draw("masks", seed, dtype, smooth=True)
        sides = [draw.choice((1, 2, 3, 5)) for _ in range(draw.integer(0, 2))]
        sides.insert(draw.integer(0, len(sides)), draw.choice((7, 16, 63, 64, 65, 128, 200)))
        assert_as_numpy(draw, tuple(sides))


@pytest.mark.parametrize("shape", [(50_001,), (211, 233), (9001, 2, 3)])
def test_a_large_mask_gives_the_same_on_any_number_of_threads(shape, threads):
    for seed in range(6):
        assert_as_numpy(Draw("large masks", seed, "float64", smooth=True), shape)


def test_a_few_long_rows_and_a_mask_too_long_to_count_alone_are_shared(threads):
    rng = np.random.default_rng(0)
    for shape in ((9, 40_000), (1_200_001,)):
        array, mask = rng.random(shape, "float32"), rng.random(shape[0]) < 0.6
        assert_array_equal(td.asarray(array)[mask].numpy(), array[mask])


def test_of_elements_that_share_memory_the_last_is_kept(threads):
    size = 200_000
    memory = np.zeros(size // 4)
    x = td.asarray(np.lib.stride_tricks.as_strided(memory, (4, size // 4), (0, 8)))
    x[td.ones(x.shape, dtype=bool)] = td.arange(size, dtype=float)
    assert_array_equal(memory, np.arange(size)[-size // 4 :])


@pytest.mark.parametrize("size", [6, 3000])
def test_a_value_or_a_mask_on_the_written_memory_is_read_first(size):
    array = np.random.default_rng(0).permutation(size)
    x, mask = td.array(array), array % 3 > 0
    x[mask] = x[: int(mask.sum())]
    array[mask] = array[: mask.sum()].copy()
    assert_array_equal(x.numpy(), array)
    flags = td.array(mask)
    flags[flags[::-1]] = False
    assert_array_equal(flags.numpy(), mask & ~mask[::-1])


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (np.ones(4, "float16"), ValueError),
        (np.ones((2, 3), "float16"), ValueError),
        (np.array([1, 2, 1e9]), RuntimeWarning),
        (np.array([1, 2, 3j]), np.exceptions.ComplexWarning),
        (1j, TypeError),
    ],
)
def test_a_refused_assignment_writes_nothing(value, error):
    x = td.zeros(4, dtype="float16")
    with warnings.catch_warnings(action="error"), pytest.raises(error):
        x[td.asarray([True, False, True, True])] = td.asarray(value) if np.ndim(value) else value
    assert not x.any()


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("mask", [True, [1, 0], [True] * 3, [[True] * 2] * 2])
def test_the_operators_refuse_what_is_no_mask_of_the_leading_axes(mask, device):
    x, mask = td.zeros(2, device=device), td.asarray(mask, device=device)
    with pytest.raises(IndexError, match=r"core::masked_gather: .* mask"):
        td.ops.core.masked_gather(x, mask)
    with pytest.raises(IndexError, match=r"core::masked_scatter_: .* mask"):
        td.ops.core.masked_scatter_(x, mask, 1)


def test_a_mask_that_grows_in_another_thread_moves_no_more_than_was_counted():
    size, stop = 400_000, threading.Event()
    mask, source = np.zeros(size, bool), np.full(2 * size, -1.0)
    x, source[: size // 2] = td.zeros(size), 1

    def flip():
        while not stop.is_set():
            mask[::2] = True
            mask[1::2] = True
            mask[1::2] = False

    other = threading.Thread(target=flip)
    other.start()
    try:
        for _ in range(60):
            x[mask]
            with suppress(ValueError):
                x[mask] = source[: size // 2]
    finally:
        stop.set()
        other.join()
    x[mask] = source[: size // 2]
    assert (x.min().item() >= 0, x.max().item()) == (True, 1)


@pytest.mark.parametrize("count", [2, 60])
def test_a_mask_that_numpy_changes_afterwards_does_not_change_the_gradient(count):
    flags = np.arange(100) < count
    expected, mask = flags * 1.0, td.asarray(flags)
    x, value = td.ones(100).requires_grad_(), td.asarray(1.0, requires_grad=True)
    y = td.zeros(100)
    y[mask] = value
    total = x[mask].sum() + y.sum()
    flags[:] = ~flags
    total.backward()
    assert_array_equal(x.grad.numpy(), expected)
    assert value.grad.item() == count


@pytest.mark.parametrize("count", [1, 30])
def test_the_gradient_through_a_broadcast_view_adds_each_use(count):
    x, mask = td.ones(2).requires_grad_(), np.zeros((40, 2), bool)
    mask[: count + 1, 0] = True
    td.broadcast_to(x, (40, 2))[mask].sum().backward()
    assert x.grad.tolist() == [count + 1, 0]


def test_a_write_by_a_mask_keeps_what_was_saved_for_backward():
    x = td.ones((3, 100)).requires_grad_()
    y = 3 * x
    total = (y[0] * y[1]).sum()
    y[td.asarray([False, True, False])] = 0
    total.backward()
    assert x.grad[:, 0].tolist() == [9, 9, 0]


def test_a_recorded_write_by_a_mask_is_refused_only_if_it_reaches_a_leaf():
    base, value = td.zeros(4), td.asarray(1.0, requires_grad=True)
    leaf = base[:2].requires_grad_()
    base[td.arange(4) > 1] = value
    with pytest.raises(td.AutogradError, match="made a leaf"):
        base[td.arange(4) > 0] = value
    assert leaf.tolist() == [0, 0]


def test_one_value_for_a_mask_is_replayed_whatever_the_count():
    def clamp(x, bound):
        x[x > bound] = bound

    assert_replays(clamp, lambda seed: (td.arange(9.0), 1.5 + 2 * seed))

"""Each path through the elementwise kernel gives what NumPy gives, layout and warnings included."""

import itertools
import operator
import warnings

import numpy as np
import pytest
from large_arrays import assert_same_bits
from walks import walked_names

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES
from tdispatch.testing.cases import case_for
from tdispatch.testing.draws import Draw
from tdispatch.testing.outcomes import assert_same

LARGE = 200_000
ELEMENTWISE = [name for name in walked_names() if getattr(case_for(name).reference, "nout", 0) == 1]
ELEMENTWISE = [
    name for name in ELEMENTWISE if name not in ("special_yn", "special_expn")
]  # whole n


def axis_order(array):
    return np.argsort(
        [-abs(s) for s, n in zip(array.strides, array.shape, strict=True) if n > 1]
    ).tolist()


@pytest.mark.parametrize(
    "sides", [(1, 2, 3), (1, 5, 7), (1, 30, 41)], ids=["lined up", "walked", "by NumPy"]
)
def test_any_broadcast_strides_and_dtypes_give_numpys_values_and_layout(sides):
    for seed in range(400 if max(sides) < 10 else 60):
        draw = Draw("paths", seed, "float64", smooth=True)
        shape = tuple(
            draw.choice(sides) for _ in range(draw.integer(0, 5 if max(sides) < 10 else 3))
        )
        a, b = (draw.array(draw.broadcastable(shape), draw.choice(NAMES[1:])) for _ in "ab")
        expected, found = np.asarray(a - b), (td.asarray(a) - td.asarray(b)).numpy()
        np.testing.assert_array_equal(found, expected, strict=True)
        assert axis_order(found) == axis_order(expected), (seed, a.strides, b.strides)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(NAMES, NAMES)))
def test_every_cast_is_numpys(source, target):
    values = np.array([0, 1, 2.75, 100, 127.5, 0.25])
    if np.dtype(source).kind in "iu":
        values = np.array([0, 1, np.iinfo(source).max, np.iinfo(source).min, 77], source)
    values = values.astype(source)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        found, expected = td.asarray(values).astype(target).numpy(), values.astype(target)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("shape", [(4,), (2, 2), (50, 50), (200, 200)])
def test_errstate_holds_on_every_path(shape):
    x, zeros = td.ones(shape), td.zeros(shape[-1:])
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in divide"):
        x / zeros
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        x / zeros
    with np.errstate(divide="ignore"):
        assert np.isinf((x / zeros).numpy()).all()


def test_a_flag_that_python_raised_earlier_is_not_reported():
    x, huge = td.ones(3), 1e308
    assert huge * 10 == float("inf")
    assert (x + x).tolist() == [2, 2, 2]  # a warning would be an error here


@pytest.mark.parametrize("size", [6, 600, 60_000])
def test_an_out_that_overlaps_an_input_gives_the_same_result(size):
    for out, first, second in [
        (np.s_[1:], np.s_[:-1], np.s_[1:]),
        (np.s_[:], np.s_[::-1], np.s_[:]),
        (np.s_[:], np.s_[:], np.s_[:1]),
    ]:
        values, x = np.arange(1.0, size + 1), td.arange(1.0, size + 1)
        values[out] = values[first] + values[second]
        td.add(x[first], x[second], out=x[out])
        np.testing.assert_array_equal(x.numpy(), values)


def test_a_reused_small_tensor_shows_nothing_of_its_past():
    frozen = td.broadcast_to(td.full((2,), 7.0), (2, 2))
    recorded = td.asarray([7.0] * 16, requires_grad=True) * 1
    del frozen, recorded
    for fresh in [td.zeros(16) for _ in range(8)]:
        assert (fresh.tolist(), fresh.requires_grad, fresh.grad) == ([0] * 16, False, None)
        fresh += 1


def test_an_operand_that_anyone_can_still_reach_is_never_overwritten():
    pair = (td.ones(LARGE), 1.0)
    operator.add(*pair)
    sums = []
    sums += itertools.starmap(operator.add, [pair])
    objects = np.empty(1, object)
    objects[0] = td.ones(LARGE)
    objects + 1
    array, base = np.ones(LARGE), td.ones(LARGE)
    td.asarray(array) + 1, base[:] + 1, base.detach() + 1
    views = []
    (lambda x: views.append(x.numpy()) or x)(td.ones(LARGE)) + 1
    for kept in (pair[0], objects[0], array, base, views[0]):
        assert np.asarray(kept).max() == 1


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_wide_strides_in_and_out_give_what_contiguous_operands_do(name):
    op, ufunc = getattr(td.ops.core, name), case_for(name).reference
    for dtype, width, rows in itertools.product("?ilfdD", (4, 8, 16), (70, 6000)):
        if rows > 70 and (width, ufunc.nin) != (8, 1):
            continue
        table = (np.arange(rows * width).reshape(rows, width) % 13 + 1).astype(dtype)
        if dtype in "fd":
            table[::3] *= np.inf
        with np.errstate(all="ignore"):
            try:
                expected = ufunc(*[table[:, :3].copy()] * ufunc.nin)
            except TypeError:
                continue
            x, out = td.asarray(table), td.zeros((rows, 4), expected.dtype)
            assert_same(op(*[x[:, :3]] * ufunc.nin), expected)
            assert_same(op(*[x[:, 0]] * ufunc.nin, out=out[:, 0]), expected[:, 0])
            assert_same(op(*[x[:, :3]] * ufunc.nin, out=out[:, :3]), expected)


@pytest.mark.parametrize("name", ["sinh", "exp", "atan2", "pow", "abs", "multiply"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_reversed_operands_get_numpys_last_bit(name, dtype):
    """Some of NumPy's loops round otherwise on a reversed line: with AVX-512, most of them."""
    ours, theirs = getattr(td, name), getattr(np, name)
    if name == "atan2" and dtype == "complex64":
        dtype = "float16"
    random = np.random.default_rng(0)
    views = [np.s_[:], np.s_[::-1], np.s_[..., ::-1]]
    for shape in [(100,), (8, 12), (40, 3), (30, 40)]:
        for read, written in itertools.product([*views, (np.s_[::-1],) * len(shape)], repeat=2):
            parts = random.uniform(0.1, 3, (2, theirs.nin, *shape))
            values = parts[0] + 1j * parts[1] if dtype == "complex64" else parts[0]
            arrays = [array[read] for array in values.astype(dtype)]
            tensors = [td.asarray(array) for array in arrays]
            expected = theirs(*arrays)
            assert_same(ours(*tensors), expected, exact=True)
            outs = [np.empty(shape, expected.dtype)[written] for _ in "ab"]
            found = ours(*tensors, out=td.asarray(outs[0]))
            assert_same(found, theirs(*arrays, out=outs[1]), exact=True)


@pytest.mark.parametrize("name", ["exp", "log", "square", "pow", "multiply"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("rows", [100, 20_000])
def test_an_out_in_the_same_table_gets_numpys_last_bit(name, dtype, rows):
    """Some of NumPy's loops round otherwise if their lines interleave, or are all strided."""
    parts = np.random.default_rng(0).uniform(0.1, 3, (2, rows, 3))
    values = (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype)
    for read, written in [
        (np.s_[:, 0], np.s_[:, 1]),
        (np.s_[:, 0], np.s_[:, 0]),
        (np.s_[:, :2], np.s_[:, 1:]),
        (np.s_[1:], np.s_[:-1]),
        (np.s_[: rows // 2, 0], np.s_[rows // 2 :, 0]),
    ]:
        expected, found = values.copy(), td.array(values)
        for xp, table in ((np, expected), (td, found)):
            inputs = [table[read], table[written]][: getattr(np, name).nin]
            getattr(xp, name)(*inputs, out=table[written])
        assert_same(found, expected, exact=True)


@pytest.mark.parametrize("decimals", [-1, 2])
def test_the_parts_of_a_complex_number_are_rounded_apart(decimals):
    parts = [1.234, -0.001, 27.0, np.inf, np.nan]
    z = np.array([complex(*pair) for pair in itertools.product(parts, repeat=2)])
    x = td.array(z, requires_grad=True)
    rounded = td.round(x, decimals)
    assert_same_bits(rounded.detach(), np.round(z, decimals))
    rounded.backward(td.ones_like(rounded))
    assert x.grad.tolist() == [0] * z.size


@pytest.mark.parametrize("seed", range(40))
def test_a_write_to_a_window_sees_what_it_overlaps_as_it_was(seed):
    rng = np.random.default_rng(seed)
    expected = rng.standard_normal((12, 14, 5))
    found = td.array(expected)
    target, source = (
        tuple(slice(at, at + n) for n in (10, 12, 4) for at in [int(rng.integers(2))])
        for _ in range(2)
    )
    for x in (expected, found):
        x[target] -= x[source][::-1] if seed % 3 == 0 else x[source]
        x[source].T[...] *= x[target][0, 0].reshape((4, 1, 1)) + 1
    assert_same_bits(found, expected)

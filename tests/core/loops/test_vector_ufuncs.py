"""Every vector loop at this machine's width, whether or not `fast_math` would choose it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tdispatch._core.loops.vector_ufuncs import vector_ufunc
from tdispatch.vector_math.choice import vector_bytes
from tdispatch.vector_math.functions import FUNCTIONS, ufunc_of

BY_NAME = {function.name: function for function in FUNCTIONS}
BY_NAME["simple_pow"] = BY_NAME["pow"]._replace(recipe="simple power")
PLAIN = {function.plain.__name__: function.plain for function in FUNCTIONS}
POWERS = [*range(-6, 8), 0.5, -0.5, 1.7]
HALF_PI = np.longdouble("1.57079632679489661923132169163975144")


def made(name):
    ufunc = ufunc_of(BY_NAME[name], vector_bytes()) if vector_bytes() else None
    return ufunc or pytest.skip(f"this machine has no vector code for {name}")


@pytest.fixture(params=BY_NAME)
def ufunc(request):
    return made(request.param)


@pytest.fixture(params=["pow", "simple_pow"])
def power(request):
    return made(request.param)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture(autouse=True)
def _without_warnings():
    with np.errstate(all="ignore"):
        yield


def special_values(dtype):
    info = np.finfo(dtype)
    least = [info.smallest_subnormal, info.tiny / 3, info.tiny]
    positive = [0, *least, 0.5, 1 - info.epsneg, 1, 2, 3, 1000, info.max, np.inf, np.nan]
    return np.array([*positive, *np.negative(positive)], dtype)


def whole_range(dtype, seed=0, count=500):
    """In random order: every binade, and the places where functions are hard to get right."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    binades = np.resize(np.arange(info.minexp - info.nmant, info.maxexp), 2100)
    limits = np.log(np.array([info.max, info.tiny, info.smallest_subnormal], float))
    positive = np.concatenate(
        [
            np.ldexp(rng.uniform(1, 2, binades.size), binades),
            2 ** rng.uniform(-30, 30, count),
            rng.uniform(0, 1, count),
            rng.uniform(0, 40, count),
            1 + rng.choice([-1, 1], count) * 2 ** rng.uniform(-info.nmant, 0, count),
            abs(rng.choice(limits, count)) + rng.uniform(-15, 2, count),
            np.floor(2 ** rng.uniform(0, 26, count)) * HALF_PI,
            rng.integers(0, 16, count) / 2,
        ]
    ).astype(dtype)
    return rng.permutation(np.concatenate([positive, -positive, special_values(dtype)]))


def operands_for(ufunc, dtype):
    return [whole_range(dtype, seed) for seed in range(ufunc.nin)]


def worst_error(ufunc, *operands):
    """In ULP, against long double."""
    if np.finfo(np.longdouble).nmant < 63:
        pytest.skip("long double is no wider than double")
    found, plain = ufunc(*operands), PLAIN[ufunc.__name__]
    wide = [np.asarray(operand, found.dtype).astype(np.longdouble) for operand in operands]
    exact = 1 / (1 + np.exp(-wide[0])) if plain.__name__ == "expit" else plain(*wide)
    rounded = exact.astype(found.dtype)
    is_finite = np.isfinite(rounded)
    assert is_finite.sum() > 1000
    below_most = np.nextafter(np.finfo(found.dtype).max, 0, dtype=found.dtype)
    return (abs(found - exact) / np.spacing(np.minimum(abs(rounded), below_most)))[is_finite].max()


def errors_of(function, *operands):
    seen = set()
    with np.errstate(all="call", call=lambda kind, _flags: seen.add(kind)):
        function(*operands)
    return seen


def assert_same_bits(found, expected):
    if (found.dtype, found.tobytes()) != (expected.dtype, expected.tobytes()):
        unsigned = f"u{expected.itemsize}"  # for the message, which is slow to prepare
        np.testing.assert_array_equal(found.view(unsigned), expected.view(unsigned), strict=True)


def test_a_result_is_within_4_ulp_over_the_whole_range(ufunc, dtype):
    assert worst_error(ufunc, *operands_for(ufunc, dtype)) <= 4


def test_so_is_each_small_power_of_any_base(power, dtype):
    bases = whole_range(dtype)
    bases = bases[np.isfinite(bases)]  # NumPy's square root of -inf is no power of it
    assert max(worst_error(power, bases, exponent) for exponent in POWERS) <= 4


def test_so_is_a_power_near_overflow_and_underflow(power, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    bases = (2 ** rng.uniform(-20, 20, 4000)).astype(dtype)
    binades = rng.choice([info.maxexp, info.minexp], 4000) + rng.uniform(-60, 60, 4000)
    assert worst_error(power, bases, (binades / np.log2(bases)).astype(dtype)) <= 4


def test_small_whole_powers_multiply(power, dtype):
    x = np.random.default_rng(0).uniform(-9, 9, 1000).astype(dtype)
    assert_same_bits(power(x, 3), x * x * x)
    assert_same_bits(power(x, 5), (x * x) * (x * x) * x)
    assert_same_bits(power(x, -4), 1 / ((x * x) * (x * x)))


def test_special_values_and_their_warnings_are_numpys(ufunc, dtype):
    plain = PLAIN[ufunc.__name__]
    operands = [grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * ufunc.nin)]
    expected = plain(*operands)
    is_special = ~np.isfinite(expected) | (abs(expected) < np.finfo(dtype).tiny)
    assert_same_bits(ufunc(*operands)[is_special], expected[is_special])
    for alone in np.stack(operands, 1).reshape(-1, ufunc.nin, 1).repeat(2, 2):
        assert errors_of(ufunc, *alone) == errors_of(plain, *alone), alone


def test_so_are_those_of_one_power_for_all(power, dtype):
    bases = special_values(dtype)
    for exponent in (*POWERS, np.inf, np.nan):
        expected = np.power(bases, exponent)
        is_special = ~np.isfinite(expected) | (expected == 0)
        assert_same_bits(power(bases, exponent)[is_special], expected[is_special])
        for base in bases[:, None].repeat(2, 1):
            assert errors_of(power, base, exponent) == errors_of(np.power, base, exponent)


def test_warnings_are_numpys_in_every_part_of_the_range(ufunc, dtype):
    operands = np.stack(operands_for(ufunc, dtype))
    in_order = operands[:, np.argsort(operands[0])]
    size = 50 if ufunc.nin == 1 else 2  # among many pairs, some would always overflow
    for start in range(0, in_order.shape[1], 50):
        part = in_order[:, start : start + size].copy()
        assert errors_of(ufunc, *part) == errors_of(PLAIN[ufunc.__name__], *part), part


def test_a_flag_survives_later_blocks_and_later_calls_of_the_loop():
    """NumPy casts, and so overflows, just before the loop. Its own tanh clears the flags."""
    x = np.ones(20_000)
    x[0], x[-1] = 0, -1
    for operand in (x, x.reshape(200, 100)[:, ::3]):
        assert errors_of(made("log"), operand) == {"divide by zero", "invalid value"}
    x[10_000] = 1e300
    assert errors_of(lambda: made("tanh")(x, dtype=np.float32)) == {"overflow"}


def test_a_result_does_not_depend_on_position_neighbours_or_strides(ufunc, dtype):
    operands = operands_for(ufunc, dtype)
    expected = ufunc(*operands)
    parts = [slice(start, start + size) for start, size in enumerate((*range(35), 255, 256, 257))]
    parts += [slice(5, None), slice(None, None, -1), slice(1, None, 3), np.argsort(operands[0])]
    for part in parts:
        assert_same_bits(ufunc(*[operand[part] for operand in operands]), expected[part])
    spaced = np.zeros((expected.size, 2), dtype)
    ufunc(*operands, out=spaced[::-1, 0])
    assert_same_bits(spaced[::-1, 0], expected)
    assert not spaced[:, 1].any()
    assert_same_bits(ufunc(*operands, out=operands[-1]), expected)


def test_nor_on_whether_an_operand_is_broadcast(power, dtype):
    bases = whole_range(dtype)
    bases = bases[(bases != 0) & np.isfinite(bases)]  # NumPy's own depend on it, for a square root
    exponents = np.array(POWERS, dtype)
    mixed = power(bases.repeat(exponents.size), np.tile(exponents, bases.size))
    for exponent, expected in zip(exponents, mixed.reshape(bases.size, -1).T, strict=True):
        found = power(bases, exponent)
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(power(bases[::-1], exponent)[::-1], found)
        np.testing.assert_array_equal(power(bases, np.full_like(bases, exponent)), found)
    assert_same_bits(power(dtype(1.5), bases), power(np.full_like(bases, 1.5), bases))


def test_a_tail_writes_nothing_beyond_its_end(dtype):
    for size in range(18):
        out = np.zeros(40, dtype)
        made("cos")(np.ones(size, dtype), out=out[:size])
        assert out.astype(bool).tolist() == [True] * size + [False] * (40 - size)


def test_threads_can_share_a_loop():
    sine, lines = made("sin"), np.stack([whole_range(np.float64, seed) for seed in range(16)])
    with ThreadPoolExecutor(4, initializer=lambda: np.seterr(all="ignore")) as pool:
        assert_same_bits(np.stack(list(pool.map(sine, lines))), sine(lines))


@pytest.mark.parametrize(("symbol", "width"), [("no_such_function", 32), ("sin", 16)])
def test_what_the_machine_lacks_gives_no_ufunc(symbol, width):
    assert vector_ufunc(np.sin, symbol, "one input", BY_NAME["sin"][3:5], width) is None

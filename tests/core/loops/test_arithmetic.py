"""Our own loops for + - * / have NumPy's bits and warnings, at every length and overlap."""

import warnings
from itertools import product

import numpy as np
import pytest

import tdispatch as td

FLOATS = product(["add", "subtract", "multiply", "divide"], ["float32", "float64"])
INTEGERS = product(["add", "subtract", "multiply", "minimum", "maximum"], ["int32", "int64"])
CASES = [*FLOATS, *INTEGERS]


def draw(rng, dtype, size):
    if dtype.startswith("int"):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype)
    limits = np.finfo(dtype)
    odd = rng.choice([0.0, -0.0, np.inf, limits.max, limits.smallest_subnormal], size)
    return np.where(rng.random(size) < 2 / size, odd, rng.normal(size=size)).astype(dtype)


def outcome(function, *args, **kwargs):
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(all="warn"):
        result = np.asarray(function(*args, **kwargs))
    return result.tobytes(), sorted(str(warning.message) for warning in caught)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_a_line_of_any_length_has_numpys_bits_and_warnings(name, dtype):
    rng = np.random.default_rng(0)
    for size, (first, second) in product(range(1, 52), [(..., ...), (0, ...), (..., 0)]):
        a, b = draw(rng, dtype, size)[first], draw(rng, dtype, size)[second]
        expected = outcome(getattr(np, name), a, b)
        assert outcome(getattr(td, name), a, b) == expected
        out = td.array(a if first is ... else b)
        operands = (out, b) if first is ... else (a, out)
        assert outcome(getattr(td, name), *operands, out=out) == expected


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_rows_and_reductions_along_either_axis_are_numpys(name, dtype):
    rng, ufunc = np.random.default_rng(1), getattr(np, name)
    for columns in (3, 9, 23, 200):
        m = draw(rng, dtype, 40 * columns).reshape(40, columns)
        calls = [lambda m: ufunc(m[1:, 1:], m[:-1, :-1]), lambda m: ufunc(m[:, :1], m)]
        if name not in ("subtract", "divide"):
            calls += [lambda m, axis=axis: ufunc.reduce(m, axis) for axis in (0, 1)]
            calls += [lambda m, axis=axis: ufunc.accumulate(m, axis) for axis in (0, 1)]
        for call in calls:
            assert outcome(call, td.asarray(m))[0] == outcome(call, m)[0]


def test_a_flag_from_before_a_call_is_not_its_warning():
    large, x = 1e308, td.ones(3)
    with np.errstate(all="raise"):
        assert large * large == np.inf  # Python leaves the processor's flag raised
        assert (x + x).tolist() == [2, 2, 2]
        with pytest.raises(FloatingPointError, match="overflow"):
            x * large * 2


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint32", "int64"])
def test_a_small_python_int_is_stored_in_the_operands_width(dtype):
    x = np.arange(3, dtype=dtype)
    for number in (0, 127, 128, 255, 256, -1):
        if np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
            assert (td.asarray(x) ^ number).tolist() == (x ^ number).tolist()
        else:
            with pytest.raises(OverflowError):
                td.asarray(x) ^ number

"""The generated kernels give NumPy's values at the edges, which the conformance suite stays off."""

import itertools
import os
import warnings

import numpy as np
import pytest
from gpu import machine

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES
from tdispatch.testing.cases import built_in_names, case_for

# Each pair of an operator and a dtype is a kernel, and the stand-in is slow to compile them.
IS_WHOLE = machine is None or os.environ.get("EVERY_DTYPE") == "1"
DTYPES = NAMES if IS_WHOLE else ("int8", "float64")
CASES = [case for case in map(case_for, built_in_names()) if not case.by_scipy]
UFUNCS = {case.name: case.reference for case in CASES if isinstance(case.reference, np.ufunc)}
# Not left to the GPU's own functions, and so right to the bit. For complex numbers, `EXACT` is
# what is right at their infinities too.
EXACT = {"add", "subtract", "negative", "positive", "conj", "rint", "maximum", "minimum"}
EXACT_IF_REAL = {"multiply", "divide", "square", "reciprocal", "floor_divide", "remainder", "abs"}
EXACT_IF_REAL |= {"numpy_fmod", "nextafter", "copysign", "sign", "floor", "ceil", "trunc", "sqrt"}
# NumPy's vector code and its plain code differ in which zero these give.
EITHER_ZERO = {"maximum", "minimum", "numpy_fmax", "numpy_fmin"}


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        some = (info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, info.bits - 1, info.bits)
        return np.array([n for n in (*some, info.max - 1, info.max) if n >= info.min], dtype)
    if dtype.kind == "c":
        parts = (-2.5, -1, 0, 0.5, 1, 2, np.inf, np.nan)
        return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    sizes = np.array([0, 1e-3, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 10, 4097, np.finfo(dtype).max, np.inf])
    return np.array([*sizes, *-sizes, np.nan], dtype)


def is_subnormal(x):
    """CuPy has NVRTC flush those of single precision to 0."""
    if x.dtype not in (np.float32, np.complex64):
        return np.zeros(x.shape, bool)
    return (x != 0) & (abs(x) < np.finfo(x.dtype).tiny)


def disagreement(name, operands, found, expected):
    kind = np.result_type(*operands).kind
    is_exact = expected.dtype.kind in "biu" or name in EXACT | (
        EXACT_IF_REAL if kind != "c" else set()
    )
    agree = (found == expected) | ((found != found) & (expected != expected))
    if is_exact and expected.dtype.kind == "f" and name not in EITHER_ZERO:
        agree &= (np.signbit(found) == np.signbit(expected)) | (expected != expected)
    if not is_exact:
        eps = np.finfo(expected.dtype).eps
        may_cancel = kind == "c" or "logaddexp" in name
        agree |= np.isclose(found, expected, 32 * eps, 32 * eps * may_cancel)
        if kind == "c":  # the standard leaves most of these open
            agree |= ~np.isfinite([expected, *operands]).all(axis=0)
    agree |= is_subnormal(expected)
    rows = zip(*(x[~agree].tolist() for x in (*operands, found, expected)), strict=True)
    return [f"{name}{row[:-2]} is {row[-2]}, not {row[-1]}" for row in rows][:4]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_ufunc_gives_numpys_values(dtype):
    wrong, tried = [], 0
    for name, ufunc in UFUNCS.items():
        seconds = edges("int32" if name == "numpy_ldexp" else dtype)
        operands = [x.ravel() for x in np.meshgrid(*[edges(dtype), seconds][: ufunc.nin])]
        if name == "pow" and operands[1].dtype.kind == "i":
            operands[1] = operands[1] & 127  # NumPy refuses a negative one
        if name == "reciprocal" and operands[0].dtype.kind in "biu":
            operands[0] = operands[0][operands[0] != 0]  # C may cast an infinity to any integer
        with warnings.catch_warnings(action="ignore"):
            try:
                expected = ufunc(*operands)
            except TypeError:
                continue
            found = case_for(name).op(*(td.asarray(x, device="cuda") for x in operands))
            wrong += disagreement(name, operands, found.to_device("cpu").numpy(), expected)
        tried += 1
    assert tried > 40
    assert wrong == []


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("nextafter", "float16"),
        ("remainder", "int64"),
        ("floor_divide", "int64"),
        ("pow", "complex64"),
    ],
)
def test_the_formulas_for_one_dtype_alone_give_numpys_values(name, dtype):
    values = edges(dtype)
    if dtype == "float16":
        values = np.append(values, np.float16([2**-24, -(2**-24), 2**-14, 2**-13]))
    operands = [x.ravel() for x in np.meshgrid(values, values)]
    found = case_for(name).op(*(td.asarray(x, device="cuda") for x in operands))
    with warnings.catch_warnings(action="ignore"):
        assert not disagreement(
            name, operands, found.to_device("cpu").numpy(), UFUNCS[name](*operands)
        )


@pytest.mark.parametrize("exponent", [2, 0.5, -1, 1, 0, 3.0])
def test_a_power_by_a_number_takes_numpys_short_ways(exponent):
    x = np.array([-np.inf, -0.0, 0.0, 0.25, 4, np.inf, np.nan])
    with np.errstate(all="ignore"):
        expected = np.power(x, exponent)
    found = td.pow(td.asarray(x, device="cuda"), exponent).to_device("cpu").numpy()
    np.testing.assert_allclose(found, expected, 1e-15)
    assert np.signbit(found[1]) == np.signbit(expected[1])


def test_int64_and_uint64_compare_exactly():
    signed, unsigned = np.meshgrid(edges("int64"), edges("uint64"))
    x, y = (td.asarray(values, device="cuda") for values in (signed, unsigned))
    assert (x < y).tolist() == (signed < unsigned).tolist()
    assert (y <= x).tolist() == (unsigned <= signed).tolist()
    assert (x == y).tolist() == (signed == unsigned).tolist()


def test_a_number_beyond_the_dtype_compares_and_clips_as_in_numpy():
    x = td.asarray([-128, 127], "int8", device="cuda")
    assert [(x < 1000).tolist(), (x == -(2**70)).tolist()] == [[True, True], [False, False]]
    assert td.clip(x, -1000, 5).tolist() == [-128, 5]
    with pytest.raises(OverflowError):
        x + 1000
    assert (td.asarray([1], "uint64", device="cuda") + (2**64 - 2)).tolist() == [2**64 - 1]


def test_a_negative_float_wraps_around_in_an_unsigned_dtype():
    x = td.asarray([-2.5, 3.5], device="cuda")
    assert x.astype("uint8").tolist() == [254, 3]
    assert x.astype("uint64").tolist() == [2**64 - 2, 3]


def test_a_negative_zero_keeps_its_sign():
    written = td.ones(2, device="cuda")
    written[...] = -0.0
    made = [td.asarray(-0.0, device="cuda"), td.full(2, -0.0, device="cuda"), written]
    assert [td.signbit(x).all().item() for x in made] == [True] * 3


def test_complex_expm1_keeps_what_is_small_and_log1p_the_side_of_its_cut():
    small, on_the_cut = td.asarray([1e-9 + 0j, complex(-2, -0.0)], device="cuda")
    assert td.expm1(small).item() == pytest.approx(np.expm1(1e-9), rel=1e-14, abs=0)
    assert td.log1p(on_the_cut).item() == pytest.approx(-np.pi * 1j)


def test_clip_keeps_a_negative_zero_on_its_bound():
    assert td.signbit(td.clip(td.asarray([-0.0], device="cuda"), 0.0, 1.0)).item()


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_of_many_nans_or_equal_peaks_the_first_is_found(name):
    values = np.random.default_rng(0).integers(0, 9, (2, 3000)).astype(float)
    values[0, 11::5] = np.nan
    x = td.asarray(values, device="cuda")
    for axis in (None, 0, 1):
        assert getattr(td, name)(x, axis).tolist() == getattr(np, name)(values, axis).tolist()

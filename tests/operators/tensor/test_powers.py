"""`**` is an ndarray's, which knows the exponents 2, -1 and 0.5, and `pow` is `np.power`."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose
from replays import outcome

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES

EXPONENTS = [2, -1, 0.5, 2.0, -1.0, 3, 0, True, np.int8(2), np.float64(0.5), 2 + 0j]


def bases(dtype):
    array = np.random.default_rng(0).uniform(0, 9, 40).astype(dtype)
    if array.dtype.kind in "fc":
        array[:7] = 0, -0.0, -1.5, np.inf, -np.inf, np.nan, np.finfo(dtype).max
        array[7:] *= 0.7 + 0.3j if array.dtype.kind == "c" else 1
    return array


def seen(function, *args):
    """The result's bytes or the class of the error, the first argument's bytes, the warnings."""

    def call(*args):
        try:
            return np.asarray(function(*args)), np.asarray(args[0])
        except (TypeError, ValueError, OverflowError) as error:
            return [isinstance(error, cls) for cls in (TypeError, ValueError)]

    found = outcome(call, *args)
    return found["returned"], {text.partition(" in ")[0] for text in found["warnings"]}


@pytest.mark.parametrize("dtype", NAMES)
@pytest.mark.parametrize(
    ("ours", "numpys"),
    [
        (operator.pow, operator.pow),
        (operator.ipow, operator.ipow),
        (td.Tensor.__pow__, operator.pow),
        (td.Tensor.__ipow__, operator.ipow),
        (td.pow, np.power),
    ],
)
def test_bits_dtypes_errors_and_warnings_are_numpys(ours, numpys, dtype):
    for exponent in EXPONENTS:
        expected = seen(numpys, bases(dtype), exponent)
        assert seen(ours, td.asarray(bases(dtype)), exponent) == expected, exponent


@pytest.mark.parametrize("exponent", [2, -1, 0.5])
def test_an_element_has_the_bits_of_numpys_scalar(exponent):
    array = bases("complex128")[7:]
    assert [(z**exponent).item() for z in td.asarray(array)] == [z**exponent for z in array]
    assert (td.asarray([True])[0] ** 2).dtype == (np.True_**2).dtype


@pytest.mark.parametrize("dtype", ["bool", "int8", "float32", "complex64"])
def test_the_dtype_is_the_same_on_every_device(dtype, strict):
    for device in ("meta", strict):
        assert (td.ones(2, dtype=dtype, device=device) ** 2).dtype == (np.ones(2, dtype) ** 2).dtype


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_an_override_of_pow_sees_every_power_of_real_numbers(dtype):
    x = td.ones(2, dtype=dtype)
    with td.library.Library("core", "IMPL") as lib:
        lib.impl("pow", lambda a, b: a * 7, "CPU")
        assert [(x**exponent).tolist() for exponent in (2, -1, 0.5)] == [[7, 7]] * 3


def test_a_backend_that_has_only_pow_serves_every_exponent(boxed):
    x = boxed([4.0])
    with td.library.Library("core", "IMPL") as lib:
        lib.impl("pow", lambda a, b: type(a)(a.values**b.values), "Boxed", arrays=True)
        assert [(x**exponent).array.values[0] for exponent in (2, -1, 0.5)] == [16, 0.25, 2]


@pytest.mark.parametrize("power", [operator.pow, operator.ipow])
@pytest.mark.parametrize(
    ("exponent", "expected"), [(2, [0, 8]), (-1, [-np.inf, -1 / 16]), (0.5, [np.inf, 0.25])]
)
def test_the_gradient_is_right_at_zero_too(power, exponent, expected):
    x = td.asarray([0.0, 4.0], requires_grad=True)
    with np.errstate(divide="ignore"):
        power(x.copy(), exponent).sum().backward()
    assert_allclose(x.grad.numpy(), expected)


@pytest.mark.parametrize("power", [operator.pow, operator.ipow])
@pytest.mark.parametrize("kind", [float, np.float64])
def test_jit_tells_a_half_from_other_float_arguments(power, kind):
    def function(x, exponent):
        return power(x, exponent)

    jitted, array = td.jit(function, strict=True), bases("complex128")[7:]
    for exponent in map(kind, (0.3, 0.3, 0.7, 0.5, 0.5, 0.5, 1.5, 0.5)):
        expected = outcome(function, td.array(array), exponent)
        assert outcome(jitted, td.array(array), exponent) == expected
    assert jitted.runs == (4 if kind is float else 2)

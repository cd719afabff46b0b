import itertools

import numpy as np
import pytest

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES

KINDS = (
    "bool",
    "signed integer",
    "unsigned integer",
    "integral",
    "real floating",
    "complex floating",
    "numeric",
)


def test_promotion_and_casting_are_numpys_for_tensors_and_dtypes():
    for first, second in itertools.product(NAMES, repeat=2):
        x, dtype = td.empty(1, first, device="meta"), getattr(td, second)
        assert td.result_type(x, dtype) == np.result_type(first, second)
        assert td.can_cast(x, dtype) == np.can_cast(first, second)


@pytest.mark.parametrize("number", [True, 1000, 1.5, 1j, np.float64(1), np.int8(1)])
def test_a_python_number_promotes_by_its_kind_and_a_numpy_scalar_by_its_dtype(number):
    for name in NAMES:
        assert td.result_type(number, td.empty((), name)) == np.result_type(number, name)


@pytest.mark.parametrize("name", NAMES[9:])
def test_the_fields_of_finfo_are_python_floats(name):
    ours, theirs = td.finfo(td.empty(0, name)), np.finfo(name)
    assert (ours.bits, ours.dtype) == (theirs.bits, theirs.dtype)
    for field in ("eps", "max", "min", "smallest_normal", "smallest_subnormal", "tiny"):
        assert type(getattr(ours, field)) is float
        assert getattr(ours, field) == getattr(theirs, field)


def test_iinfo_gives_the_limits_of_twos_complement():
    assert td.iinfo(td.int8) == (8, 127, -128, td.int8)
    assert td.iinfo(td.empty(0, td.uint64)).max == 2**64 - 1


def test_isdtype_agrees_with_numpy():
    for name, kind in itertools.product(NAMES, (*KINDS, td.int8, (td.float32, "bool"), ())):
        assert td.isdtype(np.dtype(name), kind) is np.isdtype(np.dtype(name), kind)


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("finfo", (td.int8,), ValueError),
        ("finfo", (None,), TypeError),
        ("iinfo", (td.bool,), ValueError),
        ("can_cast", (1, td.int8), TypeError),
        ("result_type", (), ValueError),
        ("result_type", (object, td.int8), TypeError),
        ("isdtype", (np.ones(1), "bool"), TypeError),
        ("isdtype", (td.bool, ("bool", "floating")), ValueError),
        ("isdtype", (td.bool, 3), TypeError),
    ],
)
def test_a_question_that_has_no_answer_is_refused_by_name(name, arguments, error):
    with pytest.raises(error, match=name):
        getattr(td, name)(*arguments)


def test_the_constants_are_numpys():
    assert (td.e, td.pi, td.inf, td.newaxis) == (np.e, np.pi, np.inf, None)
    assert np.isnan(td.nan)

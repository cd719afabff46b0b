"""What the author of a backend reads."""

import re
import shlex

import array_api_strict as xp
import numpy as np
import pytest
from backends import libraries

import tdispatch as td
from tdispatch.testing.conformance import dtypes_on, judge, main


def lines_of(capsys, command):
    main(shlex.split(command))
    return capsys.readouterr().out.splitlines()


def lacking(fn, error, *dtypes):
    def call(x, **options):
        if x.dtype in dtypes:
            raise error("no such loop")
        return fn(x, **options)

    return call


def test_a_failure_takes_two_lines_and_a_summary_ends_the_report(capsys):
    overrides = {"tanh": lambda x: 1 / 0, "sin": None, "cos": None}
    with libraries.strict(overrides=overrides):
        lines = lines_of(capsys, "toy --only cos exp sin tanh --dtypes float16 float64")
    assert [line.partition(":")[0] for line in lines[:3]] == [
        *("refused cos", "passed  exp", "refused sin")
    ]
    assert lines[3] == "failed  tanh: raised ZeroDivisionError: division by zero"
    rerun = "--only tanh --dtypes float64 --seeds 4"
    assert re.fullmatch(rf" +tanh\(float64\[[\d, ]*\]\)  \[{rerun}\]", lines[4])
    assert lines[5:] == [
        "",
        "Refused dtypes, which the device can't hold: float16",
        "Refused with no kernel, or no function in the library (2): cos, sin",
        "Failed (1): tanh",
        f"To see the first in full: python -m tdispatch.testing toy {rerun} --traceback",
        "toy: 1 passed, 2 refused, 1 failed, in float64",
    ]


DIFFER = r"(\d+ of \d+ elements differ: \[[\d, ]+\]|the value) is \S+, expected \S+"


@pytest.mark.parametrize(
    ("name", "overrides", "text"),
    [
        ("sin", {"sin": xp.cos}, DIFFER),
        ("sin", {"cos": xp.sin}, f"in the gradient, {DIFFER}"),
        ("sin", {"sin": lambda x: xp.sin(x) * np.nan}, ".* is nan, expected .*"),
        ("sin", {"sin": lambda x: x[None, ...]}, r"raised TypeError: .* gave shape \(1,.*"),
        (
            "copy",
            {"asarray": lambda x, **_: xp.asarray(x)[...]},
            f"in the arguments after a write to the result, {DIFFER}",
        ),
        (
            "sin",
            {"sin": lambda x: {}["long\n" * 99]},
            r"raised KeyError: .{137}\.\.\.",
        ),
    ],
    ids=["value", "gradient", "NaN", "shape", "view", "long error"],
)
def test_a_failure_says_what_differed_and_how_to_see_it_again(capsys, name, overrides, text):
    with libraries.strict(overrides=overrides):
        lines = lines_of(capsys, f"toy --only {name} --dtypes float32 float64")
        again = lines_of(capsys, lines[-2].partition("tdispatch.testing ")[2])
    assert re.fullmatch(f"failed  {name}: {text}", lines[0])
    assert lines[2] == ""
    assert again[:3] == [*lines[:2], "    Traceback (most recent call last):"]
    assert any(f"in core::{name} with args (array(" in line for line in again)


@pytest.mark.parametrize("error", [NotImplementedError, RuntimeError, TypeError])
def test_a_dtype_that_a_function_lacks_is_refused_and_grouped(capsys, error):
    names = ("abs", "max")
    overrides = {name: lacking(getattr(xp, name), error, xp.uint16, xp.uint32) for name in names}
    with libraries.strict(overrides=overrides):
        lines = lines_of(capsys, "toy --only abs max --dtypes int8 uint16 uint32")
        wanted = r"core::abs: .* Toy can't do this in uint16\. It says: no such loop\. Register"
        with pytest.raises(td.MissingKernelError, match=wanted) as raised:
            td.abs(td.ones(2, "uint16", device="toy"))
    assert isinstance(raised.value, error)
    assert re.match(
        r"refused abs: right in 4 of its calls, but .* in uint16 \(\w+: no such loop\)$", lines[0]
    )
    assert lines[-2] == "Refused in calls with uint16, uint32 (2): abs, max"


def only_if_positive(x):
    if xp.any(x < 0):
        raise RuntimeError("not implemented for 'Char'")
    return x


@pytest.mark.parametrize(
    "broken",
    [
        lacking(xp.abs, RuntimeError, xp.int8, xp.int32, xp.float32),
        lacking(xp.abs, KeyError, xp.int8),
        only_if_positive,
        lambda x: lacking(xp.abs, NotImplementedError, xp.bool, xp.uint8)(x) + 1,
    ],
    ids=["in any dtype", "another class", "for some values", "wrong where it does not refuse"],
)
def test_no_other_fault_passes_for_a_missing_dtype(broken):
    with libraries.strict(overrides={"abs": broken}):
        assert judge("abs", "toy", ["uint8", "int8"], 4).status == "failed"


def test_a_refused_dtype_does_not_excuse_a_wrong_form():
    with libraries.strict(overrides={"abs": lacking(xp.abs, RuntimeError, xp.int8)}):
        assert judge("abs", "toy", ["int8", "float64"], 4).status == "refused"
        with td.library.Library("core", "IMPL") as lib:
            lib.impl("abs_", lambda x: x, "Toy", arrays=False)
            verdict = judge("abs", "toy", ["int8", "float64"], 4)
    assert (verdict.status, verdict.detail.partition(",")[0]) == ("failed", "in the in-place form")


def test_the_forms_are_tried_in_every_dtype():
    with libraries.strict(), td.library.Library("core", "IMPL") as lib:
        lib.impl("negative_", lambda x: x, "Toy", arrays=False, dtypes="int8")
        assert judge("negative", "toy", ["int8", "float64"], 4).status == "failed"


def matrices_only(dimensions, **fields):
    def from_host(values):
        if values.ndim not in dimensions:
            raise ValueError(f"there are no arrays of {values.ndim} dimensions")
        if values.dtype.kind == "c":
            raise TypeError("there are no complex arrays")
        return libraries.Opaque(values)

    def check_dtype(dtype):
        if dtype == "float16":
            raise TypeError("there is no float16")

    fields |= {"from_host": from_host, "to_host": lambda x: x.values, "check_dtype": check_dtype}
    return td.register_backend("Toy", array_type=libraries.Opaque, **fields)


@pytest.mark.parametrize("dimensions", [(1, 2), (2,)])
def test_a_bare_backend_is_refused_the_arrays_that_it_cannot_hold(capsys, dimensions):
    with matrices_only(dimensions), td.library.Library("core", "IMPL") as lib:
        for name, fn in {"floor": np.floor, "ceil": np.floor}.items():
            lib.impl(name, lambda x, fn=fn: libraries.Opaque(fn(x.values)), "Toy", arrays=True)
        assert "int8" in dtypes_on("toy")
        lines = lines_of(capsys, "toy --only add ceil floor sum")
    assert lines[0].startswith("refused add: core::add")
    assert [line for line in lines if line.startswith(("Refused", "Failed"))] == [
        "Refused dtypes, which the device can't hold: float16, complex64, complex128",
        "Refused with no kernel, or no function in the library (2): add, sum",
        "Refused only in a gradient, or in the out= or in-place form (1): floor",
        "Failed (1): ceil",
    ]


def test_a_result_that_a_bare_backend_cannot_hold_is_refused(capsys):
    with matrices_only((1, 2), fallback="cpu"):
        lines = lines_of(capsys, "toy --only add sum --dtypes float64")
    assert lines[-2] == "Refused for arrays that the device can't hold (2): add, sum"


def test_a_library_with_a_namespace_has_to_hold_every_shape():
    def from_host(values):
        return xp.asarray(values) if values.ndim == 1 else int("none")

    with libraries.strict(from_host=from_host):
        assert judge("sin", "toy", ["float64"], 4).status == "failed"


def test_shards_take_each_operator_once(capsys):
    with libraries.strict():
        command = "toy --only 'a*' --dtypes float64 --seeds 1"
        whole = lines_of(capsys, command)[:-2]
        parts = [lines_of(capsys, f"{command} --shard {i}/3")[:-2] for i in (1, 2, 3)]
        assert all(parts)
        assert sorted(line for part in parts for line in part) == sorted(whole)
        for wrong in ("0/3", "4/3", "3"):
            with pytest.raises(SystemExit):
                lines_of(capsys, f"{command} --shard {wrong}")
            assert "from 1/16 to 16/16" in capsys.readouterr().err


def test_long_axes_find_a_sum_that_stops_after_one_block(capsys):
    def first_block(x, **options):
        return xp.sum(x if x.size <= 1024 else x * 0, **options)

    with libraries.strict(overrides={"sum": first_block}):
        assert lines_of(capsys, "toy --only sum --dtypes float64")[0] == "passed  sum"
        lines = lines_of(capsys, "toy --only sum --dtypes float64 --large")
    assert lines[0].startswith("failed  sum")
    assert "[--only sum --large --dtypes float64" in lines[1]

"""On Python 3.14 a result may go over a large temporary. No program can tell, but by its memory."""

import importlib.util
import itertools
import operator
import subprocess
import sys
import sysconfig
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES
from tdispatch.testing.outcomes import assert_same

SIZE = 40_000
REUSES = sys.version_info[:2] == (3, 14) and not sysconfig.get_config_var("Py_GIL_DISABLED")
VALUES = np.arange(SIZE, dtype=float)


@pytest.fixture
def a():
    return td.array(VALUES)


@pytest.fixture(scope="module")
def borrowers(tmp_path_factory):
    target = tmp_path_factory.mktemp("borrowers") / "borrowers.so"
    flags = ["-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    source = Path(__file__).with_name("borrowers.c")
    subprocess.run(
        [*sysconfig.get_config_var("CC").split(), *flags, source, "-o", target], check=True
    )
    return importlib.util.module_from_spec(
        importlib.util.spec_from_file_location("borrowers", target)
    )


@pytest.mark.parametrize(
    "expression",
    [
        *("a * a + a", "a - a * a", "2 * (a + 1) / 3.0", "-(a + 1)", "~(i + 1)", "(a + 1) ** 3"),
        *("(a + 1) * np.float64(2)", "(a + 1) + VALUES", "(m + 1) * m[0]", "(a + 1) + i"),
        *("(a + 1) ** 2", "(a + 1) ** -1"),
    ],
)
def test_an_expression_needs_one_array_where_python_knows_its_temporaries(expression, a):
    arrays = {"a": VALUES, "i": np.arange(SIZE), "m": VALUES.reshape(-1, 200)}
    names = {name: td.array(x) for name, x in arrays.items()}
    code = compile(expression, "<expression>", "eval")
    eval(code, globals(), names)
    tracemalloc.start()
    try:
        result = eval(code, globals(), names)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert round(peak / VALUES.nbytes) == (1 if REUSES else 2)
    assert_same(result, eval(code, globals(), arrays), exact=True)
    assert_same(list(names.values()), list(arrays.values()), exact=True)


@pytest.mark.parametrize("sign", ["+", "-", "*", "/", "//", "%", "**", "&", "<<"])
def test_values_and_dtypes_are_as_with_new_memory(sign):
    compared = 0
    for dtype, other in itertools.product(NAMES, ("int8", "float32", None)):
        steps = np.arange((1 << 17) // np.dtype(dtype).itemsize) % 7
        x = td.asarray((steps * (1 + 0.3j if "complex" in dtype else 1.3)).astype(dtype))
        y = td.asarray(steps.astype(other or dtype))
        for held, temporary in (("x {} y", "x.copy() {} y"), ("y {} x", "y {} x.copy()")):
            with np.errstate(all="ignore"):
                try:
                    expected = eval(held.format(sign), {"x": x, "y": y})
                except TypeError:  # the operator has no such dtypes
                    continue
                found = eval(temporary.format(sign), {"x": x, "y": y})
            assert (found.dtype, found.numpy().tobytes()) == (
                expected.dtype,
                expected.numpy().tobytes(),
            )
            compared += 1
    assert compared > 20


def layouts(size, dtype):
    """Functions that make an operand anew, so that nothing else holds it or its memory."""

    def values(count):
        return (np.arange(count) % 251 + 1).astype(dtype)

    return [
        lambda: values(size),
        lambda: values(8 * size).reshape(size, 8)[:, 0],
        lambda: values(size)[::-1],
        lambda: np.lib.stride_tricks.as_strided(values(1), (size,), (0,)),
    ]


@pytest.mark.parametrize("size", [8, 2049, SIZE, (1 << 17) + 1])
@pytest.mark.parametrize(
    ("expression", "dtype"),
    [(f"{sign}new()", float) for sign in "-+"]
    + [(f"new() {sign} other", float) for sign in ("+", "-", "*", "/", "//", "%", "**", "<")]
    + [(f"other {sign} new()", int) for sign in ("-", "&", "|", "^", ">>", "==")]
    + [("~new()", int), ("abs(new())", float), ("-(new() * 2) + new()", np.float32)],
)
def test_a_temporary_of_any_layout_is_an_operand_like_any_other(expression, dtype, size):
    for new in layouts(size, dtype):
        other = np.arange(size, dtype=dtype) % 3 + 1
        ours = {"new": lambda new=new: td.asarray(new()), "other": td.array(other)}
        kept = new()
        expected = eval(expression, {"new": lambda kept=kept: kept, "other": other})
        assert_same(eval(expression, ours), expected, exact=True)
        assert_same(ours["other"], other, exact=True)


def test_a_tensor_that_something_else_holds_is_left_alone(a):
    def of_argument(x):
        return x + 1, x

    pairs, kept, refs = [(a * 1, 1)], [], []

    def noted(x, note):
        note(x)
        return x

    list(itertools.starmap(operator.add, pairs))
    noted(a * 1, lambda x: kept.append(x.numpy())) + 1
    noted(a * 1, lambda x: kept.append(x[:])) + 1
    noted(a * 1, lambda x: kept.append(x.detach())) + 1
    noted(a * 1, lambda x: kept.append(memoryview(x))) + 1
    td.asarray(noted(VALUES * 1, kept.append)) + 1
    results = [
        noted(a * 1, lambda x: refs.append(weakref.ref(x))) + 1,
        td.asarray(noted(VALUES * 1, lambda x: refs.append(weakref.ref(x)))) + 1,
    ]
    for x in (pairs[0][0], of_argument(a * 1)[1], *kept):
        assert np.array_equal(x, VALUES)
    assert [ref() for ref in refs] == [None] * len(results)


def test_c_code_that_borrows_a_temporary_may_use_it_twice(a, borrowers):
    two = borrowers.Two()
    for result in (borrowers.minus_twice(a * 1, 2), a * 1 - two, two - a * 1):
        assert np.array_equal(result, np.full(SIZE, -2))


def test_so_may_a_kernel_in_c(a, borrowers, every):
    every.impl("core::add", borrowers.minus_twice, "CPU")
    result = a * 1 + a
    assert np.array_equal(result, -VALUES)


def test_a_mode_sees_its_arguments_unchanged_after_the_call(a):
    class Comparing(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            result = op(*args, **kwargs)
            seen.append(np.array_equal(args[0], VALUES))
            return result

    seen = []
    with Comparing():
        a * 1 + 1
    assert seen == [True, True]


def test_a_value_that_backward_needs_is_not_overwritten(a):
    w = td.ones(SIZE).requires_grad_()
    td.sum((a + 1) * w + td.exp(w * 0) * 2).backward()
    assert np.array_equal(w.grad, VALUES + 1)

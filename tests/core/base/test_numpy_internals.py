"""A NumPy whose insides we don't know is used through its public calls, with the same results."""

import os
import subprocess
import sys

import pytest

# Prints which of NumPy's Python functions three calls reach. On the quick path they rest on a
# dtype's function, on a private gufunc, and on the loop table of a public one.
PUBLIC_CALLS = """
import sys, numpy as np
{before}
import tdispatch as td
x, seen = td.asarray([[2.0, 1.0], [1.0, 3.0]]), set()
calls = [td.sort, td.linalg.inv, td.linalg.norm]
for call in calls:
    call(x)
sys.setprofile(lambda frame, *_: seen.add((frame.f_globals["__name__"][:5], frame.f_code.co_name)))
for call in calls:
    call(x)
sys.setprofile(None)
print(*[name for name in ("sort", "inv", "norm") if ("numpy", name) in seen])
"""

EVERY_BUILT_IN = """
import tdispatch as td
from tdispatch.testing import checks
from tdispatch.testing.cases import built_in_names, case_for
for name in built_in_names():
    case = case_for(name)
    if case.by_scipy and name != "special_erf":
        continue
    checks.check_against_numpy(case, seeds=3)
    if not case.reads_values:
        checks.check_on_meta(case, seeds=1)
    if case_for(name).forms:
        checks.check_forms(case, dtypes=['float64', 'int64'])
    print(name)
"""

WITHOUT_PRIVATE_CLIP = """
import numpy as np
private = vars(np._core.umath).pop("clip")
import tdispatch as td
np._core.umath.clip = private
x, high = np.arange(5, dtype=np.int8), np.full(5, 3, np.float32)
np.testing.assert_array_equal(td.clip(x, 1.5, high).numpy(), np.clip(x, 1.5, high), strict=True)
"""


def output_of(program, setting=""):
    variables = {**os.environ, "TDISPATCH_PUBLIC_NUMPY": setting}
    command = [sys.executable, "-W", "error", "-c", program]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    ("before", "setting", "expected"),
    [
        ("", "", []),
        ("", "0", []),
        ("", "1", ["sort", "inv", "norm"]),
        ("np.__version__ = '3.0.0.dev0'", "", ["sort", "inv", "norm"]),
        ("np.__version__ = '20.1.0'", "", ["sort", "inv", "norm"]),
        ("del np.linalg._umath_linalg", "", ["inv"]),
    ],
)
def test_public_calls_are_made_when_asked_for_or_when_numpy_is_unknown(before, setting, expected):
    assert output_of(PUBLIC_CALLS.format(before=before), setting) == expected


def test_every_built_in_agrees_with_numpy_through_public_calls():
    assert {"add", "argmax", "clip", "linalg_svd", "sort"} <= set(output_of(EVERY_BUILT_IN, "1"))


def test_clip_promotes_all_three_operands_at_once_without_numpys_ufunc():
    assert output_of(WITHOUT_PRIVATE_CLIP) == []

"""Which width is chosen, and the same tests once more at each narrower one."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest
from numpy._core._multiarray_umath import __cpu_baseline__, __cpu_dispatch__, __cpu_features__

from tdispatch.vector_math.choice import AVX2, AVX512, choices, vector_bytes

TESTS = Path(__file__).parents[1]
WIDEST, WIDE = "AVX512|X86_V4", "AVX512|X86_V4|AVX2|FMA3|X86_V3"


def run_without(pattern, *arguments):
    """Python, on a NumPy that takes the processor to lack these features."""
    if any(re.match(pattern, name) for name in __cpu_baseline__):
        pytest.skip("this NumPy can't do without them")
    names = [name for name in __cpu_dispatch__ if re.match(pattern, name)]
    environment = os.environ | {"NPY_DISABLE_CPU_FEATURES": " ".join(names)}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_recent_glibc_has_vector_code_for_a_processor_with_avx2():
    library, version = platform.libc_ver()
    is_recent = library == "glibc" and [*map(int, version.split("."))] >= [2, 35]
    if not (is_recent and platform.machine() == "x86_64" and __cpu_features__["AVX2"]):
        pytest.skip("this is no such machine")
    if "NPY_DISABLE_CPU_FEATURES" not in os.environ:
        assert vector_bytes() == (AVX512 if __cpu_features__["AVX512_SKX"] else AVX2)
    assert len(choices(AVX2)) == 22


@pytest.mark.skipif(vector_bytes() != AVX512, reason="the other tests run at the narrower width")
def test_all_holds_with_avx2_alone():
    width = "from tdispatch.vector_math.choice import vector_bytes; print(vector_bytes())"
    assert int(run_without(WIDEST, "-c", width)) == AVX2
    files = [TESTS / "core/loops/test_vector_ufuncs.py", TESTS / "vector_math/test_layer.py"]
    options = ["-q", "-p", "no:cacheprovider", "-k", "not first_use"]
    run_without(WIDEST, "-m", "pytest", *options, *files)


def test_without_avx2_the_key_falls_through():
    program = """
import numpy as np, tdispatch as td
x = np.linspace(0, 9, 500)
with td.fast_math():
    assert td.sin(td.asarray(x)).tolist() == np.sin(x).tolist()
print(td.sin.table()["FastMath"].origin)
"""
    assert run_without(WIDE, "-c", program).strip() == "fallthrough"

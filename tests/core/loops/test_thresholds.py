"""The core takes other paths as sizes grow. Each gives NumPy's values, in every layout."""

import operator
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from long_draws import LongDraw
from walks import walked_names

import tdispatch as td
from tdispatch.testing.cases import case_for
from tdispatch.testing.checks import assert_same_results
from tdispatch.testing.outcomes import arrays_of, assert_same, assert_same_refusal, on_device, run

DTYPES = ["float64", "float32", "int64", "complex128", "bool", "float16", "uint8"]


def thresholds():
    """Every power of two that the core's sources name, as elements and as bytes of float64."""
    found = set()
    for source in (Path(__file__).parents[3] / "src/tdispatch/_core").rglob("*.p[xy][dx]"):
        if source.parent.name == "jit":  # which no plain call runs through
            continue
        for base, shift in re.findall(
            r"^    [A-Z_]+ = (\d+)(?: << (\d+))?", source.read_text(), re.M
        ):
            found.add(int(base) << int(shift or 0))
    sizes = {size for value in found for size in (value, value // 8) if size.bit_count() == 1}
    return sorted(size for size in sizes if 8 <= size <= 1 << 17)  # tests/core/threads goes on


THRESHOLDS = thresholds()


def test_the_thresholds_were_found():
    assert {16, 128, 256, 1024, 2048, 8192, 1 << 14, 1 << 17} <= set(THRESHOLDS)


@pytest.mark.parametrize("name", walked_names())
def test_values_are_numpys_on_either_side_of_each_threshold(name):
    case, valid = case_for(name), 0
    for seed, (size, above) in enumerate((s, a) for s in THRESHOLDS for a in (False, True)):
        for dtype in np.roll(DTYPES, seed + len(name)):  # the first that NumPy takes
            if dtype == "float16" and name.startswith("special_") and size > 2048:
                continue  # SciPy's own sums drift

            def sample(seed=seed, dtype=dtype, size=size, above=above):
                with warnings.catch_warnings(action="ignore"):
                    return case.sample(LongDraw(name, seed, dtype, size, above=above))

            found, expected = run(case.op, on_device(sample(), "cpu")), run(case.on_numpy, sample())
            try:
                if not assert_same_refusal(found, expected):
                    assert_same_results(case, found, expected, case.exact)
                    valid += 1
                    break
            except AssertionError as error:
                layouts = [(x.shape, x.strides, x.dtype) for x in arrays_of(sample())]
                error.add_note(f"at {size} elements, seed {seed}: {layouts}")
                raise
    assert valid >= len(THRESHOLDS)


@pytest.mark.parametrize("side", [2, 11, 25, 26, 45, 46, 128, 129])
@pytest.mark.parametrize(
    "name",
    [
        "matmul",
        "dot",
        "vecdot",
        "linalg.solve",
        "linalg.inv",
        "linalg.det",
        "linalg.svdvals",
        "linalg.norm",
        "linalg.trace",
        "fft.fft",
        "fft.rfft",
        "fft.fftshift",
    ],
)
def test_products_factorizations_and_transforms_at_each_size(name, side):
    ours, theirs = map(operator.attrgetter(name), (td, np))
    count = 2 if name in ("matmul", "dot", "vecdot", "linalg.solve") else 1
    for seed in range(3):
        draw = LongDraw(name, seed, "float64", 0, smooth=True)
        arrays = [draw.array((side, side), low=-1, high=1) for _ in range(count)]
        assert_same(ours(*map(td.asarray, arrays)), theirs(*arrays))

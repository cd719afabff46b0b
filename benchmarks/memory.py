"""Memory: the bytes of a small tensor and of a graph node, and peaks on large arrays.

    python benchmarks/memory.py

Small objects are counted by the growth of a fresh process, since PyTorch allocates out of Python's
sight. Peaks are counted by tracemalloc, which sees NumPy's arrays and so also large tensors.
"""

import importlib.util
import subprocess
import sys
import tracemalloc
from typing import Any

from every_operator import SIZES, calls, operands, sides_of

COUNT = 200_000
LARGE = SIZES["1000000"]
FULL_SIZE = 8 * LARGE.length

# The setup, and a step that keeps one more object alive.
KEPT = {
    "8 float64 elements": ("x = xp.ones(8, dtype=xp.float64)", "kept[i] = x + x"),
    "a view": ("x = xp.ones(8, dtype=xp.float64)", "kept[i] = x[1:5]"),
    "a graph node, x + 1.0": ("x = xp.ones(8, dtype=xp.float64).requires_grad_()", "x = x + 1.0"),
    "a graph node, sin(x)": ("x = xp.ones(8, dtype=xp.float64).requires_grad_()", "x = xp.sin(x)"),
}
LIBRARIES = ("tdispatch", "numpy", "torch")

_GROWTH = """
import os, resource, sys
import {library} as xp
{setup}
kept = [None] * {count}
def resident():
    if sys.platform == "linux":  # where the peak may still be that of the parent process
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * resource.getpagesize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
i = 0
{step}
before = resident()
for i in range({count}):
    {step}
print((resident() - before) / {count}, flush=True)
os._exit(0)
"""

EXPRESSIONS = (
    "a * b + a * 2.0 - b / 3.0",
    "((a + 1.0) * 2.0 - b) / 3.0",
    "-(a * b) + 1.0",
    "2.0 * (a + b) ** 2",
    "xp.sqrt(a * a + b * b)",
    "xp.exp(-(a - b) ** 2 / 2.0) * 0.4",
    "((m - row) * k).sum(axis=0)",
    "((a > 0.2) & (b < 0.7)) | mask",
)


def bytes_each(library: str, setup: str, step: str) -> str:
    if importlib.util.find_spec(library) is None or (library == "numpy" and "grad" in setup):
        return "-"
    source = _GROWTH.format(library=library, setup=setup, step=step, count=COUNT)
    return f"{float(subprocess.check_output([sys.executable, '-c', source])):.0f}"


def peak(source: str, names: dict[str, Any]) -> float:
    """In arrays of a million float64, the result included."""
    code = compile(source, "<benchmark>", "exec")
    exec(code, names)  # what the first call loads is no part of it
    tracemalloc.start()
    try:
        exec(code, names)
        return tracemalloc.get_traced_memory()[1] / FULL_SIZE
    finally:
        tracemalloc.stop()


def peaks(source: str, names: dict[str, Any]) -> tuple[float, float, str]:
    ours, theirs = sides_of(source, names)
    return peak(*ours), peak(*theirs), ours[0]


def print_peaks(title: str, rows: list[tuple[float, float, str]]) -> None:
    print(f"\n{'tdispatch':>10} {'NumPy':>10}  {title}")
    for ours, theirs, source in rows:
        print(f"{ours:10.2f} {theirs:10.2f}  {source}")


def main() -> None:
    print(*(f"{library:>10}" for library in LIBRARIES), " bytes for each")
    for label, (setup, step) in KEPT.items():
        print(*(f"{bytes_each(library, setup, step):>10}" for library in LIBRARIES), "", label)

    title = "peak, in arrays of a million float64"
    print_peaks(title, [peaks(source, operands(LARGE)) for source in EXPRESSIONS])
    rows = [peaks(*call) for call in calls("", LARGE)]
    differing = [row for row in rows if abs(row[0] - row[1]) > 0.05]
    print_peaks(f"{title}, where it differs", sorted(differing, key=lambda row: row[1] - row[0]))
    more = sum(ours > theirs for ours, theirs, _ in differing)
    print(f"\n{len(rows)} calls: {more} need more than NumPy, {len(differing) - more} less")


if __name__ == "__main__":
    main()

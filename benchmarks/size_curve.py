"""A few calls' times as ratios to NumPy's, from one element to 1e8, which needs about 6 GB.

    python benchmarks/size_curve.py [--largest 1e7] [--json FILE] [--compare FILE] [--plot FILE]

To see whether any size got slower, run this same file on an older build with `--json`, and give
what it wrote to `--compare`. For that reason it neither sets nor asks for a number of threads.
"""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

import tdispatch as td
from tdispatch.library.text import Grid
from tdispatch.tools.bench.reports import check_can_plot
from tdispatch.tools.bench.timing import Loop, best_times, loop_of

Curves = dict[str, dict[int, float]]  # ratios, by call and then by size

CALLS = {
    "a + b": "a + b",
    "exp": "xp.exp(a)",
    "sin": "xp.sin(a)",
    "sum": "a.sum()",
    "strided add": "x + y",
    "broadcast add": "m + row",
    "cast": "xp.astype(a, xp.float32)",
    "gather": "a[places]",
    "jit": "expression(a, b, c)",
}
LONG = 10**7  # from this size on a call is a round by itself, and only a few are affordable
NOISE = 1.1  # a ratio that grew by less is not reported as slower


def expression(a: Any, b: Any, c: Any) -> Any:
    return 2 * a + 3 * b - a * b * c


def operands(size: int) -> dict[str, np.ndarray]:
    """Most are views of one block, or 1e8 elements would not fit in memory."""
    rng, rows = np.random.default_rng(0), math.isqrt(size)
    block, columns = rng.random(3 * size), size // rows
    a, b, c = block.reshape(3, size)
    return {
        "a": a, "b": b, "c": c, "x": block[::3], "y": block[1::3], "row": b[:columns],
        "m": a[: rows * columns].reshape(rows, columns), "places": rng.integers(0, size, size),
    }  # fmt: skip


def ratio_of(ours: Loop, theirs: Loop, size: int, rounds: int) -> float:
    if size < LONG:
        times = best_times({"ours": ours, "theirs": theirs}, rounds)
        return times["ours"] / times["theirs"]
    pairs = [(ours(1), theirs(1)) for _ in range(max(2, rounds * LONG // (4 * size)))]
    return min(pair[0] for pair in pairs) / min(pair[1] for pair in pairs)


def ratios_at(size: int, rounds: int) -> dict[str, float]:
    """Both libraries work on the same memory, since its alignment can decide the time."""
    arrays = operands(size)
    theirs = arrays | {"xp": np, "expression": expression}
    ours = {name: td.asarray(array) for name, array in arrays.items()}
    ours |= {"xp": td, "expression": td.jit(expression)}
    loop_of(CALLS["jit"], ours)(2)  # the traced runs
    return {
        call: ratio_of(loop_of(source, ours), loop_of(source, theirs), size, rounds)
        for call, source in CALLS.items()
    }


def measure(largest: float, rounds: int) -> Curves:
    # glibc reuses blocks up to the largest that it has freed, to 32 MiB. Give NumPy all of that.
    np.empty(31 * 2**20, np.uint8)
    curves: Curves = {call: {} for call in CALLS}
    for size in (digit * 10**power for power in range(12) for digit in (1, 3)):
        if size <= largest:
            print(f"{size:,} elements", file=sys.stderr, flush=True)
            for call, ratio in ratios_at(size, rounds).items():
                curves[call][size] = ratio
    return curves


def read(path: Path) -> Curves:
    stored = json.loads(path.read_text(encoding="utf-8"))
    return {call: {int(size): ratio for size, ratio in stored[call].items()} for call in CALLS}


def table(title: str, curves: Curves) -> Grid:
    rows = [
        (f"{size:,}", *(f"{curve[size]:.2f}" for curve in curves.values()))
        for size in curves["a + b"]
    ]
    return Grid(title, ("elements", *curves), rows, right=range(len(curves) + 1))


def slower(curves: Curves, older: Curves) -> str:
    lines = [
        f"  {call} at {size:,}: from {older[call][size]:.2f} to {ratio:.2f}"
        for call, curve in curves.items()
        for size, ratio in curve.items()
        if ratio > NOISE * older[call].get(size, math.inf)
    ]
    return "\n".join([f"Slower by more than {NOISE - 1:.0%}: {len(lines)}", *lines])


def plot(curves: Curves, older: Curves | None, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 6), dpi=100, layout="constrained")
    panels = figure.subplots(3, 3, sharex=True)
    for axes, (call, curve) in zip(panels.flat, curves.items(), strict=True):
        axes.axhline(1, color="black", linewidth=1, label="NumPy")
        if older:
            axes.plot(*zip(*older[call].items(), strict=True), ".--", color="0.6", label="before")
        axes.plot(*zip(*curve.items(), strict=True), ".-", label="tdispatch")
        axes.set_title("2*a + 3*b - a*b*c, under jit" if call == "jit" else call, fontsize=10)
        axes.set_xscale("log")
        axes.grid(color="0.9")
        axes.set_ylim(0, max(axes.get_ylim()[1], 1.25))
    figure.supxlabel("float64 elements", fontsize=10)
    figure.supylabel("time as a ratio to NumPy's: lower is faster", fontsize=10)
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a few calls against NumPy at every size.")
    parser.add_argument("--largest", type=float, default=1e8, help="elements (default: 1e8)")
    parser.add_argument("--rounds", type=int, default=16, help="large sizes get fewer")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the ratios there")
    parser.add_argument("--compare", type=Path, metavar="FILE", help="an older run's --json")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw a .png, .svg or .pdf")
    options = parser.parse_args()
    if not (options.largest >= 1 and options.rounds >= 1):
        parser.error("--largest and --rounds must be at least 1")
    for path in filter(None, (options.json, options.plot)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    try:
        older = read(options.compare) if options.compare else None
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"can't read {options.compare} as a file from --json: {error!r}")
    if options.plot:
        try:
            check_can_plot(options.plot)
        except ValueError as error:
            parser.error(str(error))

    curves = measure(options.largest, options.rounds)
    if options.json:
        options.json.write_text(json.dumps(curves, indent=1), encoding="utf-8")
    if options.plot:
        plot(curves, older, options.plot)
    print(table("Time as a ratio to NumPy's", curves))
    if older:
        print("", table("Before", older), "", slower(curves, older), sep="\n")


if __name__ == "__main__":
    main()

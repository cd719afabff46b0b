"""A report as tables, against an older one, and as a plot."""

import json
from importlib import import_module
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

from tdispatch.library.text import Grid, duration
from tdispatch.tools.bench import at_best, large
from tdispatch.tools.bench.layers import Layers
from tdispatch.tools.bench.suite import FORMAT, Report

_OURS = "tdispatch"
_LEGEND = """A ratio is tdispatch's time to NumPy's, or to the time of what the column "to" names.
A * marks one that is over its target."""
_MARKERS = {
    _OURS: "oC0",
    "PyTorch": "sC1",
    "JAX": "^C2",
    "autograd": "DC4",
    "numexpr": "vC5",
    at_best.THREADED: "PC1",
    at_best.JITTED: "*C2",
}
_PLOT_FORMATS = (".png", ".svg", ".pdf")


def read_ratios(path: Path) -> dict[tuple[str, str], float]:
    """An older report's ratios, by group and name. Unlike times, they carry over between runs."""
    try:
        report = json.loads(path.read_text(encoding="utf-8-sig"))
        if report["format"] != FORMAT:
            raise ValueError(f"its format is {json.dumps(report['format'])}, not {FORMAT}")
        return {_present_name(c): float(c["ratio"]) for c in report["cases"] if c["ratio"]}
    except OSError as error:
        raise ValueError(f"can't read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not from `tdispatch bench --json`: {reason}") from None


def _present_name(case: dict[str, Any]) -> tuple[str, str]:
    """Older reports have a group of their own for a million elements."""
    if case["group"] == "1,000,000 elements":
        return large.GROUP, f"{case['name']}, 1e6"
    return case["group"], case["name"]


def as_text(report: Report, older: dict[tuple[str, str], float] | None = None) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    layers = Layers("The layers of a + b, on 8 float64 elements", report["layers"])
    libraries = (
        [*report["versions"], at_best.THREADED, at_best.JITTED] if older is None else [_OURS]
    )
    tables = [
        _table(group, list(cases), libraries, older)
        for group, cases in groupby(report["cases"], lambda case: case["group"])
    ]
    heading = f"{report['machine']}, threads: {report['threads']}\n{versions}"
    return "\n\n".join(map(str, [heading, layers, *tables, _LEGEND]))


def _table(
    group: str,
    cases: list[dict[str, Any]],
    libraries: list[str],
    older: dict[tuple[str, str], float] | None,
) -> Grid:
    """A column that would be empty is left out."""
    columns = {group: [case["name"] for case in cases]}
    for name in libraries:
        times = [_seconds(case).get(name) for case in cases]
        columns[name] = ["" if seconds is None else duration(seconds) for seconds in times]
    columns["ratio"] = [marked_ratio(case["ratio"], case["target"]) for case in cases]
    if any(case["peer"] != "NumPy" for case in cases):
        columns["to"] = [case["peer"] for case in cases]
    columns["target"] = ["" if c["target"] is None else f"{c['target']:.2f}" for c in cases]
    columns["peak"] = [
        f"{c['peak_bytes'] / 1e6:.0f} MB" if "peak_bytes" in c else "" for c in cases
    ]
    if older is not None:
        pairs = [(older.get((group, case["name"])), case["ratio"]) for case in cases]
        columns["before"] = [f"{old:.2f}" if old else "none" for old, _ in pairs]
        columns["change"] = [f"{new / old - 1:+.0%}" if old and new else "" for old, new in pairs]
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    right = [i for i, name in enumerate(columns) if name not in (group, "to")]
    return Grid("", list(columns), list(zip(*columns.values(), strict=True)), right)


def marked_ratio(ratio: float | None, target: float | None) -> str:
    if ratio is None:
        return ""
    return f"{'*' * (target is not None and round(ratio, 2) > target)}{ratio:.2f}"


def _seconds(case: dict[str, Any]) -> dict[str, float]:
    """Where a case measures what something adds, ours is that part alone."""
    seconds: dict[str, float] = case["seconds"]
    return seconds | {_OURS: seconds[_OURS] - seconds.get("without", 0)}


def check_can_plot(path: Path) -> None:
    if path.suffix.lower() not in _PLOT_FORMATS:
        raise ValueError(f"a plot's file ends in {', '.join(_PLOT_FORMATS)}, got {path.name!r}")
    if find_spec("matplotlib") is None:
        raise ValueError("--plot needs Matplotlib: pip install matplotlib")


def plot(report: Report, path: Path) -> None:
    """A dot for each library's time as a ratio to the case's peer, and a tick at the target."""
    labels, cases = [], {}  # the cases by their line
    for group, found in groupby(report["cases"], lambda case: case["group"]):
        labels.append(group)
        for case in found:
            cases[len(labels)] = case
            labels.append(case["name"] + f"  (vs. {case['peer']})" * (case["peer"] != "NumPy"))
    size = (9, 1.2 + 0.19 * len(labels))
    figure = import_module("matplotlib.figure").Figure(size, layout="constrained")
    axes = figure.subplots()

    def draw(name: str, marker: str, ratios: dict[int, float | None], **style: Any) -> None:
        if points := [(ratio, line) for line, ratio in ratios.items() if ratio and ratio > 0]:
            axes.plot(*zip(*points, strict=True), marker, label=name, **style)

    for name, marker in _MARKERS.items():
        ratios = {line: _to_peer(case, name) for line, case in cases.items()}
        draw(name, marker, ratios, markersize=5, zorder=3 + (name == _OURS))
    draw("target", "|C3", {line: case["target"] for line, case in cases.items()}, markersize=9)
    axes.axvline(1, color="black", linewidth=1, zorder=1.8)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    low, high = axes.set_xlim(min(low, 0.09), max(high, 2.2))
    axes.xaxis.set_major_formatter("{x:g}")
    ticker = import_module("matplotlib.ticker")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 500 * low else (1,)))
    axes.xaxis.set_minor_formatter("")
    axes.set_xlabel("time as a ratio to NumPy's, or to the one named: left is faster")
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    for line, label in enumerate(axes.get_yticklabels()):
        label.set_fontweight("normal" if line in cases else "bold")
    axes.set_ylim(len(labels), -1)
    axes.grid(color="0.9")
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", ncols=6, frameon=False)
    with import_module("matplotlib").rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, dpi=130)


def _to_peer(case: dict[str, Any], name: str) -> float | None:
    seconds, peer = _seconds(case), case["peer"]
    return seconds[name] / seconds[peer] if name != peer and {name, peer} <= set(seconds) else None

"""A report as tables, against an older one, and as a plot."""

import json
from importlib import import_module
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

from tdispatch.library.text import Grid
from tdispatch.tools.bench.layers import Layers
from tdispatch.tools.bench.suite import FORMAT, Report
from tdispatch.tools.profiler import duration

_OURS = "tdispatch"
_PLOT_FORMATS = (".png", ".svg", ".pdf")


def read_ratios(path: Path) -> dict[tuple[str, str], float]:
    """An older report's ratios, by group and name. Unlike times, they carry over between runs."""
    try:
        report = json.loads(path.read_text(encoding="utf-8-sig"))
        if report["format"] != FORMAT:
            raise ValueError(f"its format is {report['format']}, not {FORMAT}")
        return {(c["group"], c["name"]): float(c["ratio"]) for c in report["cases"] if c["ratio"]}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not from `tdispatch bench --json`: {error}") from None


def as_text(report: Report, older: dict[tuple[str, str], float] | None = None) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    parts: list[object] = [f"{report['machine']}; {versions}"]
    parts.append(Layers("The layers of a + b, on 8 float64 elements", report["layers"]))
    for group, found in groupby(report["cases"], lambda case: case["group"]):
        cases = list(found)
        shown = [name for name in report["versions"] if any(name in c["seconds"] for c in cases)]
        header = [
            group,
            *shown,
            "ratio",
            "to",
            "target",
            *["before", "change"] * (older is not None),
        ]
        rows = [_row(case, shown, older) for case in cases]
        right = [i for i, name in enumerate(header) if i and name not in ("to", "target")]
        parts.append(Grid("", header, rows, right))
    return "\n\n".join(map(str, parts))


def _row(
    case: dict[str, Any], shown: list[str], older: dict[tuple[str, str], float] | None
) -> list[str]:
    ratio, target, seconds = case["ratio"], case["target"], case["seconds"]
    row = [case["name"], *(duration(seconds[name]) if name in seconds else "" for name in shown)]
    row += ["" if ratio is None else f"{ratio:.2f}", case["peer"]]
    is_missed = ratio is not None and target is not None and round(ratio, 2) > target
    row.append("" if target is None else f"{target:g}" + " missed" * is_missed)
    if older is not None:
        before = older.get((case["group"], case["name"]))
        row += [f"{before:.2f}", f"{ratio / before - 1:+.0%}"] if before and ratio else ["", ""]
    return row


def check_can_plot(path: Path) -> None:
    if path.suffix.lower() not in _PLOT_FORMATS:
        raise ValueError(f"a plot's file ends in {', '.join(_PLOT_FORMATS)}, got {path.name!r}")
    if find_spec("matplotlib") is None:
        raise ValueError("--plot needs Matplotlib: pip install 'tdispatch[plot]'")


def plot(report: Report, path: Path) -> None:
    """A dot for each library's time, as a ratio to the case's peer."""
    cases = [c for c in report["cases"] if c["ratio"] and c["peer"] in report["versions"]]
    cases = [case for case in cases if "without" not in case["seconds"]]
    if not cases:
        raise ValueError("none of these cases has another library as its peer, so there is no plot")
    labels, places = [], []
    for group, found in groupby(cases, lambda case: (case["group"], case["peer"])):
        labels.append(f"{group[0]}, against {group[1]}")
        for case in found:
            places.append(len(labels))
            labels.append(case["name"])
    figure = import_module("matplotlib.figure").Figure(
        (8, 1.2 + 0.19 * len(labels)), layout="constrained"
    )
    axes = figure.subplots()
    styles = {_OURS: "oC0", "PyTorch": "sC1", "JAX": "^C2", "autograd": "DC4"}
    for name, style in styles.items():
        points = [
            (case["seconds"][name] / case["seconds"][case["peer"]], place)
            for case, place in zip(cases, places, strict=True)
            if name in case["seconds"] and name != case["peer"]
        ]
        if points:
            axes.plot(*zip(*points, strict=True), style, markersize=5, label=name)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("time as a ratio to the peer's: left of the line is faster")
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    for place, label in enumerate(axes.get_yticklabels()):
        label.set_fontweight("normal" if place in places else "bold")
    axes.set_ylim(len(labels), -1)
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    with import_module("matplotlib").rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, dpi=130)

"""The README's plot: of each kind of job the one where we do worst, and the mean of all."""

from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

from benchmarks.jobs.libraries import JAX, OURS, PYTORCH

Ratios = dict[str, float]  # each library's time, to the better peer's

MARKERS = {
    OURS: ("oC0", "td.jit and td.fast_math"),
    JAX: ("^C2", "jax.jit"),
    PYTORCH: ("sC1", "PyTorch, all cores"),
}


def plot(by_job: dict[str, Ratios], path: Path) -> None:
    kinds = groupby(by_job, lambda job: job.partition(",")[0])
    worst = [max(jobs, key=lambda job: by_job[job][OURS]) for _, jobs in kinds]
    rows = {job: by_job[job] for job in worst}
    rows[f"all {len(by_job)} jobs, geometric mean"] = {
        name: geometric_mean([ratios[name] for ratios in by_job.values()]) for name in MARKERS
    }
    figure = Figure((7.5, 1.1 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for name, (marker, label) in MARKERS.items():
        times = [ratios[name] for ratios in rows.values()]
        axes.plot(times, list(rows), marker, label=label, zorder=3 + (name == OURS))
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlabel("time as a ratio to the better peer's: left is faster")
    axes.set_xticks([tick for tick in (0.3, 1, 3, 10, 30, 100, 300) if tick < axes.get_xlim()[1]])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.get_yticklabels()[-1].set_fontweight("bold")
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)

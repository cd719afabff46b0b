"""Prints each job's times, and ours as a ratio to the better peer's."""

import argparse
from pathlib import Path
from statistics import geometric_mean

from benchmarks.jobs import JOBS
from benchmarks.jobs.libraries import JAX, OURS, PYTORCH
from benchmarks.jobs.measuring import measure
from benchmarks.jobs.plotting import plot


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.jobs", description=__doc__)
    parser.add_argument(
        "text", nargs="?", default="", help="only the jobs with this in their names"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options = parser.parse_args()
    jobs = [job for job in JOBS if options.text in job]
    if not jobs or options.rounds < 1:
        parser.error(f"it takes at least one round, and one of these: {'; '.join(JOBS)}")
    print("tdispatch runs under td.jit and td.fast_math, JAX under jax.jit, and PyTorch eagerly.")
    names = "".join(f"{name:>11}" for name in (OURS, JAX, PYTORCH))
    print(f"{'in ms':32}{names}  ratio   first three calls")
    ratios = {}
    for job in jobs:
        best, first = measure(job, options.rounds)
        ratios[job] = {name: best[name] / min(best[JAX], best[PYTORCH]) for name in best}
        times = "".join(f"{seconds * 1e3:11.3f}" for seconds in best.values())
        starts = f"{first[OURS] * 1e3:6.0f}, {first[OURS] / first[JAX]:.2f} of JAX's"
        print(f"{job:32}{times}{ratios[job][OURS]:7.2f} {starts}", flush=True)
    ours = [found[OURS] for found in ratios.values()]
    print(f"geometric mean {geometric_mean(ours):.2f}, worst {max(ours):.2f}")
    if options.plot:
        plot(ratios, options.plot)


if __name__ == "__main__":
    main()

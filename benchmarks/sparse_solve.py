"""A sparse system solved and differentiated, beside the same by hand in SciPy.

    python benchmarks/sparse_solve.py

The system is Poisson's on a square grid. The gradient is that of `sum(x * x)`, by the right side
and by every stored value. Each run has a fresh process, whose peak counts SuperLU's memory too.
"""

import resource
import subprocess
import sys
import time
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

import tdispatch as td

SIDES = (224, 448)  # 50,176 and 200,704 unknowns


def by_scipy(matrix: Any, b: np.ndarray) -> np.ndarray:
    factors, entries = splu(matrix.tocsc()), matrix.tocoo()
    x = factors.solve(b)
    return -factors.solve(2 * x, "T")[entries.row] * x[entries.col]


def by_tdispatch(matrix: Any, b: np.ndarray) -> np.ndarray:
    a, side = td.asarray(matrix, requires_grad=True), td.asarray(b, requires_grad=True)
    x = td.linalg.solve(a, side)
    td.sum(x * x).backward()
    return a.grad.array.data


def run(way: str, side: int) -> None:
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    matrix = scipy.sparse.kronsum(line, line, "csr")
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    gradient = globals()[way](matrix, np.ones(side * side))
    seconds = time.perf_counter() - start
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, gradient.sum())


def measure(way: str, side: int) -> list[float]:
    command = [sys.executable, __file__, way, str(side)]
    runs = [subprocess.check_output(command, text=True).split() for _ in range(3)]
    return np.array(runs, float).min(axis=0).tolist()


def main() -> None:
    print("unknowns  seconds  x SciPy  peak, MB  x SciPy")
    for side in SIDES:
        ours, theirs = measure("by_tdispatch", side), measure("by_scipy", side)
        if not np.isclose(ours[2], theirs[2], rtol=1e-9):
            raise SystemExit(f"the gradients differ: their sums are {ours[2]} and {theirs[2]}")
        megabytes = ours[1] / (1e6 if sys.platform == "darwin" else 1e3)
        print(
            f"{side * side:8,}  {ours[0]:7.2f}  {ours[0] / theirs[0]:7.2f}  "
            f"{megabytes:8.0f}  {ours[1] / theirs[1]:7.2f}"
        )


if __name__ == "__main__":
    run(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main()

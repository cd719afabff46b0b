"""What threads cost when the other cores are not free, and when there is nothing to do.

    python benchmarks/contention.py [--largest 1e6] [--seconds 1]

A ratio is a call's time on all threads to its time on one, under the same load. It is one of means
and one of medians: the fault to catch is a wait for a worker that has no core, and the best of many
calls would hide it.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

import tdispatch as td
from tdispatch.library.text import Grid, duration
from tdispatch.tools.bench.reports import marked_ratio

Call = Callable[[], object]

BOUND = 1.2
SIZES = (10**5, 10**6, 10**7)
TURNS = 4  # for each number of threads, in alternation, since the machine's speed drifts
THREADS = td.get_num_threads()

# It also ends by itself when its parent does, even if that was killed.
SPIN = """
import os, sys
print(flush=True)
while os.getppid() == int(sys.argv[1]):
    sum(range(1_000_000))
"""


def calls_on(size: int) -> dict[str, Call]:
    a, b, c = map(td.asarray, np.random.default_rng(0).random((3, size)))
    jitted = partial(td.jit(lambda a, b, c: 2 * a + 3 * b - a * b * c), a, b, c)
    for _ in range(2):  # the traced runs
        jitted()
    return {"a + b": lambda: a + b, "exp": lambda: td.exp(a), "sum": a.sum, "jit": jitted}


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    command = [sys.executable, "-c", SPIN, str(os.getpid())]
    with ExitStack() as children:
        for _ in range(count):
            child = children.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            children.callback(child.kill)
            child.stdout.readline()
        yield


def turn(call: Call, before: Call, threads: int, seconds: float) -> list[float]:
    """The time of each call that fits in `seconds`. What `before` takes is left out."""
    td.set_num_threads(threads)
    call()  # which may start the workers
    times, end = [], time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < end:
        before()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def table(title: str, before: Call, sizes: list[int], seconds: float) -> Grid:
    rows = []
    for size in sizes:
        for name, call in calls_on(size).items():
            alone, together = [], []
            for _ in range(TURNS):
                alone += turn(call, before, 1, seconds / (2 * TURNS))
                together += turn(call, before, THREADS, seconds / (2 * TURNS))
            means = [duration(statistics.fmean(times)) for times in (alone, together)]
            ratios = [
                marked_ratio(average(together) / average(alone), BOUND)
                for average in (statistics.fmean, statistics.median)
            ]
            rows.append((name, f"{size:,}", *means, *ratios))
    header = ("call", "elements", "1 thread", f"{THREADS} threads", "by means", "by medians")
    return Grid(title, header, rows, right=range(1, len(header)))


def idle_cpu_time() -> float:
    """Over the second that follows a large call."""
    a = td.ones(10**6)
    time.sleep(0.5)  # the BLAS's workers spin for a while after they start, too
    td.exp(a)
    start = time.process_time()
    time.sleep(1)
    return time.process_time() - start


def cores_used_by(call: Call) -> float:
    start, cpu_start = time.perf_counter(), time.process_time()
    while (elapsed := time.perf_counter() - start) < 0.2:
        call()
    return (time.process_time() - cpu_start) / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description="Time large calls while other cores are taken.")
    parser.add_argument("--largest", type=float, default=SIZES[-1], help="elements (default: 1e7)")
    parser.add_argument("--seconds", type=float, default=0.8, help="for each row (default: 0.8)")
    options = parser.parse_args()
    sizes = [size for size in SIZES if size <= options.largest]
    if not sizes:
        parser.error(f"--largest must be at least {SIZES[0]}")
    if THREADS == 1:
        parser.error("tdispatch has one thread here, so there is nothing to compare")

    print(f"CPU time in the idle second after a large call: {duration(idle_cpu_time())}\n")
    with busy_cores(THREADS - 1):
        print(table("With every other core busy", lambda: None, sizes, options.seconds), flush=True)
    # This comes last, since the BLAS's workers would spin into whatever followed.
    product = partial(np.matmul, *np.ones((2, 300, 300)))
    title = f"Between matrix products that keep {cores_used_by(product):.1f} cores busy"
    print("", table(title, product, sizes, options.seconds), sep="\n")
    print(f"\nThe times are means. A * marks a ratio over {BOUND}.")


if __name__ == "__main__":
    main()

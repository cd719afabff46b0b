"""Timing one job on every library. Each has a process of its own, and they take turns.

So no library's threads or freed memory help or hinder another's, and first calls are truly first.
"""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks.jobs import JOBS
from benchmarks.jobs.libraries import WAYS, Run, Way

TURN = 0.3  # seconds, and at least two runs
REST = 0.15  # seconds before a turn, in which the last library's threads stop spinning
# Or glibc gives large blocks back to the system, and a peer spends most of a job on page faults.
MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_ARENA_MAX": "1"}
TOLERANCES = {"float64": 1e-7, "float32": 1e-3}  # of a result's largest element

_run: Run  # in a library's process


class Times(NamedTuple):
    """In seconds, by library."""

    best: dict[str, float]
    first_three: dict[str, float]


def _leaves(result: Any) -> list[np.ndarray[Any, Any]]:
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in _leaves(part)]
    return [np.asarray(result)]


def start_job(job: str, way: Way) -> tuple[float, list[np.ndarray[Any, Any]]]:
    """The time of the first three runs, and the result of a later one."""
    global _run
    lib = way.load()
    work = JOBS[job](lib)
    _run = lambda: lib.wait(work())  # noqa: E731
    began = time.perf_counter()
    for _ in range(3):
        _run()
    return time.perf_counter() - began, _leaves(_run())


def _take_turn() -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < TURN:
        began = time.perf_counter()
        _run()
        times.append(time.perf_counter() - began)
    return min(times)


def check_agreement(ours: list[np.ndarray[Any, Any]], theirs: list[np.ndarray[Any, Any]]) -> None:
    for mine, other in zip(ours, theirs, strict=True):
        tolerance = TOLERANCES[other.dtype.name] * np.abs(other).max()
        np.testing.assert_allclose(mine, other, 0, tolerance, equal_nan=False, strict=True)


def measure(job: str, rounds: int) -> Times:
    """Raises AssertionError if the libraries' results differ."""
    best: dict[str, float] = {}
    first_three: dict[str, float] = {}
    with ExitStack() as cleanup:
        spawn = multiprocessing.get_context("spawn")
        processes = [cleanup.enter_context(ProcessPoolExecutor(1, spawn)) for _ in WAYS]
        results = []
        for way, process in zip(WAYS, processes, strict=True):
            time.sleep(REST)
            with mock.patch.dict(os.environ, MALLOC if way.keeps_memory else {}):  # it starts here
                seconds, result = process.submit(start_job, job, way).result()
            first_three[way.name] = min(seconds, first_three.get(way.name, seconds))
            results.append(result)
            check_agreement(results[0], result)
        for _ in range(rounds):
            for way, process in zip(WAYS, processes, strict=True):
                time.sleep(REST)
                seconds = process.submit(_take_turn).result()
                best[way.name] = min(seconds, best.get(way.name, seconds))
    return Times(best, first_three)

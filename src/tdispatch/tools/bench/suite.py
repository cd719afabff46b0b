"""Running the cases. A report is plain data, which `--json` stores as it is."""

import gc
import platform
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

import tdispatch as td
from tdispatch.tools.bench.cases import Case
from tdispatch.tools.bench.layers import measure_layers
from tdispatch.tools.bench.libraries import OURS, Library
from tdispatch.tools.bench.timing import best_times, loop_of

FORMAT = 1
Report = dict[str, Any]


def run_suite(
    cases: list[Case], libraries: list[Library], rounds: int, progress: Callable[[int, str], None]
) -> Report:
    # A full collection takes as long as the peers have objects, whoever's turn it falls in.
    gc.collect()
    gc.freeze()
    try:
        return _run(cases, libraries, rounds, progress)
    finally:
        gc.unfreeze()


def _run(
    cases: list[Case], libraries: list[Library], rounds: int, progress: Callable[[int, str], None]
) -> Report:
    progress(0, "the layers of a + b")
    layers = measure_layers(td.add, (td.ones(8), td.ones(8)), {}, rounds)
    numpy = best_times({"a + b": loop_of("a + b", {"a": np.ones(8), "b": np.ones(8)})}, rounds)
    results = []
    for done, case in enumerate(cases, 1):
        progress(done, f"{case.group}: {case.name}")
        with ExitStack() as cleanup:
            seconds = best_times(case.loops(libraries, cleanup), rounds, case.warm_up)
        fields = {"group": case.group, "name": case.name, "peer": case.peer, "target": case.target}
        results.append(fields | {"ratio": case.ratio(seconds), "seconds": seconds})
        if case.peak_bytes is not None:
            results[-1]["peak_bytes"] = case.peak_bytes()
    versions = {library.name: library.version for library in libraries}
    return {
        "format": FORMAT,
        "machine": _processor(),
        "threads": OURS.xp.get_num_threads(),
        "versions": {"Python": platform.python_version(), **versions},
        "layers": layers.seconds | {"the same call in NumPy": numpy["a + b"]},
        "cases": results,
    }


def _processor() -> str:
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()

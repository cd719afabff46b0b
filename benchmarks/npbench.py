"""The NumPy kernels of spcl/npbench at size S, as they are and with only their import changed.

    git clone https://github.com/spcl/npbench somewhere
    python benchmarks/npbench.py somewhere [kernel ...]

Each kernel has a process of its own, as in npbench. There the two take turns on fresh copies of the
same inputs, and each one's best time counts. Every array that ours gets is a tensor.
"""

import argparse
import json
import multiprocessing
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import tdispatch as td


def function_in(path, name, module):
    source = path.read_text("utf-8").replace("import numpy as np", f"import {module} as np")
    names = {"__name__": path.stem}
    exec(compile(source, path, "exec"), names)
    return names[name]


def inputs_of(info, folder):
    values = dict(info["parameters"]["S"])
    if init := info.get("init"):
        make = function_in(folder / f"{info['module_name']}.py", init["func_name"], "numpy")
        made = make(*(values[name] for name in init["input_args"]))
        names = init["output_args"]
        values.update(zip(names, made if len(names) > 1 else [made], strict=True))
    return [values[name] for name in info["input_args"]]


def arrays_in(value):
    if isinstance(value, tuple | list):
        return [array for item in value for array in arrays_in(item)]
    return [] if value is None else [np.asarray(value)]


def measure(root, name, rounds):
    """NumPy's time, ours, and how the results and the written inputs agree."""
    warnings.simplefilter("ignore", DeprecationWarning)  # later NumPy's, of `x.shape = ...`
    info = json.loads((root / "bench_info" / f"{name}.json").read_text("utf-8"))["benchmark"]
    folder = root / "npbench" / "benchmarks" / info["relative_path"]
    inputs, path = inputs_of(info, folder), folder / f"{info['module_name']}_numpy.py"
    copiers = {"numpy": np.array, "tdispatch.numpy": td.array}
    kernels = {module: function_in(path, info["func_name"], module) for module in copiers}
    times, results = {module: [] for module in copiers}, {}
    for _ in range(rounds):
        for module, copy in copiers.items():
            args = [copy(x) if isinstance(x, np.ndarray) else x for x in inputs]
            start = time.perf_counter()
            returned = kernels[module](*args)
            times[module].append(time.perf_counter() - start)
            results[module] = arrays_in([returned, args])
    pairs = list(zip(*results.values(), strict=True))
    is_close = all(x.dtype == y.dtype and np.allclose(x, y, equal_nan=True) for x, y in pairs)
    is_same = is_close and all(np.array_equal(x, y, equal_nan=True) for x, y in pairs)
    return *map(min, times.values()), "same" if is_same else "close" if is_close else "WRONG"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", type=Path, help="a checkout of npbench")
    parser.add_argument("kernels", nargs="*", help="default: all")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    names = options.kernels or sorted(x.stem for x in options.root.glob("bench_info/*.json"))
    if not names:
        parser.error(f"{options.root} has no bench_info/*.json, so it is no checkout of npbench")
    ratios, verdicts = [], []
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in names:
            theirs, ours, verdict = pool.submit(
                measure, options.root, name, options.rounds
            ).result()
            ratios.append(ours / theirs)
            verdicts.append(verdict)
            print(f"{name:26}{theirs * 1e3:9.2f} ms {ratios[-1]:5.2f}  {verdict}", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"{len(ratios)} kernels: a geometric mean of {mean:.3f}, and at most {max(ratios):.2f}")
    raise SystemExit("WRONG" in verdicts)


if __name__ == "__main__":
    main()

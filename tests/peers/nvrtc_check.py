"""Compiles the CUDA backend's kernels with the real NVRTC, which needs no GPU and no driver.

    PYTHONPATH=tests python -m peers.nvrtc_check

The conformance suite, small and large, and the tests in tests/on_cuda run on the stand-in, which
keeps the source of each kernel that they launch. Those are compiled as CuPy would, for an H100.
"""

import json
import os
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from peers.processes import CUDA_TESTS, python

ARCHITECTURE = "90"
CORES = len(os.sched_getaffinity(0))


def compiled(source, options, names=(), assembly=False):
    """The kernel's machine code, or with `assembly` its PTX. Not beside the stand-in."""
    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda.compiler import _NVRTCProgram

    # CuPy adds these on its way from `compile_with_cache`, which can't be taken without a driver.
    added = ("-ftz=true", "--device-as-default-execution-space", f"-arch=sm_{ARCHITECTURE}")
    program = _NVRTCProgram(source, name_expressions=names, method="ptx" if assembly else "cubin")
    return program.compile((*assemble_cupy_compiler_options(tuple(options)), *added))[0]


def kept_in(folder):
    """The kernels that the stand-in has kept there: the arguments of `compiled`."""
    return [json.loads(path.read_text()) for path in sorted(Path(folder).iterdir())]


def name_of(kernel):
    return " ".join(re.findall(r"__global__\s+void\s+(\w+)", kernel["source"]))


def _refusal(kernel):
    from cupy.cuda.compiler import CompileException

    try:
        compiled(**kernel)
    except CompileException as error:
        return f"{name_of(kernel)}: {error}"
    return None


def refusals(kernels):
    """NVRTC's errors, for each kernel that has some."""
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        return list(filter(None, pool.map(_refusal, kernels)))


def main():
    suite = ["-m", "tdispatch.testing", "cuda", "--import", "gpu"]
    runs = [
        [*suite, *size, "--shard", f"{part}/{CORES}"]
        for size in ([], ["--large", "--seeds", "2"])
        for part in range(1, CORES + 1)
    ]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CORES) as pool:
        environment = {"HOSTCUDA_SOURCES": folder, "CUDA_VISIBLE_DEVICES": "", "EVERY_DTYPE": "1"}
        failed = 0
        for done in pool.map(lambda run: python(*run, **environment), [*runs, CUDA_TESTS]):
            failed += done.returncode != 0
            text = done.stdout + done.stderr if done.returncode else done.stdout.splitlines()[-1]
            print(re.sub(r"(?m)^(passed|refused) .*\n", "", text), flush=True)
        kernels = kept_in(folder)
    found = refusals(kernels)
    print(
        *found,
        f"NVRTC compiled {len(kernels) - len(found):,} of {len(kernels):,} kernels",
        sep="\n",
    )
    return int(bool(failed or found or not kernels))


if __name__ == "__main__":
    sys.exit(main())

"""Run the real CuPy on the host, with no GPU and no driver: a test double for CUDA.

It needs Linux and g++ 12 or later (tested on x86-64), but no CUDA toolkit and no NVIDIA library.

    import hostcuda
    machine = hostcuda.install(devices=2)  # before `import cupy`
    import cupy

Device memory is host memory, and g++ compiles the kernel source that CuPy generates, with shim.h
standing in for CUDA C++. A kernel is compiled once, and is then cached in
$HOSTCUDA_CACHE (default ~/.cache/hostcuda). The patch cannot be undone and relies on CuPy's
internals, so use a process of its own and pin CuPy. The process's exit status is left alone.

Each thread has a current device, each allocation and stream has an owner, and there is no peer
access. So a missing device guard raises: CuPy's own ValueError from its functions, and
WrongDeviceError from raw kernels. An array made on the wrong device shows in `Machine.owner`.

Runs: creation, transfers, elementwise functions (float16 and complex too), broadcasting, astype,
reductions, scans, indexing, ufunc.at, ElementwiseKernel, ReductionKernel, RawKernel and RawModule
(with shared memory, barriers, shuffles and atomics), DLPack, streams and events.

Raises, because it needs NVIDIA's compiled device code:
  - Thrust: sort, argsort, and what is built on them (unique, median, isin, partition)
  - cuBLAS, cuSOLVER: matmul (of integers too), tensordot, einsum, most of linalg
  - cuFFT, cuRAND: fft, random
Not modelled: graphs, textures, managed memory, and device intrinsics that shim.h lacks.

Cannot show: races or missing synchronisation (all work is serial and synchronous), speed, the
GPU's rounding, CuPy's CUB reductions (switched off), or whether NVRTC accepts a kernel. A kernel
that faults, for example by dividing an integer by zero, ends the process with a signal.
"""

import sys
from unittest import mock

from .api import Api, Machine, WrongDeviceError
from .compiling import SHIM, CompileError
from .patching import patch

__all__ = ["CompileError", "Machine", "WrongDeviceError", "install"]


def _no_generator(*args: object, **kwargs: object) -> None:
    raise NotImplementedError("hostcuda cannot run cupy.random's generators")


def install(devices: int = 2) -> Machine:
    """Make CuPy run on `devices` simulated GPUs, for the rest of this process."""
    if devices < 1:
        raise ValueError(f"devices must be at least 1, not {devices}")
    if "cupy" in sys.modules:
        raise RuntimeError("hostcuda.install() must be called once, before cupy is imported")
    from cupy_backends.cuda.api import driver, runtime
    from cupy_backends.cuda.libs import nvrtc

    machine = Machine(devices)
    api = Api(machine, runtime)
    patch([runtime, driver, nvrtc], api)

    import cupy

    cupy.cuda.compiler._compile_module_with_cache = api.compile_module
    # CuPy looks for the CUDA headers once. It must neither miss them nor find real ones.
    with mock.patch("cuda.pathfinder.find_nvidia_header_directory", return_value=str(SHIM.parent)):
        cupy._core.core.assemble_cupy_compiler_options(())
    # CUB is device code built into the wheel; without it CuPy generates its own reductions.
    cupy._core.set_routine_accelerators([])
    cupy._core.set_reduction_accelerators([])
    # So are these, and they ignore a failed launch: they would return unwritten memory.
    for name in ("default_rng", "Generator", "XORWOW", "MRG32k3a", "Philox4x3210"):
        setattr(cupy.random, name, _no_generator)
    return machine

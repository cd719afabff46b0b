"""Run the real CuPy on the host, with no GPU and no driver: a test double for CUDA.

It needs Linux and g++ 12 or later (tested on x86-64), but no CUDA toolkit and no NVIDIA library.

    import hostcuda
    machine = hostcuda.install(devices=2)  # before `import cupy`
    import cupy

Device memory is host memory, and g++ compiles the kernel source that CuPy generates, with shim.h
standing in for CUDA C++. A kernel is compiled once, and is then cached in
$HOSTCUDA_CACHE (default ~/.cache/hostcuda). The patch cannot be undone and relies on CuPy's
internals, so use a process of its own and pin CuPy. The process's exit status is left alone.

It refuses what CUDA forbids or leaves undefined, even where the host would give the right values:
  - memory or a stream of another device than the current one, which each thread has for itself.
    There is no peer access. CuPy raises its own ValueError, and a raw kernel WrongDeviceError.
  - a copy between overlapping areas: OverlapError.
  - a kernel, a copy or a library call whose stream is not ordered after another stream's use of
    the same bytes, if either writes: UnorderedError. So an event on the wrong stream shows at the
    read that relied on it. An array counts with all the bytes that it spans.
  - an event on a stream of another device, and more than 4 KiB of kernel parameters.
A kernel's threads run out of order, so that one which needs them in order gives wrong values.

cuBLAS, cuSOLVER, cuFFT and Thrust are NumPy behind those libraries' own interfaces, as far as
tdispatch needs them: see `libraries`. CuPy's code around them runs.

Not modelled: cuRAND, cuSPARSE, graphs, textures, and device intrinsics that shim.h lacks.

Cannot show: a race between a kernel's threads that needs two at once, speed on the device, the
GPU's rounding and its casts of floats that are out of range, CuPy's CUB reductions (switched off),
or whether NVRTC accepts a kernel (`nvrtc_check` does). A kernel that faults, for example by
dividing an integer by zero, ends the process with a signal.
"""

import sys
from unittest import mock

from . import libraries
from .api import Api, IdleApi, OverlapError
from .compiling import SHIM, CompileError
from .cublas import Cublas
from .cufft import Cufft
from .cusolver import Cusolver
from .machine import Machine, WrongDeviceError
from .ordering import UnorderedError
from .patching import patch
from .thrust import Thrust

__all__ = [
    "CompileError",
    "Machine",
    "OverlapError",
    "UnorderedError",
    "WrongDeviceError",
    "install",
]


def _no_generator(*args: object, **kwargs: object) -> None:
    raise NotImplementedError("hostcuda cannot run cupy.random's generators")


def install(devices: int = 2, *, idle: bool = False) -> Machine:
    """Make CuPy run on `devices` simulated GPUs, for the rest of this process.

    With `idle` there is one, whose kernels do nothing. That is for measuring the host's time.
    """
    if devices < 1:
        raise ValueError(f"devices must be at least 1, not {devices}")
    if "cupy" in sys.modules:
        raise RuntimeError("hostcuda.install() must be called once, before cupy is imported")
    from cupy_backends.cuda.api import driver, runtime
    from cupy_backends.cuda.libs import nvrtc

    machine = Machine(1 if idle else devices)
    api = (IdleApi if idle else Api)(machine, runtime)
    patch([runtime, driver, nvrtc], api)
    libraries.load(
        {"cublas": Cublas(machine), "cusolverDn": Cusolver(machine), "cufft": Cufft(machine)}
    )

    import cupy

    cupy.cuda.compiler._compile_module_with_cache = api.compile_module
    # CuPy looks for the CUDA headers once. It must neither miss them nor find real ones.
    with mock.patch("cuda.pathfinder.find_nvidia_header_directory", return_value=str(SHIM.parent)):
        cupy._core.core.assemble_cupy_compiler_options(())
    thrust = Thrust(machine)
    cupy.cuda.thrust.sort, cupy.cuda.thrust.argsort = thrust.sort, thrust.argsort
    # CUB is device code built into the wheel; without it CuPy generates its own reductions.
    cupy._core.set_routine_accelerators([])
    cupy._core.set_reduction_accelerators([])
    # So are these, and they ignore a failed launch: they would return unwritten memory.
    for name in ("default_rng", "Generator", "XORWOW", "MRG32k3a", "Philox4x3210"):
        setattr(cupy.random, name, _no_generator)
    return machine

"""Importing this makes `cuda` work: on the GPU if there is one, and else on `hostcuda`.

There, CuPy's functions that need NVIDIA's compiled libraries run only as far as that library,
which takes in their signatures and their checks. Then NumPy computes, and a line on stdout says so.
"""

import ctypes
from functools import wraps
from operator import attrgetter

import hostcuda
import numpy as np

_COMPILED = (
    *("sort", "argsort", "unique_all", "matmul", "tensordot"),
    *(f"linalg.{name}" for name in ("cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh")),
    *(f"linalg.{name}" for name in ("inv", "lstsq", "pinv", "qr", "slogdet", "solve", "svd")),
    *(f"fft.{kind}fft{axes}" for kind in ("", "i", "r", "ir") for axes in ("", "n")),
    *("fft.hfft", "fft.ihfft"),
)


def _has_gpu():
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return not driver.cuInit(0) and not driver.cuDeviceGetCount(ctypes.byref(count)) and count.value


def _stand_in(cupy, path):
    real, on_numpy = attrgetter(path)(cupy), attrgetter(path)(np)

    def to_host(value):
        assert not isinstance(value, np.ndarray), f"cupy.{path} was given an ndarray"
        if not isinstance(value, cupy.ndarray):
            return value
        assert value.device.id == machine.current_device, f"cupy.{path} ran without a guard"
        return value.get()

    @wraps(real)
    def stand_in(*args, **kwargs):
        try:
            return real(*args, **kwargs)
        except (NotImplementedError, hostcuda.CompileError, hostcuda.WrongDeviceError):
            raise
        except (ImportError, RuntimeError):
            pass  # it took the arguments, and has come to the library
        print(f"by NumPy: {path}")
        stable = {"stable": True} if path.endswith("sort") else {}  # as CuPy's always are
        waits = machine.waits
        result = on_numpy(*map(to_host, args), **kwargs, **stable)
        machine.waits = waits
        if not isinstance(result, tuple):
            return cupy.asarray(result)
        return tuple(map(cupy.asarray, result))  # CuPy's linalg does not name its results

    module, _, name = path.rpartition(".")
    setattr(getattr(cupy, module) if module else cupy, name, stand_in)


machine = None if _has_gpu() else hostcuda.install(devices=2)
if machine is not None:
    import cupy

    print("CuPy runs on hostcuda")

    for path in _COMPILED:
        _stand_in(cupy, path)

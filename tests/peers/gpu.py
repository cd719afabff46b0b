"""Importing this makes `cuda` work: on the GPU if there is one, and else on `hostcuda`.

With HOSTCUDA_IDLE=1 the stand-in's kernels do nothing, which leaves the host's time to measure.
"""

import ctypes
import os

import hostcuda


def _has_gpu():
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return not driver.cuInit(0) and not driver.cuDeviceGetCount(ctypes.byref(count)) and count.value


machine = None if _has_gpu() else hostcuda.install(idle=os.environ.get("HOSTCUDA_IDLE") == "1")

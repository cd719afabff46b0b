"""NVIDIA GPUs, through CuPy. Work goes to the caller's current stream, and nothing waits for it."""

from collections.abc import Callable
from typing import Any

import cupy

from tdispatch._core.protocols.slots import set_attribute
from tdispatch.backends.backend import Backend
from tdispatch.backends.cuda import (
    formulas,
    indexing,
    library,
    memory,
    reductions,
    sources,
    transfers,
)
from tdispatch.backends.generators import Generator
from tdispatch.backends.registration import add_backend
from tdispatch.errors import RegistrationError
from tdispatch.library.registry import Handle


def register() -> Handle:
    try:
        count, cause = cupy.cuda.runtime.getDeviceCount(), "it counts no device"
    except RuntimeError as error:
        count, cause = 0, str(error)
    if not count:
        raise RuntimeError(
            f"CuPy is installed, but finds no GPU ({cause}). "
            "It needs an NVIDIA GPU and a driver for its CUDA version: see what nvidia-smi says"
        )
    set_attribute("__cuda_array_interface__", property(transfers.array_interface))
    backend = Backend(
        "CUDA",
        cupy.ndarray,
        xp=cupy,
        overrides=library.OVERRIDES,
        from_host=transfers.from_host,
        to_host=cupy.ndarray.get,
        transfers_copy=True,
        move=transfers.move,
        set_at=memory.set_at,
        aliases=True,
        shares_memory=lambda first, second: first.data.mem is second.data.mem,
        can_peek=lambda _array: False,  # it would wait for the stream
        synchronize=lambda _array: cupy.cuda.get_current_stream().synchronize(),
        device_count=lambda: count,
        current_device=cupy.cuda.runtime.getDevice,
        device_index=lambda array: array.data.device_id,
        guard=cupy.cuda.Device,
    )
    backend.generator = Generator(
        for_ufunc=formulas.for_ufunc,
        formulas=formulas.BY_OPERATOR,
        kernel=sources.kernel_of,
        make=memory.make,
        launch=memory.launch,
        write=memory.write,
        overlaps=memory.overlaps,
        empty=memory.empty,
        laid_out=memory.laid_out,
        functions={
            **reductions.FUNCTIONS,
            "core::gather": indexing.gather,
            "core::scatter_": indexing.scatter,
            "core::scatter_add_": indexing.scatter_add,
        },
    )
    return add_backend(backend)


def as_kernel(kernel: Any) -> Callable[..., Any]:
    """One of CuPy's kernel objects as a function of arrays."""
    if isinstance(kernel, cupy.RawKernel):
        raise RegistrationError(
            f"the RawKernel {kernel.name} needs a grid and a block. Register a function of "
            "cupy.ndarray that launches it: kernel(grid, block, (x, out, x.size))"
        )

    def launch(*args: cupy.ndarray, **kwargs: Any) -> Any:
        if isinstance(kernel, cupy.ElementwiseKernel):  # which takes its outputs by position
            return kernel(*args, *kwargs.values())
        return kernel(*args, **kwargs)

    launch.__name__ = getattr(kernel, "name", type(kernel).__name__)
    return launch

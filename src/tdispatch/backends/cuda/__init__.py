"""NVIDIA GPUs, through CuPy. Work goes to the caller's current stream, and nothing waits for it."""

from collections.abc import Callable
from typing import Any

import cupy

from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.replayed_views import layout_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.backends.backend import Backend
from tdispatch.backends.cuda import formulas, indexing, library, memory, reductions, sources
from tdispatch.backends.generators import Generator
from tdispatch.backends.registration import add_backend
from tdispatch.errors import RegistrationError
from tdispatch.library.registry import Handle

Array = Any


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
    set_attribute("__cuda_array_interface__", property(_array_interface))
    backend = Backend(
        "CUDA",
        cupy.ndarray,
        xp=cupy,
        overrides=library.OVERRIDES | {"add_rows": _add_rows, "put_rows": _put_rows},
        from_host=library.from_host,
        to_host=cupy.ndarray.get,
        transfers_copy=True,
        move=_move,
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


def _add_rows(x: Array, rows: Array, values: Array) -> Array:
    return indexing.scatter_add(x, [rows], values)


def _put_rows(x: Array, rows: Array, values: Array) -> Array:
    return indexing.scatter(x, [rows], values)


def _array_interface(x: Tensor) -> dict[str, Any]:
    if x.device.backend.array_type is not cupy.ndarray:
        raise AttributeError(f"a tensor on {x.device} has no __cuda_array_interface__")
    with x.array.device:  # it names the current stream, which must be that device's
        interface: dict[str, Any] = x.array.__cuda_array_interface__
    return interface | {"data": (interface["data"][0], layout_of(x)[1])}


def _move(array: Array) -> Array:
    """Each device's current stream waits for the other's, and the host for neither."""
    moved = cupy.empty(array.shape, array.dtype)
    with array.device:
        source, stream = cupy.ascontiguousarray(array), cupy.cuda.get_current_stream()
        ready = stream.record()
    target_stream = cupy.cuda.get_current_stream()
    target_stream.wait_event(ready)
    moved.data.copy_from_device_async(source.data, source.nbytes, target_stream)
    copied = target_stream.record()
    with array.device:
        stream.wait_event(copied)  # before the source is written, or its memory reused
    return moved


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

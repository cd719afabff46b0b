"""NVIDIA GPUs, through CuPy. Work goes to the caller's current stream, and nothing waits for it."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.replayed_views import layout_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.backends.registration import register_backend
from tdispatch.backends.scipy_ufuncs import name_in_scipy, real_only, takes_complex
from tdispatch.errors import MissingFunctionError, RegistrationError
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
    return register_backend(
        "CUDA",
        array_type=cupy.ndarray,
        xp=cupy,
        overrides=_OVERRIDES,
        to_host=cupy.ndarray.get,
        transfers_copy=True,
        move=_move,
        set_at=_set_at,
        aliases=True,
        shares_memory=lambda first, second: first.data.mem is second.data.mem,
        can_peek=lambda _array: False,  # it would wait for the stream
        synchronize=lambda _array: cupy.cuda.get_current_stream().synchronize(),
        device_count=lambda: count,
        current_device=cupy.cuda.runtime.getDevice,
        device_index=lambda array: array.data.device_id,
        guard=cupy.cuda.Device,
    )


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


# Writing


def _set_at(array: Array, index: Any, value: Array) -> Array:
    target = array[index]
    is_there = isinstance(value, cupy.ndarray) and _layout(value) == _layout(target)
    if not is_there:  # as it is after `x[i] += y`, or after a scatter into a reshaped x
        target[...] = value
    return array


def _layout(array: Array) -> tuple[Any, ...]:
    return array.data.ptr, array.dtype, array.shape, array.flags.c_contiguous or array.strides


def _add_rows(x: Array, rows: Array, values: Array) -> Array:
    """CuPy's atomic additions are for real dtypes of 32 bits or more, and float16."""
    if x.data.mem is values.data.mem:
        values = values.copy()
    if x.dtype.kind == "c":
        cupy.add.at(x.real, rows, values.real)
        cupy.add.at(x.imag, rows, values.imag)
    elif x.dtype.kind != "f" and x.itemsize < 4:
        return _add_rows(x.astype(np.int32), rows, values.astype(np.int32)).astype(x.dtype)
    else:
        cupy.add.at(x, rows, values)
    return x


def _last_positions(rows: Array, count: int) -> Array:
    last = cupy.full(count, -1, np.int64)
    cupy.maximum.at(last, rows, cupy.arange(len(rows)))
    return last


def _put_rows(x: Array, rows: Array, values: Array) -> Array:
    """Threads race for a repeated row, so each is given the value that is to win."""
    x[rows] = values[_last_positions(rows, len(x))[rows]]
    return x


# Where CuPy is not the standard


def _from_ufunc(ufunc: np.ufunc) -> Any:
    """CuPy has most of SciPy's special functions, under the same names."""
    if name := name_in_scipy(ufunc):
        from cupyx.scipy import special

        found: Any = getattr(special, name, None)
        if getattr(found, "nin", None) == ufunc.nin:
            has_complex = takes_complex(found) or not takes_complex(ufunc)
            return found if has_complex else real_only(found, "CuPy", name)
    raise MissingFunctionError(f"CuPy has no function for the ufunc {ufunc.__name__}")


def _asarray(obj: Any, dtype: Any = None, copy: bool | None = None) -> Array:
    """A copy is in C order, as the shape rules take it to be."""
    return cupy.asarray(obj, dtype, "C" if copy else None, copy=copy)


def _solve(a: Array, b: Array) -> Array:
    """CuPy does not broadcast the stacks of matrices."""
    if b.ndim > 1:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (cupy.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    return cupy.linalg.solve(a, b)


_OVERRIDES: dict[str, Any] = {
    "add_rows": _add_rows,
    "put_rows": _put_rows,
    "last_positions": _last_positions,
    "from_ufunc": _from_ufunc,
    "round": cupy.rint,
    "asarray": _asarray,
    "sort": lambda x, axis, stable: cupy.sort(x, axis),  # it always is
    "argsort": lambda x, axis, stable: cupy.argsort(x, axis),
    "linalg.diagonal": lambda x, offset=0: cupy.diagonal(x, offset, -2, -1),
    "linalg.solve": _solve,
    "linalg.svdvals": lambda x: cupy.linalg.svd(x, compute_uv=False),
    "count_nonzero": lambda x, **options: cupy.sum(x != 0, **options),
    "vecdot": lambda x1, x2, axis=-1: cupy.sum(x1.conj() * x2, axis, x1.dtype),
}

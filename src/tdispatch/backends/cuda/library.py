"""Where CuPy's functions are not the standard's, or do not give NumPy's values."""

from typing import Any

import cupy
import numpy as np

from tdispatch.backends.cuda.formulas import function_for
from tdispatch.backends.cuda.memory import set_at

Array = Any


def from_host(values: np.ndarray[Any, Any]) -> Array:
    """CuPy would read pinned memory after it has returned, and fill a 0-d array, losing a -0."""
    if cupy.cuda.runtime.pointerGetMemoryType(values.ctypes.data):
        values = values.copy()
    return cupy.asarray(values) if values.ndim else cupy.asarray(values[None])[0]


def _asarray(obj: Any, dtype: Any = None, copy: bool | None = None) -> Array:
    """A copy is in C order. Another library's array stays on its device."""
    order = "C" if copy else None
    if isinstance(obj, cupy.ndarray) or not hasattr(obj, "__cuda_array_interface__"):
        return cupy.asarray(obj, dtype, order, copy=copy)
    runtime, pointer = cupy.cuda.runtime, obj.__cuda_array_interface__["data"][0]
    index = runtime.pointerGetAttributes(pointer).device if pointer else runtime.getDevice()
    if index < 0:
        raise ValueError(
            f"the __cuda_array_interface__ of {type(obj).__name__} names no GPU's memory"
        )
    with cupy.cuda.Device(index):  # and a default stream that the interface names is that device's
        return cupy.asarray(obj, dtype, order, copy=copy)


def _full(shape: Any, fill_value: Any, dtype: Any) -> Array:
    return set_at(cupy.empty(shape, dtype), ..., fill_value)


def _solve(a: Array, b: Array) -> Array:
    """CuPy does not broadcast the stacks of matrices."""
    if b.ndim > 1:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (cupy.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    return cupy.linalg.solve(a, b)


OVERRIDES: dict[str, Any] = {
    "asarray": _asarray,
    "full": _full,
    "from_ufunc": function_for,
    "round": cupy.rint,
    "sort": lambda x, axis, stable: cupy.sort(x, axis),  # it always is
    "argsort": lambda x, axis, stable: cupy.argsort(x, axis),
    "linalg.diagonal": lambda x, offset=0: cupy.diagonal(x, offset, -2, -1),
    "linalg.solve": _solve,
    "linalg.svdvals": lambda x: cupy.linalg.svd(x, compute_uv=False),
    "count_nonzero": lambda x, **options: cupy.sum(x != 0, **options),
    "vecdot": lambda x1, x2, axis=-1: cupy.sum(x1.conj() * x2, axis, x1.dtype),
}

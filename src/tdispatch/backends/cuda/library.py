"""Where CuPy's functions are not the standard's, or do not give NumPy's values."""

from typing import Any

import cupy
import numpy as np

from tdispatch.backends.cuda.formulas import function_for
from tdispatch.backends.cuda.indexing import scatter, scatter_add
from tdispatch.backends.cuda.memory import set_at
from tdispatch.backends.cuda.transfers import asarray

Array = Any


def _full(shape: Any, fill_value: Any, dtype: Any) -> Array:
    return set_at(cupy.empty(shape, dtype), ..., fill_value)


def _solve(a: Array, b: Array) -> Array:
    """CuPy does not broadcast the stacks of matrices."""
    if b.ndim > 1:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (cupy.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    return cupy.linalg.solve(a, b)


OVERRIDES: dict[str, Any] = {
    "asarray": asarray,
    "full": _full,
    "from_ufunc": function_for,
    "add_rows": lambda x, rows, values: scatter_add(x, [rows], values),
    "put_rows": lambda x, rows, values: scatter(x, [rows], values),
    "round": cupy.rint,
    "sort": lambda x, axis, stable: cupy.sort(x, axis),  # it always is
    "argsort": lambda x, axis, stable: cupy.argsort(x, axis),
    "linalg.diagonal": lambda x, offset=0: cupy.diagonal(x, offset, -2, -1),
    "linalg.solve": _solve,
    "linalg.svdvals": lambda x: cupy.linalg.svd(x, compute_uv=False),
    "count_nonzero": lambda x, **options: cupy.sum(x != 0, **options),
    "vecdot": lambda x1, x2, axis=-1: cupy.sum(x1.conj() * x2, axis, x1.dtype),
}

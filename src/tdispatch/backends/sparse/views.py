"""The views of a sparse tensor. Each shares its values, so a write to either reaches both."""

from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.backends.sparse.arrays import joined, parts, transposed
from tdispatch.backends.sparse.primitives import own, refusal, values_of
from tdispatch.library import Library


def permute_dims(x: Any, axes: tuple[int, ...] | None) -> Any:
    (pattern, data), ndim = parts(x), x.ndim
    np.empty((0,) * ndim).transpose(axes)  # for its errors
    *leading, rows, columns = range(ndim)[::-1] if axes is None else [one % ndim for one in axes]
    if min(rows, columns) < ndim - 2:
        raise refusal("permute_dims", "keeps the axes of sparse matrices last")
    pattern = pattern if rows < columns else transposed(pattern)
    return joined(pattern, data.transpose(*leading, -1), shares=True)


def matrix_transpose(x: Any) -> Any:
    pattern, data = parts(x)
    return joined(transposed(pattern), data, shares=True)


def real(x: Any) -> Any:
    pattern, data = parts(x)
    return joined(pattern, data.real, shares=True)


def imag(x: Any) -> Any:
    pattern, data = parts(x)
    return joined(pattern, data.imag, shares=True)


def broadcast_to(x: Any, shape: tuple[int, ...]) -> Any:
    pattern, data = parts(x)
    if shape[-2:] != pattern.shape:
        raise refusal("broadcast_to", f"can't broadcast a sparse {x.shape} to {shape}")
    return joined(pattern, np.broadcast_to(data, (*shape[:-2], pattern.nnz)), shares=True)


def _among_matrices(index: Any, ndim: int) -> tuple[Any, ...]:
    """The same index for the values, if it takes whole matrices."""
    items = index if isinstance(index, tuple) else (index,)
    items = items[:-1] if items and items[-1] is ... else items
    if ... in items or len(items) - items.count(None) > ndim - 2:
        raise refusal("getitem", "can't index the rows or columns of a sparse tensor")
    return (*items, ...)


def getitem(x: Any, index: Any) -> Any:
    pattern, data = parts(x)
    return joined(pattern, data[_among_matrices(index, x.ndim)], shares=True)


def recorded_getitem(x: Tensor, index: Any) -> Any:
    """The built-in's derivative would write into a sum that has no entries yet."""
    return own.with_values(x, values_of(x)[_among_matrices(index, x.ndim)])


def register(lib: Library) -> None:
    for fn in (permute_dims, matrix_transpose, real, imag, broadcast_to, getitem):
        lib.impl(f"core::{fn.__name__}", fn, "SparseCPU", arrays=True)
    lib.impl("core::getitem", recorded_getitem, "AutogradSparseCPU")

"""What a sparse tensor holds: a pattern, and a value for each of its entries.

The pattern is part of what the tensor is, since a gradient has a value for each entry and no more.
So nothing here drops an entry for being 0, as many of SciPy's operations do.
"""

from abc import ABC
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from tdispatch.errors import MissingDtypeError

Array = np.ndarray[Any, Any]
Matrix = Any  # a CSR or CSC array, with sorted indices and no entry twice
_COMPRESSED = (scipy.sparse.csr_array, scipy.sparse.csc_array)


class Sparse(ABC):  # noqa: B024
    """All that can become a sparse tensor."""


Sparse.register(scipy.sparse.sparray)
Sparse.register(scipy.sparse.spmatrix)


class Stack(Sparse):
    """Matrices of one pattern, as `vmap` makes them. `data` has the entries on its last axis."""

    def __init__(self, pattern: Matrix, data: Array) -> None:
        self.pattern, self.data = pattern, data

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.data.shape[:-1], *self.pattern.shape)

    @property
    def ndim(self) -> int:
        return self.data.ndim + 1

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    def copy(self) -> "Stack":
        return Stack(self.pattern, self.data.copy())


class Layout(NamedTuple):
    """A sparse tensor's `metadata`. `nnz` counts the stored entries of one matrix."""

    format: str
    nnz: int


def normalized(array: Any) -> Any:
    """On the same memory if it is in order already, and else a copy in CSR format."""
    if type(array) is Stack or (type(array) in _COMPRESSED and array.has_canonical_format):
        return array
    if array.ndim != 2:
        raise TypeError(f"a sparse tensor is a matrix, and this array has shape {array.shape}")
    if array.format in ("csr", "csc") and array.has_canonical_format:
        return _compressed(array.format, array.data, array.indices, array.indptr, array.shape)
    matrix = scipy.sparse.csr_array(array.tocsr(copy=True))
    matrix.sum_duplicates()
    return matrix


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype == np.float16:
        raise MissingDtypeError("a sparse tensor can't be float16, as SciPy has none. Use float32")


def from_dense(values: Array) -> Matrix:
    if values.ndim == 2:
        return scipy.sparse.csr_array(values)
    if values.ndim > 2:
        stored, leading = values != 0, tuple(range(values.ndim - 2))
        if (stored == (anywhere := stored.any(leading))).all():
            return joined(scipy.sparse.csr_array(anywhere), values[..., anywhere])
    raise TypeError(
        "a sparse tensor is a matrix, or a stack of them with one pattern, and this tensor of "
        f"shape {values.shape} is neither"
    )


def to_dense(array: Matrix | Stack) -> Array:
    pattern, data = parts(array)
    dense = np.zeros(array.shape, array.dtype)
    dense[..., *coordinates(pattern)] = data
    return dense


def layout_of(array: Matrix | Stack) -> Layout:
    pattern, _ = parts(array)
    return Layout(pattern.format, pattern.nnz)


def share_values(first: Any, second: Any) -> bool:
    data: list[Any] = [getattr(array, "data", None) for array in (first, second)]
    return first is second or (
        all(type(x) is np.ndarray for x in data) and np.may_share_memory(*data)
    )


def parts(array: Matrix | Stack) -> tuple[Matrix, Array]:
    """A matrix with its pattern, and its values. Its owner may have put it out of order."""
    array = normalized(array)
    return (array.pattern, array.data) if isinstance(array, Stack) else (array, array.data)


def joined(pattern: Matrix, data: Array, *, shares: bool = False) -> Any:
    """On the memory of `data`. The indices are copied, as SciPy's methods change them in place."""
    check_dtype(data.dtype)
    indices, starts = pattern.indices, pattern.indptr
    if not shares:
        indices, starts = indices.copy(), starts.copy()
    if data.ndim == 1:
        return _compressed(pattern.format, data, indices, starts, pattern.shape)
    marks = np.ones(len(indices), bool)
    return Stack(_compressed(pattern.format, marks, indices, starts, pattern.shape), data)


def _compressed(format: str, data: Array, indices: Array, starts: Array, shape: Any) -> Matrix:
    matrix = _COMPRESSED[format == "csc"]((data, indices, starts), shape=shape)
    matrix.data, matrix.has_canonical_format = data, True  # SciPy may have copied a view
    return matrix


def transposed(pattern: Matrix) -> Matrix:
    """The same entries in the same order, on the same memory."""
    other = "csc" if pattern.format == "csr" else "csr"
    return _compressed(other, pattern.data, pattern.indices, pattern.indptr, pattern.shape[::-1])


def marked(array: Matrix | Stack) -> Matrix:
    """True at each entry. Sums and products of such keep all of theirs."""
    pattern, _ = parts(array)
    return joined(pattern, np.ones(pattern.nnz, bool), shares=True)


def coordinates(pattern: Matrix) -> tuple[Array, Array]:
    """The row and the column of each entry."""
    lines = np.repeat(np.arange(len(pattern.indptr) - 1), np.diff(pattern.indptr))
    within = pattern.indices.astype(np.int64)
    return (lines, within) if pattern.format == "csr" else (within, lines)


def values_at(array: Matrix | Stack, wanted: Matrix) -> Array:
    """A new array of its values at the entries of another pattern."""
    pattern, data = parts(array)
    if _are_alike(pattern, wanted):
        return data.copy()
    found = np.zeros((*data.shape[:-1], wanted.nnz), data.dtype)
    if pattern.nnz and wanted.nnz:
        numbers = joined(pattern, np.arange(1, pattern.nnz + 1), shares=True)
        places = numbers[coordinates(wanted)]
        found[..., places > 0] = data[..., places[places > 0] - 1]
    return found


def _are_alike(first: Matrix, second: Matrix) -> bool:
    return first is second or (
        first.format == second.format
        and np.array_equal(first.indptr, second.indptr)
        and np.array_equal(first.indices, second.indices)
    )


def for_each(
    fn: Callable[[Any, Any], Array], first: Any, second: Any, shape: tuple[int, ...], dtype: Any
) -> Array:
    """`fn` of each pair of matrices, sparse or dense, in two stacks that broadcast.

    Each of its results has this shape and dtype.
    """
    leading = np.broadcast_shapes(first.shape[:-2], second.shape[:-2])
    results = np.empty((*leading, *shape), dtype)
    for index in np.ndindex(leading):
        results[index] = fn(_matrix_at(first, leading, index), _matrix_at(second, leading, index))
    return results


def _matrix_at(array: Any, leading: tuple[int, ...], index: tuple[int, ...]) -> Any:
    if type(array) is np.ndarray:
        return np.broadcast_to(array, leading + array.shape[-2:])[index]
    pattern, data = parts(array)
    if data.ndim == 1:
        return pattern
    return joined(pattern, np.broadcast_to(data, (*leading, pattern.nnz))[index], shares=True)

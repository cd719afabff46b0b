"""What Dask lacks or does differently, as NumPy's functions applied to its blocks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.tokenize import tokenize

Array = Any
Function = Callable[..., Any]


def _meta(ndim: int, dtype: Any) -> Array:
    return np.empty((0,) * ndim, dtype)


def _chunks(shape: Any) -> Any:
    return -1 if 0 in shape else "auto"  # which would divide by that 0


def from_host(values: Array) -> Array:
    """Named by a hash of the values, so that Dask knows equal data for the same."""
    name = f"array-{tokenize(np.ravel(values), values.shape)}"  # its own goes by a 0-d one's text
    return da.from_array(np.asarray(values), _chunks(values.shape), name)


def _create(fn: Function, shape: Any, *fill_value: Any, dtype: Any) -> Array:
    return fn(shape, *fill_value, dtype=dtype, chunks=_chunks(np.atleast_1d(shape)))


def _from_ufunc(ufunc: np.ufunc) -> Function:
    def by_blocks(*operands: Array) -> Any:
        dtypes = [getattr(x, "dtype", type(x)) for x in operands]
        dtypes = [np.dtype(bool) if dtype is bool else dtype for dtype in dtypes]
        results = ufunc.resolve_dtypes((*dtypes, *[None] * ufunc.nout))[ufunc.nin :]
        if ufunc.nout == 1:
            return da.core.elemwise(ufunc, *operands, dtype=results[0])
        return [
            da.core.elemwise(partial(_one_result, ufunc, index), *operands, dtype=dtype)
            for index, dtype in enumerate(results)
        ]

    return by_blocks


def _one_result(fn: Function, index: int, *blocks: Array) -> Array:
    return fn(*blocks)[index]


def _broadcast_to(x: Array, shape: tuple[int, ...]) -> Array:
    """Dask would make each stretched axis one block, however large."""
    if x.shape == shape:
        return x
    extra = len(shape) - x.ndim
    kept = [None] * extra + [
        chunks if size == wanted else None
        for chunks, size, wanted in zip(x.chunks, x.shape, shape[extra:], strict=True)
    ]
    if 0 in shape:
        return da.empty(shape, dtype=x.dtype, chunks=-1)
    chunks = normalize_chunks(tuple(c or "auto" for c in kept), shape, dtype=x.dtype)
    return da.broadcast_to(x, shape, chunks)


def _reshape(x: Array, shape: tuple[int, ...]) -> Array:
    """Dask can merge axes or split them, but not both in one step."""
    if x.size == 0:
        return da.empty(np.empty(x.shape).reshape(shape).shape, dtype=x.dtype, chunks=-1)
    try:
        return x.reshape(shape)
    except NotImplementedError:
        return x.reshape(-1).reshape(shape)


# Indexing


def set_at(array: Array, index: Any, value: Array) -> Array:
    """Dask's own assignment changes the Array object, which others may hold.

    It gets ascending slices only: after an int, it reverses the wrong axis for a negative step.
    """
    items = da.slicing.replace_ellipsis(array.ndim, index if isinstance(index, tuple) else (index,))
    picked = [range(size)[item] for item, size in zip(items, array.shape, strict=True)]
    runs = [run if isinstance(run, range) else range(run, run + 1) for run in picked]
    shape = tuple(map(len, runs))
    if 0 in shape:
        return array
    if isinstance(value, da.Array):
        value = _broadcast_to(value, tuple(len(run) for run in picked if isinstance(run, range)))
        order = [
            slice(None, None, -1 if r.step < 0 else 1) if isinstance(r, range) else None
            for r in picked
        ]
        value = value[tuple(order)]
    if shape == array.shape:  # the old values are not needed
        if isinstance(value, da.Array):
            return value.copy()
        return da.full(shape, value, dtype=array.dtype, chunks=array.chunks)
    changed = array.copy()
    changed[tuple(slice(min(r[0], r[-1]), max(r[0], r[-1]) + 1, abs(r.step)) for r in runs)] = value
    return changed


def _check_bounds(index: Array, axis: int, size: int) -> Array:
    outside = index[(index < -size) | (index >= size)]
    if outside.size:
        raise IndexError(f"index {outside[0]} is out of bounds for axis {axis} with size {size}")
    return index


def _bounded(index: Array, axis: int, size: int) -> Array:
    return index.map_blocks(partial(_check_bounds, axis=axis, size=size), meta=index._meta)


def _starts(x: Array) -> Array:
    """The first row of each block, as an array with one element in each block."""
    return da.from_array(np.cumsum((0, *x.chunks[0][:-1])), chunks=1)


def _in_block(rows: Array, start: Array, count: int) -> tuple[Array, Array]:
    """The positions in `rows` that name a row of one block, and those rows within it."""
    (positions,) = np.nonzero((rows >= start[0]) & (rows < start[0] + count))
    return positions, rows[positions] - start[0]


def _added(block: Array, start: Array, rows: Array, values: Array) -> Array:
    positions, local = _in_block(rows, start, len(block))
    part = np.zeros_like(block)
    np.add.at(part, local, values[positions])
    return part[None]


def _latest(block: Array, start: Array, rows: Array, order: Array) -> Array:
    positions, local = _in_block(rows, start, len(block))
    part = np.full(len(block), -1)
    np.maximum.at(part, local, order[positions])
    return part[None]


def _scattered(fn: Function, x: Array, rows: Array, values: Array) -> Array:
    """For each block of `rows`, along a new first axis, what it does to all of x."""
    rest = tuple(range(2, x.ndim + 1))
    values = values.rechunk((rows.chunks[0], *x.chunks[1:]))
    shaped = da.empty(x.shape, dtype=x.dtype, chunks=x.chunks)
    return da.blockwise(
        fn, (1, 0, *rest), shaped, (0, *rest), _starts(x), (0,), rows, (1,), values, (1, *rest),
        adjust_chunks={1: 1}, align_arrays=False, meta=_meta(x.ndim + 1, x.dtype),
    )  # fmt: skip


def _add_rows(x: Array, rows: Array, values: Array) -> Array:
    return x + _scattered(_added, x, rows, values).sum(axis=0, dtype=x.dtype)


def _last_positions(rows: Array, count: int) -> Array:
    order = da.arange(len(rows), dtype=np.int64, chunks=rows.chunks)
    return _scattered(_latest, da.empty(count, dtype=np.int64), rows, order).max(axis=0)


# What needs whole matrices or whole lines, which are gathered into one block each


def _on_matrices(fn: Function, signature: str, *arrays: Array, **sizes: int) -> Any:
    if any(x.size == 0 for x in arrays):  # then the shapes alone decide
        found = fn(*(np.zeros(x.shape, x.dtype) for x in arrays))
        return tuple(map(from_host, found)) if isinstance(found, tuple) else from_host(found)
    sample = fn(*(np.ones((1,) * min(x.ndim, 2), x.dtype) for x in arrays))
    dtypes = [x.dtype for x in sample] if isinstance(sample, tuple) else sample.dtype
    # Left to itself, Dask fails on a square matrix whose two axes are cut differently.
    whole = [x.rechunk({-2: -1, -1: -1}) for x in arrays]
    return da.apply_gufunc(
        fn, signature, *whole, output_dtypes=dtypes, output_sizes=sizes, allow_rechunk=True
    )


def _qr(x: Array, mode: str = "reduced") -> Any:
    inner = x.shape[-2] if mode == "complete" else min(x.shape[-2:])
    return _on_matrices(partial(np.linalg.qr, mode=mode), "(m,n)->(m,k),(k,n)", x, k=inner)


def _svd(x: Array, full_matrices: bool = True) -> Any:
    count = min(x.shape[-2:])
    left, right = x.shape[-2:] if full_matrices else (count, count)
    fn = partial(np.linalg.svd, full_matrices=full_matrices)
    return _on_matrices(fn, "(m,n)->(m,l),(k),(r,n)", x, k=count, l=left, r=right)


def _solve(a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    return _on_matrices(np.linalg.solve, "(m,m),(m,n)->(m,n)", a, b)


def _complex(fn: Function, x: Array) -> Any:
    """NumPy's eigenvalues are real if they happen to be, and blocks must agree."""
    found, dtype = fn(x), np.result_type(x, 1j)
    return (
        tuple(part.astype(dtype) for part in found) if fn is np.linalg.eig else found.astype(dtype)
    )


def _transform(name: str, x: Array, n: int | None, axis: int, norm: str) -> Array:
    return getattr(da.fft, name)(x.rechunk({axis: -1}), n=n, axis=axis, norm=norm)


def _position(fn: Function, x: Array, axis: int | None, keepdims: bool) -> Array:
    """Over several axes, Dask gives a tie to the first block, which may not hold the first."""
    if axis is not None:
        return fn(x, axis=axis, keepdims=keepdims)
    return fn(x.ravel(), axis=0).reshape((1,) * x.ndim * keepdims)


def _searchsorted(x1: Array, x2: Array, side: str = "left") -> Array:
    return da.searchsorted(x1, x2.ravel(), side=side).reshape(x2.shape)


_OF_SQUARE_MATRICES: dict[str, tuple[Function, str]] = {
    "cholesky": (np.linalg.cholesky, "(m,m)"),
    "det": (np.linalg.det, "()"),
    "eig": (partial(_complex, np.linalg.eig), "(m),(m,m)"),
    "eigh": (np.linalg.eigh, "(m),(m,m)"),
    "eigvals": (partial(_complex, np.linalg.eigvals), "(m)"),
    "eigvalsh": (np.linalg.eigvalsh, "(m)"),
    "inv": (np.linalg.inv, "(m,m)"),
    "slogdet": (np.linalg.slogdet, "(),()"),
}
OVERRIDES: dict[str, Any] = {
    "float16": np.float16,
    **{name: partial(_create, getattr(da, name)) for name in ("empty", "zeros", "ones", "full")},
    "from_ufunc": _from_ufunc,
    "broadcast_to": _broadcast_to,
    "reshape": _reshape,
    "bounded": _bounded,
    "add_rows": _add_rows,
    "last_positions": _last_positions,
    "argmax": partial(_position, da.argmax),
    "argmin": partial(_position, da.argmin),
    "searchsorted": _searchsorted,
    **{f"fft.{name}": partial(_transform, name) for name in ("fft", "ifft", "rfft", "irfft")},
    **{
        f"linalg.{name}": partial(_on_matrices, fn, f"(m,m)->{results}")
        for name, (fn, results) in _OF_SQUARE_MATRICES.items()
    },
    "linalg.qr": _qr,
    "linalg.solve": _solve,
    "linalg.svd": _svd,
    "linalg.svdvals": lambda x: _on_matrices(
        np.linalg.svdvals, "(m,n)->(k)", x, k=min(x.shape[-2:])
    ),
}

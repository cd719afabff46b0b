"""`x[*indices]`, and the writes there, on an array of any strides.

The indices are for x's leading axes, and a row is what its other axes span. Each kernel has a
thread for each element that is selected. It is given x's first row, from which CuPy works out the
thread's element of that row, and moves on from there by the indices.
"""

import math
from functools import cache
from typing import Any

import cupy
import numpy as np

from tdispatch.backends.cuda.formulas import DType
from tdispatch.backends.cuda.memory import apart
from tdispatch.backends.cuda.sources import cast, header, new_kernel
from tdispatch.backends.cuda.transfers import from_host

Array = Any
DTypes = tuple[DType, ...]

_TABLE = "(td::Claim*)&table[ptrdiff_t(0)]"


def _kernel(name: str, inputs: list[str], outputs: list[str], body: str) -> Any:
    return new_kernel(name, inputs, outputs, body, header("indexing.cuh"))


def _indices(dtypes: DTypes) -> tuple[list[str], str]:
    """Their parameters, and the distance to the row that they name."""
    names = [f"index{axis}" for axis in range(len(dtypes))]
    parameters = [f"{dtype} {name}" for dtype, name in zip(dtypes, names, strict=True)]
    return parameters, f"td::distance(x, {', '.join(names)})"


def _first(dtype: DType, has_rows: bool) -> tuple[list[str], str]:
    """Its parameter if there is one, and the thread's element in the first row."""
    return ([f"{dtype} first"], "first") if has_rows else ([], "x[ptrdiff_t(0)]")


@cache
def _reading(dtype: DType, has_rows: bool, *indices: DType) -> Any:
    (parameters, distance), (row, first) = _indices(indices), _first(dtype, has_rows)
    body = f"out = td::moved({first}, {distance})"
    return _kernel("gather", [f"raw {dtype} x", *parameters, *row], [f"{dtype} out"], body)


@cache
def _writing(adds: bool, dtype: DType, source: DType, has_rows: bool, *indices: DType) -> Any:
    (parameters, distance), (row, first) = _indices(indices), _first(dtype, has_rows)
    place, value = f"td::moved({first}, {distance})", cast("value", source, dtype)
    body = f"td::add_to({place}, {value})" if adds else f"{place} = {value}"
    name, inputs = "scatter_add" if adds else "scatter", [f"{source} value", *parameters, *row]
    return _kernel(name, inputs, [f"raw {dtype} x"], body)


@cache
def _claiming(dtype: DType, *indices: DType) -> Any:
    parameters, distance = _indices(indices)
    inputs, outputs = [f"raw {dtype} x", "int32 bits"], ["int64 place", "raw uint64 table"]
    body = f"place = td::claim({_TABLE}, bits, {distance}, i)"
    return _kernel("scatter_claim", [*inputs, *parameters], outputs, body)


@cache
def _writing_last(dtype: DType, source: DType, has_rows: bool) -> Any:
    row, first = _first(dtype, has_rows)
    inputs = [f"{source} value", "raw uint64 table", "int64 row_size", "int64 place", *row]
    body = f"""
        const td::Claim claim = ({_TABLE})[place];
        if (claim.last == td::Word(i / row_size))
          td::moved({first}, td::distance_in(claim)) = {cast("value", source, dtype)}"""
    return _kernel("scatter_last", inputs, [f"raw {dtype} x"], body)


def _on_device(indices: list[Array]) -> list[Array]:
    return [from_host(index) if type(index) is np.ndarray else index for index in indices]


def _beside_a_row(x: Array, count: int, arrays: list[Array]) -> list[Array]:
    """Arrays of the indices' shape so that they broadcast with a row, and then the first row."""
    if x.ndim == count:
        return arrays
    room = (..., *[None] * (x.ndim - count))
    return [*(array[room] for array in arrays), x[(0,) * count]]


def gather(x: Array, indices: list[Array]) -> Array:
    indices = _on_device(indices)
    kernel = _reading(x.dtype, x.ndim > len(indices), *[index.dtype for index in indices])
    return kernel(x, *_beside_a_row(x, len(indices), indices))


def _scatter(x: Array, indices: list[Array], value: Any, adds: bool) -> Array:
    if not x.size or not all(index.size for index in indices):
        return x
    indices, count = _on_device(indices), len(indices)
    shape = indices[0].shape if count == 1 else np.broadcast_shapes(*(i.shape for i in indices))
    if not isinstance(value, cupy.ndarray):
        value = x.dtype.type(value)
    elif (spare := value.ndim - len(shape) - x.ndim + count) > 0:
        value = value[(0,) * spare]
    value, dtypes = apart(value, x), [index.dtype for index in indices]
    # Threads race for a row that is named twice, which is no matter if they bring the same values.
    if adds or math.prod(value.shape[: max(value.ndim - x.ndim + count, 0)]) == 1:
        operands = _beside_a_row(x, count, [apart(index, x) for index in indices])
        _writing(adds, x.dtype, value.dtype, x.ndim > count, *dtypes)(value, *operands, x)
        return x
    bits = (2 * min(math.prod(shape), math.prod(x.shape[:count])) - 1).bit_length()
    table, places = cupy.zeros(2 << bits, np.uint64), cupy.empty(shape, np.int64)
    _claiming(x.dtype, *dtypes)(x, bits, *indices, places, table)
    operands, row_size = _beside_a_row(x, count, [places]), math.prod(x.shape[count:])
    _writing_last(x.dtype, value.dtype, x.ndim > count)(value, table, row_size, *operands, x)
    return x


def scatter(x: Array, indices: list[Array], value: Any) -> Array:
    """Of the values for one row the last wins: one kernel finds that, and a second writes it."""
    return _scatter(x, indices, value, adds=False)


def scatter_add(x: Array, indices: list[Array], value: Any) -> Array:
    return _scatter(x, indices, value, adds=True)

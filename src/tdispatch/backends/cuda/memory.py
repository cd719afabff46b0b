"""Where CuPy's arrays lie, and writing to them whatever else lies there.

CuPy's own assignment may be a `cudaMemcpy`, for which overlap is undefined, or for -0.0 a `memset`.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import cupy
import numpy as np

from tdispatch.backends.cuda.formulas import COPY, DType
from tdispatch.backends.cuda.sources import kernel_of

Array = Any
Shape = tuple[int, ...]

_Array, _Pooled = cupy.ndarray, cupy.cuda.memory.PooledMemory


def _span(x: Array) -> tuple[int, int]:
    reaches = [(size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True)]
    low = x.data.ptr + sum(reach for reach in reaches if reach < 0)
    return low, low + sum(map(abs, reaches)) + x.itemsize


def overlaps(first: Array, second: Array) -> bool:
    """Whether they may. By addresses, since memory that was imported twice has two owners."""
    one, other = first.data.mem, second.data.mem
    if one is not other and type(one) is _Pooled is type(other):
        return False
    (low, high), (start, end) = _span(first), _span(second)
    return bool(low < end and start < high and first.size and second.size)


def _has_strides(x: Array, strides: Shape) -> bool:
    axes = zip(x.shape, x.strides, strides, strict=True)
    return all(size == 1 or own == wanted for size, own, wanted in axes)


def is_same(x: Any, target: Array) -> bool:
    """Whether this is an array of the same elements in the same places."""
    if not isinstance(x, _Array) or x.data.ptr != target.data.ptr or x.shape != target.shape:
        return False
    return x.dtype == target.dtype and _has_strides(x, target.strides)


def _order(strides: Shape) -> list[int]:
    """The axes, from the outermost in memory."""
    return sorted(range(len(strides)), key=strides.__getitem__, reverse=True)


def _inverse(order: list[int]) -> list[int]:
    return sorted(order, key=order.__getitem__)


def _turned(operands: Sequence[Any], order: list[int]) -> list[Any]:
    ndim = len(order)
    return [
        (x if x.ndim == ndim else x[(None,) * (ndim - x.ndim)]).transpose(order)
        if isinstance(x, _Array) else x
        for x in operands
    ]  # fmt: skip


def empty(shape: Shape, dtype: DType, strides: Shape) -> Array:
    """The strides are those of C order, with the axes permuted."""
    order = _order(strides)
    return _Array([shape[axis] for axis in order], dtype).transpose(_inverse(order))


def make(kernel: Any, inputs: Sequence[Any], strides: Shape) -> Array:
    """The kernel's one result, with such strides. Neighbouring threads get neighbours in it."""
    order = _order(strides)
    return kernel(*_turned(inputs, order)).transpose(_inverse(order))


def launch(kernel: Any, inputs: Sequence[Any], outputs: Sequence[Array]) -> None:
    """The same into arrays that there are already, of which the first decides."""
    operands, first = (*inputs, *outputs), outputs[0]
    is_in_order = first.ndim < 2 or first.flags.c_contiguous
    kernel(
        *(operands if is_in_order else _turned(operands, _order(tuple(map(abs, first.strides)))))
    )


def write(kernel: Any, inputs: list[Any], target: Array) -> None:
    """A thread may write where it has just read, but nowhere that another reads."""
    for x in inputs:
        if x is not target and isinstance(x, _Array) and overlaps(x, target):
            inputs = [x if is_same(x, target) else apart(x, target) for x in inputs]
            break
    if target.ndim < 2:
        kernel(*inputs, target)
    else:
        launch(kernel, inputs, (target,))


def apart(x: Any, target: Array) -> Any:
    """A number or an array, or its copy where a write to the target might change it."""
    return x.copy() if isinstance(x, _Array) and overlaps(x, target) else x


@cache
def _copying(source: DType, target: DType) -> Any:
    return kernel_of([(source, False)], [(COPY, (0,), (source,), (target,))], [(1, target)])


def set_at(array: Array, index: Any, value: Any) -> Array:
    target = array[index]
    if not isinstance(value, _Array):
        value = np.asarray(value, target.dtype)[()]
    elif is_same(value, target):  # as it is after `x[i] += y`
        return array
    write(_copying(value.dtype, target.dtype), [value], target)
    return array


def laid_out(x: Array, strides: Shape) -> Array:
    """`x` or a copy with these strides."""
    if not x.size or _has_strides(x, strides):
        return x
    return set_at(empty(x.shape, x.dtype, strides), ..., x)

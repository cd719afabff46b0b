"""Where CuPy's arrays lie, and writing to them whatever else lies there.

CuPy's own assignment may be a `cudaMemcpy`, for which overlap is undefined, or for -0.0 a `memset`.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import cupy
import numpy as np

from tdispatch.backends.cuda.formulas import COPY, DType
from tdispatch.backends.cuda.sources import kernel_of

Array = Any
Shape = tuple[int, ...]

_Pooled = cupy.cuda.memory.PooledMemory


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


def is_same(first: Array, second: Array) -> bool:
    """Whether they are the same elements in the same places."""
    alike = (first.data.ptr, first.shape, first.dtype) == (second.data.ptr, second.shape, second.dtype)
    return alike and _has_strides(first, second.strides)


def empty(shape: Shape, dtype: DType, strides: Shape) -> Array:
    """The strides are those of C order, with the axes permuted."""
    if 0 in shape:
        return cupy.ndarray(shape, dtype)
    return cupy.ndarray(shape, dtype, cupy.cuda.alloc(math.prod(shape) * dtype.itemsize), strides)


def launch(kernel: Any, inputs: Sequence[Any], outputs: Sequence[Array]) -> None:
    """Neighbouring threads get neighbouring elements of the first output, however that lies."""
    first = outputs[0]
    if first.ndim < 2 or first.flags.c_contiguous:
        kernel(*inputs, *outputs)
        return
    order = sorted(range(first.ndim), key=lambda axis: -abs(first.strides[axis]))
    kernel(
        *(
            x[(None,) * (first.ndim - x.ndim)].transpose(order) if isinstance(x, cupy.ndarray) else x
            for x in (*inputs, *outputs)
        )
    )


def write(kernel: Any, inputs: list[Any], target: Array) -> None:
    """A thread may write where it has just read, but nowhere that another reads."""
    for position, x in enumerate(inputs):
        is_array = x is not target and isinstance(x, cupy.ndarray)
        if is_array and overlaps(x, target) and not is_same(x, target):
            inputs[position] = x.copy()
    launch(kernel, inputs, (target,))


@cache
def _copying(source: DType, target: DType) -> Any:
    return kernel_of([(source, False)], [(COPY, (0,), (source,), (target,))], [(1, target)])


def set_at(array: Array, index: Any, value: Any) -> Array:
    target = array[index]
    if not isinstance(value, cupy.ndarray):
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

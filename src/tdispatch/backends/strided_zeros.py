"""A host array that lies in memory as some tensor does, so that the same calls give views."""

from typing import Any

import numpy as np


def zeros_with_strides(
    shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...]
) -> np.ndarray[Any, Any]:
    if 0 in shape:
        return np.zeros(shape, dtype)
    reaches = [(size - 1) * step for size, step in zip(shape, strides, strict=True)]
    memory = np.zeros(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
    return np.ndarray(shape, dtype, memory, -sum(r for r in reaches if r < 0), strides)

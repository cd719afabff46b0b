"""New tensors."""

from typing import Any

import numpy as np

from tdispatch._core import services
from tdispatch._core.cpu import creation as compiled
from tdispatch._core.keys import Device
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import composite, primitive

__all__ = ["empty", "empty_like", "ones", "ones_like", "zeros", "zeros_like"]

_OPTIONS = "*, ScalarType? dtype=None, Device? device=None"


def _or_float64(xp: Any, dtype: Any) -> Any:
    return xp.own_dtype(np.dtype("float64")) if dtype is None else dtype


empty = primitive(
    f"empty(int[1] shape, {_OPTIONS}) -> Tensor",
    "A tensor whose elements are not set. The default dtype is float64.",
    compiled=compiled.empty,
    kernel=lambda xp, shape, dtype: xp.empty(shape, dtype=_or_float64(xp, dtype)),
    derivative=None,
)
zeros = primitive(
    f"zeros(int[1] shape, {_OPTIONS}) -> Tensor",
    "A tensor of zeros. The default dtype is float64.",
    compiled=compiled.zeros,
    kernel=lambda xp, shape, dtype: xp.zeros(shape, dtype=_or_float64(xp, dtype)),
    derivative=None,
)
ones = primitive(
    f"ones(int[1] shape, {_OPTIONS}) -> Tensor",
    "A tensor of ones. The default dtype is float64.",
    compiled=compiled.ones,
    kernel=lambda xp, shape, dtype: xp.ones(shape, dtype=_or_float64(xp, dtype)),
    derivative=None,
)


@composite(f"empty_like(Tensor x, {_OPTIONS}) -> Tensor")
def empty_like(x: Tensor, *, dtype: Any, device: Device | None) -> Any:
    """`empty` with the shape of x, and by default its dtype and device."""
    return empty(x.shape, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


@composite(f"zeros_like(Tensor x, {_OPTIONS}) -> Tensor")
def zeros_like(x: Tensor, *, dtype: Any, device: Device | None) -> Any:
    """`zeros` with the shape of x, and by default its dtype and device."""
    return zeros(x.shape, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


@composite(f"ones_like(Tensor x, {_OPTIONS}) -> Tensor")
def ones_like(x: Tensor, *, dtype: Any, device: Device | None) -> Any:
    """`ones` with the shape of x, and by default its dtype and device."""
    return ones(x.shape, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


services.empty, services.zeros = empty, zeros

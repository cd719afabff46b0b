"""An ndarray that is kept for backward.

A loop may keep one large array in each of its calls. Those calls share a copy, which no `backward`
may be given, since a write to an ndarray can't be seen coming. Each borrows its own instead.
"""

from typing import Any

import numpy as np

from tdispatch._core.autograd import python_nodes
from tdispatch._core.autograd.graph import Node
from tdispatch._core.autograd.saved import Saved
from tdispatch._core.tensors.wrapping import unwrap, wrap_borrowed

Array = np.ndarray[Any, Any]
_SMALL = 1024  # bytes; such a copy weighs no more than the rest of its node


class KeptArray:
    __slots__ = ("_dtype", "_own", "_shared")

    def __init__(self, shared: Saved, dtype: np.dtype[Any]) -> None:
        self._shared, self._dtype = shared, dtype
        self._own: Array | None = None

    def borrow(self, owner: Node) -> Array:
        """The same array each time until `settle`, so that backward sees its own writes."""
        own = self._own
        if own is None:
            own = self._own = self._values(owner).astype(self._dtype, order="C")
        return own

    def settle(self, owner: Node) -> None:
        """After a backward, drop the borrowed copy, unless it has writes for the next to see."""
        own = self._own
        if own is not None and _same_bits(own, self._values(owner).astype(self._dtype, copy=False)):
            self._own = None

    def _values(self, owner: Node) -> Array:
        values: Array = unwrap(python_nodes.restore(self._shared, owner, False))
        return values


def keep_array(array: Array | np.generic) -> KeptArray | Array | np.generic:
    """A subclass, a small array or one of a dtype that no tensor holds gets a plain copy."""
    if type(array) is not np.ndarray or array.nbytes <= _SMALL:
        return array.copy()
    try:
        tensor = wrap_borrowed(array)
    except TypeError:
        return array.copy()
    assert tensor is not None
    return KeptArray(python_nodes.save_input(tensor, None), array.dtype)


def _same_bits(one: Array, other: Array) -> bool:
    """By bits, since NaN differs from itself and -0.0 equals 0.0."""
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    bits = f"u{min(one.itemsize, 8)}"
    return np.array_equal(one.ravel().view(bits), other.ravel().view(bits))

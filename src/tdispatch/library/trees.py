"""The values within nested lists, tuples and dicts."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

_NUMBERS = (int, float, complex, np.number, np.bool)


def map_leaves(fn: Callable[[Any], Any], value: Any) -> Any:
    """Apply `fn` through lists, dicts, and plain and named tuples."""
    if type(value) in (tuple, list):
        return type(value)(map_leaves(fn, item) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_leaves(fn, item) for item in value)
    if isinstance(value, dict):
        mapped = value.copy()  # an ordered or a default dict stays one
        for key, item in value.items():
            mapped[key] = map_leaves(fn, item)
        return mapped
    return fn(value)


def sequence_like(sequence: Any, items: Iterable[Any]) -> Any:
    """A list, a tuple or a named tuple, as `sequence` is, with other items."""
    return getattr(sequence, "_make", list if isinstance(sequence, list) else tuple)(items)


def leaves_of(value: Any) -> list[Any]:
    """All that `map_leaves` would reach, in its order."""
    found: list[Any] = []
    map_leaves(found.append, value)
    return found


def is_array(value: Any) -> bool:
    """Whether this is a Tensor, or an array or a scalar of any library."""
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, type)


def is_vector(items: Any) -> bool:
    """A plain list or tuple of numbers is one vector, as it is to SciPy."""
    is_plain = isinstance(items, list | tuple) and bool(items) and not hasattr(items, "_make")
    return is_plain and all(isinstance(item, _NUMBERS) for item in items)


def is_value(leaf: Any) -> bool:
    """Whether this is an array or a number."""
    return isinstance(leaf, int | float | complex) or is_array(leaf)

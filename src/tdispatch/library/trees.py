"""The values within nested lists, tuples and dicts."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tdispatch._core.base.trees import is_array as is_array
from tdispatch._core.base.trees import leaves_of as leaves_of
from tdispatch._core.base.trees import map_leaves as map_leaves

_NUMBERS = (int, float, complex, np.number, np.bool)


def sequence_like(sequence: Any, items: Iterable[Any]) -> Any:
    """A list, a tuple or a named tuple, as `sequence` is, with other items."""
    return getattr(sequence, "_make", list if isinstance(sequence, list) else tuple)(items)


def is_vector(items: Any) -> bool:
    """A plain list or tuple of numbers is one vector, as it is to SciPy."""
    is_plain = isinstance(items, list | tuple) and bool(items) and not hasattr(items, "_make")
    return is_plain and all(isinstance(item, _NUMBERS) for item in items)


def is_value(leaf: Any) -> bool:
    """Whether this is an array or a number."""
    return isinstance(leaf, int | float | complex) or is_array(leaf)

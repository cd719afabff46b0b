"""What a list, a number or a ufunc in a call of NumPy's stands for here.

Both ways to answer such a call need this: one operator in `tensor`, several in `numpy_functions`.
"""

from typing import Any

import numpy as np

from tdispatch._core.base.keys import device_for_data
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core


def operand(value: Any, like: Tensor | None, mark: str = "") -> Any:
    """NumPy makes arrays of lists and numbers. Anything else is for the operator to judge.

    They go to the device of `like`. `mark` is that of a route: "*" for a list of operands, and "~"
    where a Python number stays one.
    """
    if mark == "*":
        return [operand(item, like) for item in value] if type(value) in (list, tuple) else value
    is_number = isinstance(value, int | float | complex)
    if isinstance(value, list | tuple | range) or (is_number and not mark):
        made = core.asarray(value)
        device = None if like is None else device_for_data(like.device)
        if device is None or made.device is device:
            return made
        return made.to_device(device) if made.device == "cpu" and _is_data(value) else made
    return value


def _is_data(value: Any) -> bool:
    """Whether this holds only numbers, which have no device of their own."""
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    return not isinstance(value, Tensor | np.ndarray)


def built_in_for(ufunc: np.ufunc) -> Any:
    """The built-in that has a name of this ufunc of NumPy's, and so has its meaning, or None."""
    return next((op for name, op in list(vars(core).items()) if vars(np).get(name) is ufunc), None)

"""Under `jit`, a transform gets tensors for its caller's ndarrays. Its results are still ndarrays.

But an ndarray's values would have to be guarded. So such a result stays a tensor, with a mark, and
becomes an ndarray as it leaves the jitted function.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from tdispatch._core.tensors.batched import level_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.trees import is_array, leaves_of, map_leaves

KINDS = (np.ndarray, np.generic, int, float, complex, list, tuple)


class HostValues:
    """Those of one call of a jitted function."""

    def __init__(self) -> None:
        self.arrays: dict[int, Any] = {}  # each, by the id of the tensor that was made of it
        self.results: dict[int, Any] = {}  # the marked tensors, by id

    def stands_for_ndarray(self, value: Any) -> bool:
        return type(self.arrays.get(id(value))) is np.ndarray or id(value) in self.results

    def during(self, function: Callable[[], Any]) -> Any:
        token = current.set(self)
        try:
            return function()
        finally:
            current.reset(token)


current: ContextVar[HostValues | None] = ContextVar("tdispatch.host_values", default=None)


def has_tensors(arguments: Any) -> bool:
    """Or arrays of another library than NumPy."""
    hosts = current.get()
    return any(
        is_array(x) and not isinstance(x, KINDS) and not (hosts and hosts.stands_for_ndarray(x))
        for x in leaves_of(arguments)
    )


def as_arrays(result: Any) -> Any:
    """With an ndarray for each tensor that loses nothing by that."""
    hosts = current.get()

    def exported(x: Any) -> Any:
        if type(x) is not Tensor or x.requires_grad or level_of(x) or x.device != "cpu":
            return x
        if hosts is not None:
            return hosts.results.setdefault(id(x), x)
        return x.numpy() if x.ndim else x.numpy()[()]

    return map_leaves(exported, result)

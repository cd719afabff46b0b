"""Under `jit`, a transform gets tensors for its caller's ndarrays. Its results are still ndarrays.

But an ndarray's values would have to be guarded. So such a result stays a tensor, with a mark, and
becomes an ndarray as it leaves the jitted function.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any


class HostValues:
    """Those of one call of a jitted function."""

    def __init__(self) -> None:
        self.arrays: dict[int, Any] = {}  # each, by the id of the tensor that was made of it
        self.results: dict[int, Any] = {}  # the marked tensors, by id

    def during(self, function: Callable[[], Any]) -> Any:
        token = current.set(self)
        try:
            return function()
        finally:
            current.reset(token)


current: ContextVar[HostValues | None] = ContextVar("tdispatch.host_values", default=None)

from collections.abc import Callable
from typing import Any

from tdispatch._core.tensors.tensor import Tensor

class Subscripts:
    def __init__(
        self, core: Any, get_any: Callable[..., Any], set_any: Callable[..., Any]
    ) -> None: ...
    def get(self, x: Tensor, index: Any, /) -> Tensor: ...
    def set(self, x: Tensor, index: Any, value: Any, /) -> None: ...

from collections.abc import Callable
from typing import Any

import numpy as np

_Function = Callable[..., Any]

class Forwarder:
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class ArrayMethod(Forwarder):
    def __init__(self, general: _Function, target: object, positional: int) -> None: ...

class ArrayUfunc(Forwarder):
    def __init__(self, general: _Function, packets: dict[np.ufunc, Any]) -> None: ...

class PlainCall:
    def __init__(
        self,
        target: _Function,
        names: tuple[str, ...],
        marks: tuple[str, ...],
        options: dict[str, str],
        positional: int = 0,
    ) -> None: ...
    def attempt(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

class NumPyFunction:
    def __init__(self, general: _Function, plain: PlainCall | None) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

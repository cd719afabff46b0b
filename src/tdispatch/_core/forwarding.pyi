from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core.dispatch import Packet

_Function = Callable[..., Any]

def is_refusal(error: Exception) -> bool: ...

class Forwarder:
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class ArrayMethod(Forwarder):
    def __init__(self, general: _Function, target: object, positional: int) -> None: ...

class ArrayUfunc(Forwarder):
    def __init__(self, general: _Function, packets: dict[np.ufunc, Any]) -> None: ...

class Subscript(Forwarder):
    def __init__(self, general: _Function, target: Packet, nonzero: Packet) -> None: ...

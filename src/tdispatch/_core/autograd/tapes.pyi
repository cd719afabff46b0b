from collections.abc import Callable
from typing import Any

from tdispatch._core.calls.dispatch import Kernel

class Tape:
    def during(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any: ...

class Taping(Kernel):
    def __init__(self, repeats: bool) -> None: ...

from collections.abc import Callable
from typing import Any

from tdispatch._core.calls.dispatch import Kernel

class FastPath(Kernel):
    def or_else(self, function: Callable[..., Any] | Kernel) -> Kernel: ...

class Explained(Kernel):
    def __init__(self, kernel: Kernel, rule: Kernel) -> None: ...

from typing import Any

from tdispatch._core.calls.dispatch import Kernel, Operator

class ViaFunctional(Kernel):
    def __init__(self, functional: Operator, kernel: Kernel, casts: bool) -> None: ...

class OrElse(Kernel):
    def __init__(self, kernel: Kernel, fallback: Kernel | None) -> None: ...

class Guarded(Kernel):
    def __init__(self, inner: Kernel, guard: Any, index: int, current_device: Any) -> None: ...

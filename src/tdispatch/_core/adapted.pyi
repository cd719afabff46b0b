from typing import Any

from tdispatch._core.cpu.elementwise import Elementwise
from tdispatch._core.dispatch import Kernel, Operator

class AdaptedElementwise(Kernel):
    def __init__(
        self, backend: Any, fn: Any, rule: Elementwise, stand_ins: dict[Any, Any]
    ) -> None: ...

class Adapted(Kernel):
    def __init__(
        self, backend: Any, fn: Any, op: Operator, rule: Kernel | None, promoted: int, inverse: Any
    ) -> None: ...

class ViaFunctional(Kernel):
    def __init__(self, functional: Operator, kernel: Kernel, casts: bool) -> None: ...

class Guarded(Kernel):
    def __init__(self, inner: Kernel, guard: Any) -> None: ...

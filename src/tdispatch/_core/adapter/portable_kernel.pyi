from typing import Any

from tdispatch._core.calls.dispatch import Kernel, Operator

class Adapted(Kernel):
    def __init__(
        self,
        backend: Any,
        fn: Any,
        op: Operator,
        rule: Kernel | None,
        promoted: int,
        inverse: Any,
        indexes: bool,
        casts: bool,
    ) -> None: ...

class ViaFunctional(Kernel):
    def __init__(self, functional: Operator, kernel: Kernel, casts: bool) -> None: ...

class OrElse(Kernel):
    def __init__(self, kernel: Kernel, fallback: Kernel | None) -> None: ...

class Guarded(Kernel):
    def __init__(self, inner: Kernel, guard: Any, index: int, current_device: Any) -> None: ...

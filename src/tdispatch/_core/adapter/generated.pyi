from typing import Any

from tdispatch._core.calls.dispatch import Kernel, Operator

class Generated(Kernel):
    def __init__(
        self, backend: Any, fn: Any, op: Operator, rule: Kernel, promoted: int
    ) -> None: ...

class GeneratedInto(Kernel):
    def __init__(self, direct: Generated, general: Kernel, casts: bool) -> None: ...

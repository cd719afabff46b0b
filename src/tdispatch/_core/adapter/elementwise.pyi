from typing import Any

from tdispatch._core.calls.dispatch import Kernel
from tdispatch._core.cpu.elementwise import Elementwise

class AdaptedElementwise(Kernel):
    def __init__(
        self, backend: Any, fn: Any, rule: Elementwise, stand_ins: dict[Any, Any]
    ) -> None: ...

class IntoTarget(Kernel):
    def __init__(self, direct: AdaptedElementwise, general: Kernel) -> None: ...

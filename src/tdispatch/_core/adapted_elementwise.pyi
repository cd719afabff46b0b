from typing import Any

from tdispatch._core.cpu.elementwise import Elementwise
from tdispatch._core.dispatch import Kernel

class AdaptedElementwise(Kernel):
    def __init__(
        self, backend: Any, fn: Any, rule: Elementwise, stand_ins: dict[Any, Any]
    ) -> None: ...

class IntoTarget(Kernel):
    def __init__(self, direct: AdaptedElementwise, general: Kernel) -> None: ...

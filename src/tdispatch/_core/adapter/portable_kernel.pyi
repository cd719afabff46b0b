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

from collections.abc import Callable
from typing import Any

from tdispatch._core.calls.dispatch import Kernel, Operator

class StructuredKernel(Kernel):
    def __init__(
        self, rule: Callable[..., Any], fill: Kernel | None, out_op: Operator, casts: bool
    ) -> None: ...

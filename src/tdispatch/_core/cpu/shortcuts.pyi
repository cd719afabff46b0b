from collections.abc import Callable
from typing import Any

from tdispatch._core.dispatch import Kernel

class Shortcut:
    def before(self, *, rule: Callable[..., Any], cpu: Callable[..., Any]) -> Kernel: ...

from collections.abc import Callable
from typing import Any

from tdispatch._core.calls.dispatch import Kernel

class Batching(Kernel):
    def __init__(self, rule: Callable[..., Any] | None, checks: bool) -> None: ...

class Unbatched(tuple[Any]): ...
class Viewing(tuple[Any, ...]): ...

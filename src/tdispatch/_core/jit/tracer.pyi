from collections.abc import Callable
from typing import Any

from tdispatch._core.base.observers import Observer, StandIn
from tdispatch._core.jit.steps import Trace
from tdispatch._core.tensors.tensor import Tensor

class Tracer(Observer):
    trace: Trace
    memory: Any
    stopped: bool
    def __init__(
        self,
        guide: Any,
        inputs: list[Tensor],
        numbers: Tensor,
        outcomes: list[Any],
        most_steps: int,
    ) -> None: ...
    def observe(self, function: Callable[[], Any]) -> Any: ...
    def stop(self, *reason: object) -> None: ...
    def add_stand_in(self, stand_in: StandIn) -> None: ...
    def expose(self, tensor: Tensor) -> None: ...
    def guard(self, cell: Tensor) -> None: ...
    def check(self, cell: Tensor) -> None: ...
    def finish(
        self,
        result: Any,
        gives_arrays: bool,
        exported: dict[int, Any],
        given: list[Any],
        lasting: dict[int, Any],
    ) -> None: ...
    def close(self) -> list[Any]: ...

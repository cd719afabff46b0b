from typing import Any, TypeVar

from tdispatch._core.jit.guards import Guard
from tdispatch._core.jit.programs import Program
from tdispatch._core.tensors.tensor import Tensor

_Class = TypeVar("_Class", bound=type)

class Signature:
    programs: tuple[Program, ...]
    def has_key(self, key: object) -> bool: ...

class Replayer:
    replays: int
    _signatures: tuple[Any, ...]
    _changes: int
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

def gather_inputs(
    tensors: list[Tensor], guards: tuple[Guard, ...]
) -> tuple[list[Tensor], bytes] | None: ...
def make_callable(cls: _Class) -> _Class: ...

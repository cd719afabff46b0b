from collections.abc import Sequence
from typing import Any

from tdispatch._core.autograd.python_nodes import CallbackNode
from tdispatch._core.tensors.tensor import Tensor

class Keeper(CallbackNode):
    needs_input_grad: tuple[Any, ...]
    _saved: tuple[Any, ...] | None
    _kept: dict[str, Any] | None
    _lent: set[Any] | None
    _dirty: tuple[Tensor, ...]
    _constants: tuple[Tensor, ...]
    _outlines: list[Any]
    _opaque: bool
    _lends_arrays: bool
    def save_for_backward(self, *tensors: Any) -> None: ...
    def _seal_inputs(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> tuple[int, ...]: ...
    def _seal_outputs(self, outputs: Sequence[Any], constants: tuple[int, ...]) -> None: ...

def outline(value: Any) -> Any: ...

from tdispatch._core.calls.dispatch import Kernel
from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.tensors.tensor import Tensor

_Shape = tuple[int, ...]

nearest: Kernel
nearest_backward: Kernel

def check_input(name: str, rank: int, argument: str, shape: _Shape) -> None: ...
def upsampled(name: str, rank: int, argument: str, shape: _Shape, size: _Shape) -> _Shape: ...
def forward_rule(name: str, x: Tensor, size: _Shape, *scales: float | None) -> TensorSpec: ...
def backward_rule(
    name: str, grad: Tensor, size: _Shape, input_size: _Shape, *scales: float | None
) -> TensorSpec: ...

from tdispatch._core.autograd.graph import Addend
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.tensors.tensor import Tensor

getitem: Kernel
setitem: Kernel

def selected(op: Operator, x: Tensor, index: object, value: object, /) -> list[Tensor]: ...
def getitem_derivative(grad: Tensor, index: object) -> Addend | Tensor: ...

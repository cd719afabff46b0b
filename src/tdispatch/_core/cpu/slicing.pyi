from tdispatch._core.dispatch import Kernel
from tdispatch._core.graph import Addend
from tdispatch._core.tensor import Tensor

getitem: Kernel
setitem: Kernel

def getitem_derivative(grad: Tensor, index: object) -> Addend | Tensor: ...

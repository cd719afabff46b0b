from tdispatch._core.calls.dispatch import Kernel
from tdispatch._core.tensors.tensor import Tensor

def check_mask(name: str, x: Tensor, mask: Tensor) -> None: ...

gather: Kernel
scatter: Kernel

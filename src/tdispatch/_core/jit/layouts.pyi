from typing import Any

from tdispatch._core.tensors.tensor import Tensor

def history_marks(tensor: Tensor) -> tuple[Any, ...]: ...

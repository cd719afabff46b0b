from collections.abc import Callable

from tdispatch._core.tensors.tensor import Tensor

class Node:
    def name(self) -> str: ...

class Addend:
    def __init__(
        self, add_to: Callable[[Tensor], object], indices: tuple[Tensor, ...] | None = None
    ) -> None: ...

class Edited:
    def __init__(self, grad: Tensor, edit: Callable[[Tensor], object]) -> None: ...

def nodes_so_far() -> int: ...

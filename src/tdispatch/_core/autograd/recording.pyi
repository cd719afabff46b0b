from collections.abc import Callable

from tdispatch._core.autograd.graph import Node
from tdispatch._core.calls.dispatch import Kernel

class Fallback(Kernel):
    def __init__(self, reason: Callable[[str], str]) -> None: ...

class NotDifferentiable(Kernel): ...

def raising_node(label: str, reason: Callable[[str], str], edges: tuple[Node, ...]) -> Node: ...

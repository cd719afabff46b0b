from collections.abc import Callable

from tdispatch._core.dispatch import Kernel
from tdispatch._core.graph import Node

class Fallback(Kernel):
    def __init__(self, reason: Callable[[str], str]) -> None: ...

class NotDifferentiable(Kernel): ...

def raising_node(label: str, reason: Callable[[str], str], edges: tuple[Node, ...]) -> Node: ...

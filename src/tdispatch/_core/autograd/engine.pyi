from typing import Any

from tdispatch._core.autograd.graph import Node
from tdispatch._core.tensors.tensor import Tensor

def run_backward(
    roots: list[Node],
    grads: list[Tensor],
    targets: set[Node] | None,
    retain_graph: bool,
    create_graph: bool,
    skips_zeros: bool = False,
    through: set[Node] | None = None,
) -> dict[Node, Tensor]: ...
def notes() -> dict[object, Any]: ...

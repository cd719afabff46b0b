from typing import Any

import numpy as np

from tdispatch._core.autograd.graph import Node
from tdispatch._core.base.keys import Device
from tdispatch._core.tensors.batched import Levels

class Survey:
    hooked: str | None
    users: str | None
    latest_users: int
    inspects: bool
    is_opaque: bool
    largest: float
    total: float
    numbers: int
    arrays: int
    filled: list[tuple[Node, Node, Levels]]
    def __init__(self, roots: list[Node], targets: set[Node] | None) -> None: ...

def users_calls(
    roots: list[Node], targets: set[Node]
) -> list[tuple[Node, list[Node], list[tuple[int, tuple[Node, ...]]]]]: ...
def form_of(node: Node) -> tuple[tuple[int, ...], np.dtype[Any], Device]: ...

from tdispatch._core.jit.guards import Guard
from tdispatch._core.jit.steps import Trace

class Program:
    guards: tuple[Guard, ...]
    warns: bool
    replays: int
    cost: int
    nbytes: int
    arena_bytes: int
    constant_bytes: int
    kept_bytes: int
    undo_bytes: int
    def __init__(self, trace: Trace, guards: tuple[Guard, ...], layouts: bytes) -> None: ...
    def fits(self, layouts: bytes) -> bool: ...

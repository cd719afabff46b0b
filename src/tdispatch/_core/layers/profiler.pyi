from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from tdispatch._core.base.keys import Device
from tdispatch._core.calls.dispatch import Kernel

_T = TypeVar("_T")

recordings: ContextVar[tuple[Recording, ...]]

class Line:
    name: str
    device: Device
    shapes: tuple[tuple[int, ...], ...] | None
    calls: int
    own: int
    total: int

class Recording:
    active: bool
    waits: bool
    dropped: int
    def __init__(self, max_events: int, max_shapes: int) -> None: ...
    def all_lines(self) -> list[Line]: ...
    def each_event(self) -> Iterator[tuple[Line, int, int, int]]: ...

class Timing(Kernel):
    def __init__(self, bit: int) -> None: ...

def untimed(function: Callable[..., _T], *args: object) -> _T: ...

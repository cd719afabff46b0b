from typing import Any

from tdispatch._core.base.keys import Device
from tdispatch._core.calls.dispatch import Operator

EMPTY_KERNEL: object

def empty_twin(op: Operator, device: Device) -> Operator: ...
def repeat_binding(
    op: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], times: int
) -> None: ...
def repeat_look_up(
    twin: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], times: int
) -> None: ...

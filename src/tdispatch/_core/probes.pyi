from typing import Any

from tdispatch._core.dispatch import Operator
from tdispatch._core.keys import Device

EMPTY_KERNEL: object

def hollow_twin(op: Operator, device: Device) -> Operator: ...
def repeat_binding(
    op: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], times: int
) -> None: ...
def repeat_look_up(
    twin: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], times: int
) -> None: ...

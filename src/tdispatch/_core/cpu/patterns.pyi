from typing import Any

from tdispatch._core.dispatch import Kernel

arange: Kernel
eye: Kernel
tril: Kernel
triu: Kernel

def describe_range(
    start: complex, stop: complex | None, step: complex, dtype: Any
) -> tuple[int, Any]: ...

from typing import Any

from tdispatch._core.calls.dispatch import Kernel

empty: Kernel
zeros: Kernel
ones: Kernel
constant: Kernel
arange: Kernel
eye: Kernel
tril: Kernel
triu: Kernel

def describe_range(
    start: complex, stop: complex | None, step: complex, dtype: Any
) -> tuple[int, Any]: ...

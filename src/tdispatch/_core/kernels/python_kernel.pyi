from collections.abc import Callable
from typing import Any

from tdispatch._core.calls.dispatch import Kernel

class PythonKernel(Kernel):
    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        arrays: bool = False,
        keep_scalars: bool = False,
        with_keyset: bool = False,
        with_op: bool = False,
        lists: int = 0,
        stays: bool = False,
        declines: bool = False,
    ) -> None: ...

class MissingKernel(Kernel):
    def __init__(self, make_error: Callable[[tuple[Any, ...]], Exception]) -> None: ...

class Amended(Kernel):
    def __init__(self, inner: Kernel, amend: Callable[..., Any]) -> None: ...

from typing import Any

import numpy as np

from tdispatch._core.calls.dispatch import Kernel

class Elementwise(Kernel):
    def __init__(self, name: str, ufunc: np.ufunc) -> None: ...
    @property
    def ufunc(self) -> np.ufunc: ...
    def rule(self, *args: Any) -> Any: ...

import numpy as np

from tdispatch._core.calls.dispatch import Kernel, Operator

class Rerouting(Kernel):
    def __init__(
        self,
        name: str,
        ufunc: np.ufunc,
        target: Operator,
        layer: str,
        *,
        float32: bool,
        float64: bool,
    ) -> None: ...

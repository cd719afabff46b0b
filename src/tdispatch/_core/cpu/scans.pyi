import numpy as np

from tdispatch._core.calls.dispatch import Kernel

diff: Kernel

class Scan(Kernel):
    def __init__(self, ufunc: np.ufunc) -> None: ...

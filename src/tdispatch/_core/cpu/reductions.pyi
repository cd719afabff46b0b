import numpy as np

from tdispatch._core.calls.dispatch import Kernel

class Reduction(Kernel):
    def __init__(self, ufunc: np.ufunc, *, of_truth: bool = False) -> None: ...

import numpy as np
from numpy.typing import NDArray

from tdispatch._core.dispatch import Kernel

nearest: Kernel
nearest_backward: Kernel

def source_indices(n: int, m: int, scale: float | None) -> NDArray[np.intp]: ...

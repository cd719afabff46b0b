import numpy as np
from numpy.typing import NDArray

def source_indices(n: int, m: int, scale: float | None) -> NDArray[np.intp]: ...

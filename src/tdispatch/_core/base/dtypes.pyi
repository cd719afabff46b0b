from typing import Any

import numpy as np

NAMES: tuple[str, ...]

def as_dtype(value: Any) -> np.dtype[Any]: ...

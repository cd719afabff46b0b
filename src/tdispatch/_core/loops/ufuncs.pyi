from collections.abc import Callable
from typing import Any

import numpy as np

def compile_with(ufunc: np.ufunc, compiler: Callable[[list[Any]], object]) -> None: ...

from typing import Any

import numpy as np

from tdispatch._core.calls.dispatch import Kernel

stack: Kernel
concat: Kernel
roll: Kernel
repeat: Kernel

def common_dtype(items: tuple[object, ...]) -> np.dtype[Any] | None: ...

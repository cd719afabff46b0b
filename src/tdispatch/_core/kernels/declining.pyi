from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core.calls.dispatch import Kernel, Operator, Row

def by_dtype(row_for: Callable[[np.dtype[Any] | None], Row]) -> Row: ...
def first_dtype(op: Operator, arguments: tuple[Any, ...]) -> np.dtype[Any] | None: ...

class Declining(Kernel):
    def __init__(self, inner: Kernel, compute_rest: Callable[[], Row]) -> None: ...

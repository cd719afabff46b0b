from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core.jit.tracer import Tracer
from tdispatch._core.tensors.tensor import Tensor

def argument_cell(tracer: Tracer, numbers: Tensor, position: int) -> Tensor: ...
def computed_cell(
    tracer: Tracer, ufunc: np.ufunc, operands: tuple[Any, ...], value: Any
) -> Tensor: ...
def called_cell(
    tracer: Tracer, function: Callable[..., Any], operands: tuple[Any, ...], value: Any
) -> Tensor: ...

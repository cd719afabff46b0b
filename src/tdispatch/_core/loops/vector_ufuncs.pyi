from typing import TypeAlias

import numpy as np

_Bounds: TypeAlias = tuple[float, float, float]

def vector_ufunc(
    plain: np.ufunc,
    function: str,
    recipe: str,
    ranges: tuple[_Bounds, _Bounds],
    vector_bytes: int,
) -> np.ufunc | None: ...

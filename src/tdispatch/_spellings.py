"""What to write for a name that `tdispatch` lacks, since it keeps to the standard's."""

import sys
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from tdispatch._core.base.locking import locked
from tdispatch.errors import did_you_mean

# NumPy's names and PyTorch's, where ours is not that of the same ufunc.
_OURS = {
    "amax": "max", "amin": "min", "around": "round", "cat": "concat", "clamp": "clip",
    "cumprod": "cumulative_prod", "cumsum": "cumulative_sum", "ndarray": "Tensor",
    "sigmoid": "special.expit", "tensor": "array", "transpose": "permute_dims",
    "unique": "unique_values",
}  # fmt: skip


def _ours(name: str, td: Any) -> str | None:
    theirs = vars(np).get(name)
    if theirs is not None and (same := [key for key in td.__all__ if vars(np).get(key) is theirs]):
        return str(same[0])
    homes = [home for home in ("linalg", "special") if name in getattr(td, home).__all__]
    return _OURS.get(name) or (f"{homes[0]}.{name}" if homes else None)


@lru_cache(maxsize=256)  # libraries ask again and again whether a namespace has a name
def _hint(name: str) -> str:
    td = sys.modules["tdispatch"]
    ours = _ours(name, td)
    spellings = [f"tdispatch.{ours}"] * bool(ours)
    spellings += [f"tdispatch.numpy.{name}"] * (name in np.__all__)
    return f" Write {' or '.join(spellings)}" if spellings else did_you_mean(name, td.__all__)


def missing_name(name: str) -> Any:
    """The package's `__getattr__`. Two modules are imported when they are first asked for."""
    if name in ("numpy", "sparse"):
        with locked():
            return import_module(f"tdispatch.{name}")
    hint = "" if name.startswith("_") else _hint(name)
    raise AttributeError(f"module 'tdispatch' has no attribute {name!r}{hint and '.'}{hint}")

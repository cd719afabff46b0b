"""For backends whose library has its own versions of SciPy's special functions."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch.errors import MissingFunctionError


def name_in_scipy(ufunc: np.ufunc) -> str | None:
    """None for any other ufunc, though it may have the same name.

    The public module may hold a wrapper in its place, as it does for `_zeta`.
    """
    is_there = getattr(sys.modules.get("scipy.special._ufuncs"), ufunc.__name__, None) is ufunc
    return ufunc.__name__.removeprefix("_") if is_there else None


def takes_complex(ufunc: Any) -> bool:
    return any("D" in types for types in ufunc.types)


def real_only(fn: Callable[..., Any], library: str, name: str) -> Callable[..., Any]:
    """`fn`, but for complex operands a refusal, which a backend's fallback can take up."""

    def call(*operands: Any) -> Any:
        if any(map(np.iscomplexobj, operands)):
            raise MissingFunctionError(f"{library} has no {name} for complex numbers")
        return fn(*operands)

    return call

"""Which functions gain from vector code on this machine.

It is a fixed rule, and no timing, so that a program gives the same bits in every run. Where
NumPy's loop takes less than about 1.25 times as long, its bits are worth more than the time.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.lib.introspect import opt_func_info

from tdispatch.vector_math.functions import FUNCTIONS, Function, ufunc_of

AVX2, AVX512 = 32, 64  # the bytes of a vector

_BOTH = ("float32", "float64")
# With AVX-512, NumPy has vector code of its own for all the rest, from Intel's SVML as libmvec has.
_GAINS_WITH_AVX512: dict[str, tuple[str, ...]] = {
    "sin": ("float64",),
    "cos": ("float64",),
    "hypot": _BOTH,
    "pow": _BOTH,
    "special_expit": _BOTH,
}
_EXCEPTIONS_WITH_AVX2: dict[str, tuple[str, ...]] = {"tanh": ("float64",)}


class Choice(NamedTuple):
    function: Function
    ufunc: np.ufunc
    dtypes: tuple[str, ...]  # those in which it is to take the place of NumPy's


def vector_bytes() -> int:
    """The width that NumPy computes in, which `NPY_DISABLE_CPU_FEATURES` narrows. 0 for others."""
    target = opt_func_info("^tanh$").get("tanh", {}).get("dd", {}).get("current", "")
    if re.search("X86_V4|AVX512_SKX", target):
        return AVX512
    return AVX2 if re.search("X86_V3|AVX2", target) else 0


def choices(width: int) -> list[Choice]:
    found = []
    for function in FUNCTIONS if width else ():
        if width == AVX2:
            dtypes = _EXCEPTIONS_WITH_AVX2.get(function.name, _BOTH)
        else:
            dtypes = _GAINS_WITH_AVX512.get(function.name, ())
            if function.recipe == "power":  # NumPy's is twice as fast as libmvec's, but for these
                function = function._replace(recipe="simple power")
        if dtypes and (ufunc := ufunc_of(function, width)) is not None:
            found.append(Choice(function, ufunc, dtypes))
    return found

"""The arrays that a case's source may name. Only those that it does name are made."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch.tools.bench.libraries import Library

_PAIRS_FOR_EACH_PARTICLE = 10


def operands(library: Library, source: str, size: int) -> dict[str, Any]:
    """A vector or a square has `size` elements, of float64 unless its line says otherwise."""
    rng, side = np.random.default_rng(0), 4 if size == 8 else round(size**0.5)
    particles = size // _PAIRS_FOR_EACH_PARTICLE
    makers: dict[str, Callable[[], Any]] = {
        **dict.fromkeys("abc", lambda: rng.uniform(0.5, 2, size)),
        "f": lambda: rng.uniform(0.5, 2, size).astype(np.float32),
        "i": lambda: rng.integers(0, size, size),
        "m": lambda: rng.uniform(0.5, 2, (side, side)),
        "r": lambda: rng.uniform(0.5, 2, side),
        "Z": lambda: rng.uniform(0.5, 2, (side, 2 * side)).view(np.complex128),
        "mask": lambda: rng.random((side, side)) < 0.5,
        "lo": lambda: np.array(1),
        "hi": lambda: np.array(5),
        # `size` pairs of particles: j has the first of each pair, and d the offset to the second.
        "pos": lambda: rng.random((particles, 3)),
        "j": lambda: rng.integers(0, particles, size),
        "d": lambda: rng.standard_normal((size, 3)),
    }
    used = [name for name in makers if re.search(rf"\b{name}\b", source)]
    return {name: library.asarray(makers[name]()) for name in used}

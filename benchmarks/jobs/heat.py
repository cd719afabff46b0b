"""The heat equation on a square with cold edges, by explicit steps. The conductivity varies."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.jobs.libraries import Array, Library, Run


def _step(lib: Library, state: Any, _: Any) -> Any:
    u, conductivity = state
    framed = lib.border(u)
    around = framed[:-2, 1:-1] + framed[2:, 1:-1] + framed[1:-1, :-2] + framed[1:-1, 2:]
    return (u + conductivity * (around - 4 * u), conductivity), ()


def _fields(lib: Library, side: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    return lib.asarray(rng.random((side, side))), lib.asarray(rng.uniform(0.1, 0.2, (side, side)))


def adjoint(lib: Library) -> Run:
    """The gradient by the conductivity, through 50 steps."""

    def misfit(conductivity: Array, u: Array) -> Array:
        (u, _), _ = lib.scan(partial(_step, lib), (u, conductivity), length=50)
        return lib.xp.sum((u - 0.5) ** 2)

    run, (u, conductivity) = lib.jit(lib.grad(misfit)), _fields(lib, 512)
    return lambda: run(conductivity, u)


def forward(lib: Library) -> Run:
    """Twenty steps."""
    run, start = lib.compile_loop(partial(_step, lib)), _fields(lib, 2048)
    return lambda: run(start, length=20)[0][0]

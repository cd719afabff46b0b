"""The heat equation on a periodic square, by explicit steps, with a conductivity that varies."""

from typing import Any

import numpy as np

from benchmarks.jobs.libraries import Array, Library, Run


def _diffused(lib: Library, u: Array, conductivity: Array, steps: int) -> Array:
    roll = lib.xp.roll

    def step(u: Array, _: Any) -> Any:
        around = roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1)
        return u + conductivity * (around - 4 * u), ()

    return lib.scan(step, u, length=steps)[0]


def _fields(lib: Library, side: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    return lib.asarray(rng.random((side, side))), lib.asarray(rng.uniform(0.1, 0.2, (side, side)))


def adjoint(lib: Library) -> Run:
    """The gradient by the conductivity, through 50 steps."""

    def misfit(conductivity: Array, u: Array) -> Array:
        return lib.xp.sum((_diffused(lib, u, conductivity, 50) - 0.5) ** 2)

    run, (u, conductivity) = lib.jit(lib.grad(misfit)), _fields(lib, 512)
    return lambda: run(conductivity, u)


def forward(lib: Library) -> Run:
    """Ten steps."""
    run = lib.jit(lambda u, conductivity: _diffused(lib, u, conductivity, 10))
    u, conductivity = _fields(lib, 2048)
    return lambda: run(u, conductivity)

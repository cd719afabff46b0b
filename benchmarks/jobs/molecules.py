"""Lennard-Jones atoms in a periodic box, by velocity Verlet. Forces are the energy's gradient."""

from typing import Any

import numpy as np

from benchmarks.jobs.libraries import Array, Library, Run

SPACING, DT = 1.2, 0.002


def dynamics(lib: Library, side: int, steps: int) -> Run:
    """Of `side ** 3` atoms, with a list of all pairs."""
    xp, rng, box = lib.xp, np.random.default_rng(0), side * SPACING
    lattice = SPACING * np.indices((side,) * 3).reshape(3, -1).T
    first, second = map(lib.asarray, np.triu_indices(side**3, 1))

    def energy(positions: Array) -> Array:
        offsets = positions[first] - positions[second]
        offsets = offsets - box * xp.round(offsets / box)
        sixth = 1 / xp.sum(offsets**2, axis=1) ** 3
        return 4 * xp.sum(sixth * sixth - sixth)

    slope_of = lib.grad(energy)

    def step(state: Any, _: Any) -> Any:
        positions, velocities, slope = state
        velocities = velocities - 0.5 * DT * slope
        positions = positions + DT * velocities
        slope = slope_of(positions)
        return (positions, velocities - 0.5 * DT * slope, slope), ()

    def simulate(positions: Array, velocities: Array) -> Any:
        return lib.scan(step, (positions, velocities, slope_of(positions)), length=steps)[0]

    run = lib.jit(simulate)
    positions = lib.asarray(np.ascontiguousarray(lattice + rng.normal(0, 0.02, lattice.shape)))
    velocities = lib.asarray(rng.standard_normal(lattice.shape))
    return lambda: run(positions, velocities)

"""Hamiltonian Monte Carlo on a regression with an intercept for each group, as in the radon model.

It has 85 groups and 919 observations. A run is 50 proposals of 20 leapfrog steps.
"""

from typing import Any

import numpy as np

from benchmarks.jobs.libraries import Array, Library, Run

GROUPS, OBSERVATIONS, PROPOSALS, LEAPS, STRIDE = 85, 919, 50, 20, 0.005


def chain(lib: Library) -> Run:
    xp, rng = lib.xp, np.random.default_rng(0)
    members, floors = rng.integers(0, GROUPS, OBSERVATIONS), rng.random(OBSERVATIONS)
    levels = rng.normal(1, 0.5, GROUPS)[members] - floors + rng.normal(0, 0.8, OBSERVATIONS)
    group, x, y = map(lib.asarray, (members, floors, levels))

    def log_density(q: Array) -> Array:
        mean, slope, log_spread, log_noise, offsets = q[0], q[1], q[2], q[3], q[4:]
        intercepts = mean + xp.exp(log_spread) * offsets
        errors = (y - intercepts[group] - slope * x) / xp.exp(log_noise)
        prior = xp.sum(offsets**2) + (mean**2 + slope**2) / 25 + log_spread**2 + log_noise**2
        return -0.5 * (xp.sum(errors**2) + prior) - OBSERVATIONS * log_noise

    density_and_slope = lib.value_and_grad(log_density)

    def leap(state: Any, _: Any) -> Any:
        q, p, _, slope = state
        p = p + 0.5 * STRIDE * slope
        q = q + STRIDE * p
        density, slope = density_and_slope(q)
        return (q, p + 0.5 * STRIDE * slope, density, slope), ()

    def propose(q: Array, draws: Any) -> Any:
        p, threshold = draws
        density, slope = density_and_slope(q)
        (new_q, new_p, new_density, _), _ = lib.scan(leap, (q, p, density, slope), length=LEAPS)
        gain = new_density - density - 0.5 * (xp.sum(new_p**2) - xp.sum(p**2))
        q = xp.where(threshold < gain, new_q, q)
        return q, (q,)

    sample, start = lib.compile_loop(propose), lib.asarray(np.zeros(4 + GROUPS))
    momenta = lib.asarray(rng.standard_normal((PROPOSALS, 4 + GROUPS)))
    thresholds = lib.asarray(np.log(rng.random(PROPOSALS)))
    return lambda: sample(start, (momenta, thresholds))

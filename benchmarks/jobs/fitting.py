"""SciPy fits a damped wave on a slope to 2,000 points, with an exact Jacobian."""

import numpy as np
import scipy.optimize

from benchmarks.jobs.libraries import Array, Function, Library, Run


def least_squares(lib: Library) -> Run:
    xp, times = lib.xp, np.linspace(0, 10, 2000)
    noise = np.random.default_rng(0).normal(0, 0.05, times.shape)
    t = lib.asarray(times)
    y = lib.asarray(2 * np.exp(-0.3 * times) * np.sin(2 * times + 0.5) + 0.1 * times + 1 + noise)

    def misfit(p: Array) -> Array:
        return p[0] * xp.exp(-p[1] * t) * xp.sin(p[2] * t + p[3]) + p[4] * t + p[5] - y

    def for_scipy(f: Function) -> Function:
        jitted = lib.jit(f)
        return lambda p: np.asarray(jitted(lib.argument(p)))

    residuals, jacobian = for_scipy(misfit), for_scipy(lib.jacobian(misfit))
    guess = np.array([1.0, 0.1, 1.8, 0.0, 0.0, 0.0])
    return lambda: scipy.optimize.least_squares(residuals, guess, jacobian).x

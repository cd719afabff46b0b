"""The gradient of a Gaussian process's marginal likelihood, by its scales and its noise."""

import numpy as np

from benchmarks.jobs.libraries import Array, Library, Run


def gradient(lib: Library, n: int) -> Run:
    """Of `n` points in three dimensions, each with a length scale of its own."""
    xp, rng = lib.xp, np.random.default_rng(0)
    points = rng.standard_normal((n, 3))
    values = np.sin(points).sum(axis=1, keepdims=True) + rng.normal(0, 0.1, (n, 1))

    def cost(logs: Array, x: Array, y: Array) -> Array:
        scales = xp.exp(logs)
        x = x / scales[:3]
        squares = xp.sum((x[:, None, :] - x[None, :, :]) ** 2, axis=-1)
        factor = xp.linalg.cholesky(scales[3] * xp.exp(-0.5 * squares) + scales[4] * xp.eye(n))
        return 0.5 * xp.sum(lib.solve_lower(factor, y) ** 2) + xp.sum(xp.log(factor.diagonal()))

    run = lib.jit(lib.value_and_grad(cost))
    arguments = [lib.asarray(array) for array in (np.log([1, 1, 1, 1, 0.1]), points, values)]
    return lambda: run(*arguments)

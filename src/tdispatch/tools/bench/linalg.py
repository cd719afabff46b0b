"""The loops of the cases for `linalg`, in which every library may use all cores.

NumPy, SciPy and PyTorch each have a BLAS of their own, whose idle threads spin for a long time. So
a turn opens with `WARM_UP` seconds that don't count, in which the last one's threads go to sleep.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from tdispatch.tools.bench.libraries import OURS, Library, use_threads
from tdispatch.tools.bench.timing import Loop, loop_of
from tdispatch.tools.bench.transforms import PYTORCH

Array = Any
Function = Callable[..., Any]

SCIPY = "SciPy"
SIZE = 1000
WARM_UP = 0.15


def _on_first_call(make: Callable[[], Function]) -> Loop:
    """So that to list a case's loops costs nothing."""
    made = cache(lambda: loop_of("run()", {"run": make()}))
    return lambda number: made()(number)


def triangular(
    ndim: int, order: Any, _libraries: list[Library], _cleanup: ExitStack
) -> dict[str, Loop]:
    """A vector or a square matrix on the right, with the default check for infinities."""

    def call(module: str, asarray: Function) -> Function:
        normal = np.random.default_rng(0).standard_normal
        arrays = np.tril(normal((SIZE, SIZE))) + SIZE * np.eye(SIZE), normal((SIZE,) * ndim)
        a, b = (asarray(np.asarray(x, order=order)) for x in arrays)
        return partial(import_module(module).solve_triangular, a, b, lower=True)

    calls = {OURS.name: partial(call, "tdispatch.linalg", OURS.xp.asarray)}
    if find_spec("scipy"):
        calls[SCIPY] = partial(call, "scipy.linalg", np.asarray)
    return {name: _on_first_call(make) for name, make in calls.items()}


# Ways to write `(y @ inv(k) @ y + log(det(k))) / 2`. PyTorch has its own names for two solvers.


def by_solve_triangular(xp: Any, k: Array, y: Array) -> Array:
    factor = xp.linalg.cholesky(k)
    options = {"lower": True} if xp is OURS.xp else {"upper": False}
    white = xp.linalg.solve_triangular(factor, y, **options)
    return xp.sum(white**2) / 2 + xp.sum(xp.log(xp.linalg.diagonal(factor)))


def by_cho_solve(xp: Any, k: Array, y: Array) -> Array:
    factor = xp.linalg.cholesky(k)
    is_ours = xp is OURS.xp
    weights = xp.linalg.cho_solve((factor, True), y) if is_ours else xp.cholesky_solve(y, factor)
    return xp.sum(y * weights) / 2 + xp.sum(xp.log(xp.linalg.diagonal(factor)))


def by_solve_and_slogdet(xp: Any, k: Array, y: Array) -> Array:
    return (xp.sum(y * xp.linalg.solve(k, y)) + xp.linalg.slogdet(k).logabsdet) / 2


def process_gradient(way: Function, library: Library) -> Function:
    """That of a Gaussian process's negative log likelihood, by its kernel's three parameters."""

    def loss(xp: Any, p: Array, x: Array, y: Array) -> Array:
        k = p[0] * xp.exp(-0.5 * ((x - x.T) / p[1]) ** 2) + p[2] * xp.eye(len(x))
        return way(xp, k, y)

    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (SIZE, 1))
    arrays = np.array([1.2, 0.8, 0.1]), x, np.sin(x) + 0.3 * rng.standard_normal(x.shape)
    assert library.gradient is not None
    return partial(library.gradient(loss), *map(library.asarray, arrays))


def process(way: Function, libraries: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    loops = {}
    for library in libraries:
        if library.name in (OURS.name, PYTORCH):
            use_threads(library, OURS.xp.get_num_threads(), cleanup)
            loops[library.name] = _on_first_call(partial(process_gradient, way, library))
    return loops

"""The loops of the cases for `vmap`, `jacobian`, `hessian` and `checkpoint`.

Each job is written once, for any namespace and its transforms.
"""

import tracemalloc
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import tdispatch as td
from tdispatch.library.trees import map_leaves
from tdispatch.tools.bench.jitted import JAX, PLAIN, jit_of
from tdispatch.tools.bench.libraries import OURS, Library
from tdispatch.tools.bench.timing import Loop, loop_of

Array = Any
Function = Callable[..., Any]
Job = Callable[[Any, "Transforms"], tuple[Function, list[Any]]]  # gives a function and its arrays
PYTORCH = "PyTorch"


class Transforms(NamedTuple):
    """`jacobian` is for a function with more results than arguments."""

    grad: Function
    jacobian: Function
    hessian: Function
    vmap: Function


def transforms_of(library: Library) -> Transforms:
    if library is OURS:
        return Transforms(td.grad, td.jacobian, td.hessian, td.vmap)
    peer = import_module("jax" if library.name == JAX else "torch.func")
    return Transforms(peer.grad, peer.jacfwd, peer.hessian, peer.vmap)


def decays(xp: Any, transforms: Transforms) -> tuple[Function, list[Any]]:
    """The residuals of three exponentials, for `least_squares`."""

    def misfit(p: Array, t: Array, y: Array) -> Array:
        return p[0] * xp.exp(-p[1] * t) + p[2] * xp.exp(-p[3] * t) + p[4] * xp.exp(-p[5] * t) - y

    return transforms.jacobian(misfit), _data_to_fit()


def wave(xp: Any, transforms: Transforms) -> tuple[Function, list[Any]]:
    """Those of a damped wave on a slope."""

    def misfit(p: Array, t: Array, y: Array) -> Array:
        return p[0] * xp.exp(-p[1] * t) * xp.sin(p[2] * t + p[3]) + p[4] * t + p[5] - y

    return transforms.jacobian(misfit), _data_to_fit()


def _data_to_fit() -> list[Any]:
    times = np.linspace(0, 10, 2000)
    return [np.linspace(0.3, 1.8, 6), times, np.cos(times)]


def per_example(xp: Any, transforms: Transforms) -> tuple[Function, list[Any]]:
    """A network of 64 inputs, 32 hidden units and 10 outputs, as for 8 x 8 digits."""

    def loss(weights: list[Array], x: Array, target: Array) -> Array:
        first, bias, second, offset = weights
        return xp.sum((xp.tanh(x @ first + bias) @ second + offset - target) ** 2)

    normal = np.random.default_rng(0).standard_normal
    weights = [normal((64, 32)) / 8, normal(32), normal((32, 10)) / 6, normal(10)]
    gradients = transforms.vmap(transforms.grad(loss), (None, 0, 0))
    return gradients, [weights, normal((256, 64)), normal((256, 10))]


def hessians(xp: Any, transforms: Transforms) -> tuple[Function, list[Any]]:
    """A cart-pole's next state, by its four coordinates and the force."""

    def slope(state: Array, force: Array) -> Array:
        sin, cos, spin = xp.sin(state[1]), xp.cos(state[1]), state[3]
        push = (force + 0.1 * sin * (0.5 * spin * spin + 9.81 * cos)) / (1 + 0.1 * sin * sin)
        return xp.stack([state[2], spin, push, -(push * cos + 9.81 * sin) / 0.5])

    def step(point: Array) -> Array:
        state, force, dt = point[:4], point[4], 0.05
        k1 = slope(state, force)
        k2 = slope(state + 0.5 * dt * k1, force)
        k3 = slope(state + 0.5 * dt * k2, force)
        k4 = slope(state + dt * k3, force)
        return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    points = np.random.default_rng(0).standard_normal((100, 5))
    return transforms.vmap(transforms.hessian(step)), [points]


def loops(job: Job, is_jitted: bool, libraries: list[Library], _: ExitStack) -> dict[str, Loop]:
    found = {}
    for library in libraries:
        if library is OURS or library.name == (JAX if is_jitted else PYTORCH):
            run, arrays = job(library.xp, transforms_of(library))
            jit = jit_of(library) if is_jitted else None
            names = {"run": jit(run) if jit else run, "arrays": map_leaves(library.asarray, arrays)}
            found[library.name] = loop_of("run(*arrays)", names)
    return found


class Adjoint(NamedTuple):
    """The gradient of a heat equation's last state by its conductivity."""

    steps: int = 1000
    side: int = 512
    block: int = 32

    def gradient(self, wrap: Function) -> Function:
        def advance(u: Array, conductivity: Array, steps: int) -> Array:
            for _ in range(steps):
                around = td.roll(u, 1, 0) + td.roll(u, -1, 0) + td.roll(u, 1, 1) + td.roll(u, -1, 1)
                u = u + conductivity * (around - 4 * u)
            return u

        def energy(conductivity: Array, u: Array) -> Array:
            for done in range(0, self.steps, self.block):
                u = wrap(advance)(u, conductivity, min(self.block, self.steps - done))
            return (u * u).sum()

        start = td.array(np.random.default_rng(0).standard_normal((self.side, self.side)))
        return partial(td.grad(energy), td.full(start.shape, 0.1), start)

    def loops(self, _libraries: list[Library], _cleanup: ExitStack) -> dict[str, Loop]:
        runs = {OURS.name: self.gradient(td.checkpoint), PLAIN: self.gradient(lambda f: f)}
        return {name: loop_of("run()", {"run": run}) for name, run in runs.items()}

    def peak_bytes(self) -> int:
        run = self.gradient(td.checkpoint)
        tracemalloc.start()
        try:
            run()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

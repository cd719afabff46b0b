"""Swinging up a pole on a cart, over 100 Runge-Kutta steps, by the iterative LQR."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.jobs.libraries import Array, Library, Run

HORIZON, DT, EFFORT = 100, 0.02, 0.1


def next_state(xp: Any, state: Array, force: Array) -> Array:
    def slope(state: Array) -> Array:
        sin, cos, spin = xp.sin(state[1]), xp.cos(state[1]), state[3]
        push = (force[0] + 0.1 * sin * (0.5 * spin * spin + 9.81 * cos)) / (1 + 0.1 * sin * sin)
        return xp.stack([state[2], spin, push, -(push * cos + 9.81 * sin) / 0.5])

    k1 = slope(state)
    k2 = slope(state + 0.5 * DT * k1)
    k3 = slope(state + 0.5 * DT * k2)
    k4 = slope(state + DT * k3)
    return state + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def _of_one_point(xp: Any, point: Array) -> Array:
    return next_state(xp, point[:4], point[4:])


def iteration(lib: Library) -> Run:
    """Roll out, linearise, solve backwards for the gains, and roll out again with them."""
    xp = lib.xp
    goal, weights = lib.asarray([0, np.pi, 0, 0]), lib.asarray(np.diag([1, 1, 0.1, 0.1]))
    linearise = lib.vmap(lib.jacobian(partial(_of_one_point, xp)))

    def open_loop(state: Array, given: Any) -> Any:
        return next_state(xp, state, *given), (state,)

    def backwards(value: Any, given: Any) -> Any:
        (slope, curvature), (state, force, jacobian) = value, given
        a, b = jacobian[:, :4], jacobian[:, 4:]
        by_state, by_force = weights @ (state - goal) + a.T @ slope, EFFORT * force + b.T @ slope
        mixed, twice_by_force = b.T @ curvature @ a, EFFORT + b.T @ curvature @ b
        shift = -xp.linalg.solve(twice_by_force, by_force)
        gain = -xp.linalg.solve(twice_by_force, mixed)
        curvature = weights + a.T @ curvature @ a + mixed.T @ gain
        return (by_state + mixed.T @ shift, 0.5 * (curvature + curvature.T)), (shift, gain)

    def closed_loop(state: Array, given: Any) -> Any:
        planned, force, shift, gain = given
        force = force + 0.1 * shift + gain @ (state - planned)
        return next_state(xp, state, force), (force,)

    def improve(start: Array, forces: Array) -> Any:
        end, (states,) = lib.scan(open_loop, start, (forces,))
        jacobians = linearise(xp.concat([states, forces], axis=1))
        final = 10 * weights @ (end - goal), 10 * weights
        _, policy = lib.scan(backwards, final, (states, forces, jacobians), reverse=True)
        return lib.scan(closed_loop, start, (states, forces, *policy))

    run, start = lib.jit(improve), lib.asarray(np.zeros(4))
    forces = lib.asarray(np.random.default_rng(0).standard_normal((HORIZON, 1)))
    return lambda: run(start, forces)


def hessians(lib: Library) -> Run:
    """Of the next state by the state and the force, all along a trajectory."""
    run = lib.jit(lib.vmap(lib.hessian(partial(_of_one_point, lib.xp))))
    points = lib.asarray(np.random.default_rng(0).standard_normal((HORIZON, 5)))
    return lambda: run(points)

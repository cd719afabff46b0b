"""Whole scripts of small steps, as users write them. The same source runs on every library.

Each takes the namespace and then its arrays, and returns a number to differentiate for the first.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any


def rk4(xp: Any, rates: Array, state: Array) -> Array:
    """50 Runge-Kutta steps of the Lotka-Volterra equations."""

    def slope(y: Array) -> Array:
        prey, predators = y[0], y[1]
        meetings = prey * predators
        return xp.stack(
            [rates[0] * prey - rates[1] * meetings, rates[2] * meetings - rates[3] * predators]
        )

    dt, path = 0.05, []
    for _ in range(50):
        k1 = slope(state)
        k2 = slope(state + 0.5 * dt * k1)
        k3 = slope(state + 0.5 * dt * k2)
        k4 = slope(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path.append(state)
    return xp.sum((xp.stack(path) - 1.0) ** 2)


def kalman(xp: Any, noise: Array, motion: Array, sensor: Array, readings: Array) -> Array:
    """The negative log likelihood of 50 positions under a constant-velocity model."""
    mean, covariance, total = xp.zeros(4), xp.eye(4), 0.0
    process, measurement = noise[0] * xp.eye(4), noise[1] * xp.eye(2)
    for t in range(readings.shape[0]):
        mean = motion @ mean
        covariance = motion @ covariance @ motion.T + process
        surprise = readings[t] - sensor @ mean
        spread = sensor @ covariance @ sensor.T + measurement
        precision = xp.linalg.inv(spread)
        gain = covariance @ sensor.T @ precision
        mean = mean + gain @ surprise
        covariance = covariance - gain @ sensor @ covariance
        total = total + 0.5 * (surprise @ precision @ surprise + xp.log(xp.linalg.det(spread)))
    return total


def n_body(xp: Any, velocities: Array, positions: Array, masses: Array) -> Array:
    """The kinetic energy of five bodies after 50 steps."""
    dt = 0.01
    for _ in range(50):
        offsets = positions[None, :, :] - positions[:, None, :]
        squares = xp.sum(offsets * offsets, axis=-1) + 0.01
        pulls = masses[None, :] / (squares * xp.sqrt(squares))
        velocities = velocities + dt * xp.sum(offsets * pulls[:, :, None], axis=1)
        positions = positions + dt * velocities
    return 0.5 * xp.sum(masses * xp.sum(velocities**2, axis=1))


def network(xp: Any, weights: Array, biases: Array, inputs: Array, targets: Array) -> Array:
    """The loss of a network of four layers of width 4, over ten batches of 4."""
    loss = 0.0
    for batch in range(inputs.shape[0]):
        hidden = inputs[batch]
        for layer in range(3):
            hidden = xp.tanh(hidden @ weights[layer] + biases[layer])
        error = hidden @ weights[3] + biases[3] - targets[batch]
        loss = loss + xp.mean(error**2)
    return loss


def chain(xp: Any, z: Array, b: Array) -> Array:
    """100 steps of `z = sin(z) * b + z`."""
    for _ in range(100):
        z = xp.sin(z) * b + z
    return z.sum()


def arrays_for(script: Callable[..., Array]) -> list[np.ndarray[Any, Any]]:
    normal = np.random.default_rng(0).standard_normal
    arrays: dict[str, list[np.ndarray[Any, Any]]] = {
        "rk4": [np.array([1.5, 1.0, 1.0, 3.0]), np.array([1.0, 1.0])],
        "kalman": [np.array([0.1, 0.5]), np.eye(4) + np.eye(4, k=2), np.eye(2, 4), normal((50, 2))],
        "n_body": [0.1 * normal((5, 3)), normal((5, 3)), 1 + normal(5) ** 2],
        "network": [
            0.5 * normal((4, 4, 4)),
            normal((4, 4)),
            normal((10, 4, 4)),
            normal((10, 4, 4)),
        ],
        "chain": [np.linspace(0.1, 0.8, 8), np.linspace(0.01, 0.08, 8)],
    }
    return arrays[script.__name__]

"""Swing a pendulum up by differential dynamic programming.

Each iteration needs the Jacobian and the Hessian of the dynamics at every step of the trajectory.
`vmap` takes them all in one run of `step`, and `jit` replays that from C.
"""

import numpy as np

import tdispatch as td

STEPS, DT = 60, 0.05
UPRIGHT = np.array([np.pi, 0.0])
EFFORT, ACCURACY = 0.01, 100.0  # the weights of the torques and of the last state's error


def step(point: td.Tensor) -> td.Tensor:
    """From (angle, speed, torque) to the next (angle, speed), by a Runge-Kutta step."""

    def slope(state: td.Tensor) -> td.Tensor:
        return td.stack([state[1], point[2] - 9.81 * td.sin(state[0]) - 0.1 * state[1]])

    k1 = slope(point[:2])
    k2 = slope(point[:2] + DT / 2 * k1)
    k3 = slope(point[:2] + DT / 2 * k2)
    k4 = slope(point[:2] + DT * k3)
    return point[:2] + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


advance = td.jit(step, strict=True)
expansions = td.jit(td.vmap(lambda z: (td.jacobian(step)(z), td.hessian(step)(z))), strict=True)


def roll_out(plan: np.ndarray, gains: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The points and the last state, with each torque corrected by its gains."""
    points, state = np.empty_like(plan), np.zeros(2)
    for t in range(STEPS):
        correction = gains[t] @ np.append(state - plan[t, :2], rate)
        points[t] = *state, plan[t, 2] + correction
        state = advance(points[t])
    return points, state


def cost(points: np.ndarray, last: np.ndarray) -> float:
    return (EFFORT * np.sum(points[:, 2] ** 2) + ACCURACY * np.sum((last - UPRIGHT) ** 2)) / 2


def improve(points: np.ndarray, last: np.ndarray) -> np.ndarray:
    """For each step, the best change of torque as an affine function of the change of state."""
    jacobians, hessians = expansions(points)
    slope, curvature = ACCURACY * (last - UPRIGHT), ACCURACY * np.eye(2)
    gains = np.empty((STEPS, 3))
    for t in reversed(range(STEPS)):
        q = jacobians[t].T @ slope + [0, 0, EFFORT * points[t, 2]]
        h = jacobians[t].T @ curvature @ jacobians[t] + np.tensordot(slope, hessians[t], 1)
        stiffness = max(h[2, 2], 0) + EFFORT
        gains[t] = -np.append(h[2, :2], q[2]) / stiffness
        slope = q[:2] + h[:2, 2] * gains[t, 2]
        values, vectors = np.linalg.eigh(h[:2, :2] + np.outer(h[:2, 2], gains[t, :2]))
        curvature = vectors * np.maximum(values, 0) @ vectors.T
    return gains


def optimise(iterations: int = 40) -> tuple[np.ndarray, np.ndarray]:
    best = roll_out(np.zeros((STEPS, 3)), np.zeros((STEPS, 3)), 0)
    for _ in range(iterations):
        gains = improve(*best)
        trials = [roll_out(best[0], gains, rate) for rate in (1, 0.3, 0.1, 0.01)]
        best = min([best, *trials], key=lambda trial: cost(*trial))
    return best


if __name__ == "__main__":
    points, last = optimise()
    print(f"last angle and speed: {last.round(3)}, where upright is {UPRIGHT.round(3)}")
    print(f"largest torque: {abs(points[:, 2]).max():.2f}, cost: {cost(points, last):.3f}")

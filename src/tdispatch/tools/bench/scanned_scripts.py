"""`scripts` as a JAX user writes them for `jax.jit`: each long loop is a `lax.scan`.

Each takes the `jax` module and then its arrays.
"""

from typing import Any

Array = Any


def rk4(jax: Any, rates: Array, state: Array) -> Array:
    xp, dt = jax.numpy, 0.05

    def slope(y: Array) -> Array:
        meetings = y[0] * y[1]
        return xp.stack(
            [rates[0] * y[0] - rates[1] * meetings, rates[2] * meetings - rates[3] * y[1]]
        )

    def step(y: Array, _: None) -> tuple[Array, Array]:
        k1 = slope(y)
        k2 = slope(y + 0.5 * dt * k1)
        k3 = slope(y + 0.5 * dt * k2)
        k4 = slope(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return xp.sum((jax.lax.scan(step, state, length=50)[1] - 1.0) ** 2)


def kalman(jax: Any, noise: Array, motion: Array, sensor: Array, readings: Array) -> Array:
    xp = jax.numpy
    process, measurement = noise[0] * xp.eye(4), noise[1] * xp.eye(2)

    def step(belief: tuple[Array, Array], reading: Array) -> tuple[tuple[Array, Array], Array]:
        mean, covariance = motion @ belief[0], motion @ belief[1] @ motion.T + process
        surprise = reading - sensor @ mean
        spread = sensor @ covariance @ sensor.T + measurement
        precision = xp.linalg.inv(spread)
        gain = covariance @ sensor.T @ precision
        cost = 0.5 * (surprise @ precision @ surprise + xp.log(xp.linalg.det(spread)))
        return (mean + gain @ surprise, covariance - gain @ sensor @ covariance), cost

    return xp.sum(jax.lax.scan(step, (xp.zeros(4), xp.eye(4)), readings)[1])


def n_body(jax: Any, velocities: Array, positions: Array, masses: Array) -> Array:
    xp, dt = jax.numpy, 0.01

    def step(bodies: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        speeds, places = bodies
        offsets = places[None, :, :] - places[:, None, :]
        squares = xp.sum(offsets * offsets, axis=-1) + 0.01
        pulls = masses[None, :] / (squares * xp.sqrt(squares))
        speeds = speeds + dt * xp.sum(offsets * pulls[:, :, None], axis=1)
        return (speeds, places + dt * speeds), None

    (velocities, _), _ = jax.lax.scan(step, (velocities, positions), length=50)
    return 0.5 * xp.sum(masses * xp.sum(velocities**2, axis=1))


def network(jax: Any, weights: Array, biases: Array, inputs: Array, targets: Array) -> Array:
    xp = jax.numpy

    def step(loss: Array, batch: tuple[Array, Array]) -> tuple[Array, None]:
        hidden, target = batch
        for layer in range(3):
            hidden = xp.tanh(hidden @ weights[layer] + biases[layer])
        return loss + xp.mean((hidden @ weights[3] + biases[3] - target) ** 2), None

    return jax.lax.scan(step, 0.0, (inputs, targets))[0]


def chain(jax: Any, z: Array, b: Array) -> Array:
    return jax.lax.scan(lambda z, _: (jax.numpy.sin(z) * b + z, None), z, length=100)[0].sum()

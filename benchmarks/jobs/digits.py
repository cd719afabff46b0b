"""Three small networks in float32, on scikit-learn's 8 x 8 digits. No library's layers are used."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.jobs.libraries import Array, Library, Run

BATCH, BATCHES, RATE = 64, 28, 1e-3


class Network(NamedTuple):
    logits: Callable[[Library, list[Array], Array], Array]
    shapes: list[tuple[int, ...]]  # of its parameters


def _relu(lib: Library, x: Array) -> Array:
    return lib.xp.where(x > 0, x, 0)


def _dense(lib: Library, parameters: list[Array], x: Array) -> Array:
    w1, b1, w2, b2, w3, b3 = parameters
    return lib.xp.tanh(lib.xp.tanh(x @ w1 + b1) @ w2 + b2) @ w3 + b3


def _convolve(lib: Library, images: Array, weights: Array) -> Array:
    """By 3 x 3 windows, without padding. The channels come last."""
    n = images.shape[1] - 2
    windows = [images[:, i : i + n, j : j + n] for i in range(3) for j in range(3)]
    return lib.xp.concat(windows, axis=-1) @ weights


def _convolutional(lib: Library, parameters: list[Array], x: Array) -> Array:
    w1, b1, w2, b2, w3, b3 = parameters
    x = _relu(lib, _convolve(lib, x.reshape(-1, 8, 8, 1), w1) + b1)
    x = _relu(lib, _convolve(lib, x, w2) + b2)
    pooled = x.reshape(-1, 2, 2, 2, 2, 32).mean(axis=(2, 4))
    return pooled.reshape(-1, 128) @ w3 + b3


def _normalised(lib: Library, x: Array) -> Array:
    x = x - x.mean(axis=-1, keepdims=True)
    return x / lib.xp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5)


def _attention(lib: Library, parameters: list[Array], x: Array) -> Array:
    """One block with four heads, whose tokens are an image's rows."""
    embedding, places, wq, wk, wv, wo, w1, b1, w2, w3, b3 = parameters
    x = x.reshape(-1, 8, 8) @ embedding + places
    seen = _normalised(lib, x)
    q, k, v = ((seen @ w).reshape(-1, 8, 4, 8).swapaxes(1, 2) for w in (wq, wk, wv))
    shares = lib.softmax(q @ k.swapaxes(-1, -2) / 8**0.5, -1)
    x = x + (shares @ v).swapaxes(1, 2).reshape(-1, 8, 32) @ wo
    x = x + _relu(lib, _normalised(lib, x) @ w1 + b1) @ w2
    return x.mean(axis=1) @ w3 + b3


DENSE = Network(_dense, [(64, 128), (128,), (128, 64), (64,), (64, 10), (10,)])
CONVOLUTIONAL = Network(_convolutional, [(9, 16), (16,), (144, 32), (32,), (128, 10), (10,)])
ATTENTION = Network(
    _attention, [(8, 32), (8, 32), *[(32, 32)] * 4, (32, 64), (64,), (64, 32), (32, 10), (10,)]
)


def _loss(lib: Library, network: Network, parameters: list[Array], x: Array, hot: Array) -> Array:
    logs = lib.log_softmax(network.logits(lib, parameters, x), -1)
    return -(hot * logs).sum(axis=-1).mean()


def _start(lib: Library, network: Network) -> list[Array]:
    normal = np.random.default_rng(0).standard_normal
    return [lib.asarray(np.float32(normal(shape) / shape[0] ** 0.5)) for shape in network.shapes]


def _examples(lib: Library, *shape: int) -> tuple[Array, ...]:
    images, labels = load_digits(return_X_y=True)
    return tuple(
        lib.asarray(np.float32(array[: np.prod(shape)].reshape(*shape, -1)))
        for array in (images / 16, np.eye(10)[labels])
    )


def epoch(lib: Library, network: Network) -> Run:
    """With Adam. It gives each batch's loss."""
    loss_and_slopes = lib.value_and_grad(partial(_loss, lib, network))

    def step(state: Any, batch: Any) -> Any:
        parameters, means, squares, count = state
        loss, slopes = loss_and_slopes(parameters, *batch)
        count = count + 1
        means = [0.9 * m + 0.1 * g for m, g in zip(means, slopes, strict=True)]
        squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, slopes, strict=True)]
        rate = RATE * lib.xp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        parameters = [
            p - rate * m / (lib.xp.sqrt(v) + 1e-8)
            for p, m, v in zip(parameters, means, squares, strict=True)
        ]
        return (parameters, means, squares, count), (loss,)

    parameters, batches = _start(lib, network), _examples(lib, BATCHES, BATCH)
    means, squares = ([lib.xp.zeros_like(p) for p in parameters] for _ in range(2))
    train, state = lib.compile_loop(step), (parameters, means, squares, lib.asarray(np.float32(0)))
    return lambda: train(state, batches)[1]


def per_example(lib: Library) -> Run:
    """Of the dense network, for 256 images."""
    run = lib.jit(lib.vmap(lib.per_example_grad(partial(_loss, lib, DENSE)), (None, 0, 0)))
    parameters, examples = _start(lib, DENSE), _examples(lib, 256)
    return lambda: run(parameters, *examples)

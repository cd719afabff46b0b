"""Train a small convolutional network to double the resolution of noisy images.

A convolution is a sum of shifted views, `upsample_nearest2d` enlarges the features, and the loop is
the usual one: backward, then an update in place under `no_grad`.
"""

import numpy as np

import tdispatch as td

SIZE = 12  # of a sharp image; the network sees half of that
CHANNELS = 8

Layer = tuple[td.Tensor, td.Tensor]


def make_images(rng: np.random.Generator, count: int) -> tuple[td.Tensor, td.Tensor]:
    """Coarse, noisy pictures of plane waves, and the sharp ones, as (count, 1, height, width)."""
    rows, columns = np.mgrid[:SIZE, :SIZE]
    down, across = rng.uniform(-0.7, 0.7, (2, count, 1, 1, 1))
    sharp = np.sin(down * rows + across * columns + rng.uniform(0, 2 * np.pi, (count, 1, 1, 1)))
    coarse = sharp.reshape(count, 1, SIZE // 2, 2, SIZE // 2, 2).mean(axis=(3, 5))
    return td.asarray(rng.normal(coarse, 0.1)), td.asarray(sharp)


def make_layer(rng: np.random.Generator, inputs: int, outputs: int) -> Layer:
    weights = rng.normal(0, (9 * inputs) ** -0.5, (3, 3, outputs, inputs))
    return td.asarray(weights, requires_grad=True), td.zeros((outputs, 1)).requires_grad_()


def convolve(x: td.Tensor, layer: Layer) -> td.Tensor:
    """A 3 x 3 convolution that keeps the size."""
    (weights, result), (count, channels, height, width) = layer, x.shape
    padded = td.zeros((count, channels, height + 2, width + 2))
    padded[..., 1:-1, 1:-1] = x
    for i, j in np.ndindex(3, 3):
        shifted = padded[..., i : i + height, j : j + width]
        result = result + weights[i, j] @ shifted.reshape(count, channels, -1)
    return result.reshape(count, -1, height, width)


def enlarge(x: td.Tensor) -> td.Tensor:
    return td.upsample_nearest2d(x, (SIZE, SIZE))


def network(coarse: td.Tensor, layers: list[Layer]) -> td.Tensor:
    """The enlarged picture, plus a learned correction."""
    features = td.tanh(convolve(coarse, layers[0]))
    return enlarge(coarse) + convolve(enlarge(features), layers[1])


def error(guess: td.Tensor, sharp: td.Tensor) -> td.Tensor:
    return td.mean((guess - sharp) ** 2)


def train(steps: int = 300, rate: float = 0.03, momentum: float = 0.9) -> list[Layer]:
    rng = np.random.default_rng(0)
    layers = [make_layer(rng, 1, CHANNELS), make_layer(rng, CHANNELS, 1)]
    parameters = [parameter for layer in layers for parameter in layer]
    velocities = [td.zeros_like(parameter) for parameter in parameters]
    for _ in range(steps):
        coarse, sharp = make_images(rng, 8)
        error(network(coarse, layers), sharp).backward()
        with td.no_grad():
            for parameter, velocity in zip(parameters, velocities, strict=True):
                velocity *= momentum
                velocity += parameter.grad
                parameter -= rate * velocity
                parameter.grad = None
    return layers


@td.no_grad()
def evaluate(layers: list[Layer]) -> tuple[float, float]:
    """The error on new images, of plain enlargement and of the network."""
    coarse, sharp = make_images(np.random.default_rng(1), 100)
    return error(enlarge(coarse), sharp).item(), error(network(coarse, layers), sharp).item()


if __name__ == "__main__":
    plain, learned = evaluate(train())
    print(f"mean squared error: {plain:.4f} by enlarging alone, {learned:.4f} with the network")

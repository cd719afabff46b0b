from typing import Any

import numpy as np

from tdispatch.testing.draws import Array, Draw, Shape
from tdispatch.testing.samples import Call, call, samples


def source_indices(n: int, m: int, scale: float | None = None) -> Array:
    """The index rule, written out apart from the kernels that it checks."""
    if m in (n, 2 * n):
        return np.arange(m) // (m // n)
    step = np.float32(1 / scale) if scale and scale > 0 else np.float32(n) / np.float32(m)
    positions = np.floor(np.arange(m).astype(np.float32) * step)
    indices: Array = np.minimum(positions.astype(np.intp), n - 1)
    return indices


def _index(shape: Shape, output_size: Shape, scales: tuple[float | None, ...]) -> tuple[Any, ...]:
    if len(shape) != len(output_size) + 2 or min(*shape[1:], *output_size) < 1:
        raise ValueError("not the sizes of images")
    return (..., *np.ix_(*map(source_indices, shape[2:], output_size, scales)))


def upsampled(x: Array, output_size: Shape, *scales: float | None) -> Array:
    found: Array = x[_index(x.shape, output_size, scales or (None, None))]
    return found


def summed(grad: Array, output_size: Shape, input_size: Shape, *scales: float | None) -> Array:
    index = _index(input_size, output_size, scales or (None, None))
    if grad.dtype.kind not in "fc":
        raise TypeError("not a gradient")
    total = np.zeros(input_size, np.promote_types(grad.dtype, np.float32))
    np.add.at(total, index, grad)
    return total.astype(grad.dtype)


def _sizes(draw: Draw, rank: int) -> tuple[Shape, Shape, list[float | None]]:
    """The input's shape, `output_size`, and the scales."""
    shape = (draw.choice((0, 1, 1, 1, 2)), draw.integer(1, 2), *draw.shape(rank, rank, min_side=1))
    sizes = tuple(0 if draw.mistake() else draw.choice((n, 2 * n, 1, 3, 5)) for n in shape[2:])
    return shape, sizes, [draw.choice((None, None, 0.0, 0.7, 1.5, 2.5)) for _ in sizes]


def _add_samples(rank: int) -> None:
    @samples(f"upsample_nearest{rank}d", reference=upsampled)
    def forward(draw: Draw) -> Call:
        shape, sizes, scales = _sizes(draw, rank)
        return call(draw.array(shape[draw.mistake() :]), sizes, *scales)

    @samples(f"upsample_nearest{rank}d_backward", reference=summed, exact=False)
    def backward(draw: Draw) -> Call:
        shape, sizes, scales = _sizes(draw, rank)
        return call(draw.array(shape[:2] + sizes, special=False), sizes, shape, *scales)


_add_samples(1)
_add_samples(2)

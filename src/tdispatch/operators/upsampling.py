"""Nearest upsampling, under PyTorch's schemas. Backward is exactly the transpose of forward."""

from collections.abc import Sequence
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from tdispatch import library
from tdispatch._core.calls.dispatch import Kernel
from tdispatch._core.cpu import upsampling as kernels
from tdispatch._core.cpu.upsampling_loops import source_indices
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library import keys
from tdispatch.library.operators import OverloadPacket
from tdispatch.operators._batching import Batch, by_steps
from tdispatch.operators._declare import Derivative, Function, declare, define, differentiate, lib
from tdispatch.operators._rules import Shape

__all__ = ["upsample_nearest1d", "upsample_nearest2d"]

Array = Any
Scales = Sequence[float]


def _sources(xp: Any, n: int, m: int, scale: float | None) -> Array:
    """Worked out on the host, so that no library's own rounding has a say."""
    indices = source_indices(n, m, scale)
    return xp.asarray(indices.astype(np.int32) if n < 2**31 else indices)


def _spread(xp: Any, x: Array, output_size: Shape, *scales: float | None) -> Array:
    for axis, (m, scale) in enumerate(zip(output_size, scales, strict=True), start=2):
        rows = _sources(xp, x.shape[axis], m, scale)
        x = xp.moveaxis(xp.take_rows(xp.moveaxis(x, axis, 0), rows), 0, axis)
    return x


def _collect(xp: Any, grad: Array, _: Shape, input_size: Shape, *scales: float | None) -> Array:
    if xp.numpy_dtype(grad.dtype) == np.float16:  # whose sums of ones stop growing at 2048
        grad = xp.cast(grad, xp.float32)
    for axis, (n, scale) in enumerate(zip(input_size[2:], scales, strict=True), start=2):
        values = xp.moveaxis(grad, axis, 0)
        zeros = xp.zeros((n, *values.shape[1:]), dtype=values.dtype)
        rows = _sources(xp, n, values.shape[0], scale)
        grad = xp.moveaxis(xp.add_rows(zeros, rows, values), 0, axis)
    return grad


def _as_more_images(batch: Batch, x: Tensor, output_size: Shape, *others: Any) -> Any:
    """Its first axis is a batch already."""
    count = batch.size * len(x)
    if batch.op.name.endswith("backward"):
        others = ((count, *others[0][1:]), *others[1:])
    images = batch.of(x).reshape((count, *x.shape[1:]))
    return batch.op(images, output_size, *others).reshape(batch.shape)


def _structured(
    schema: str, out: str, rule: Function, cpu: Kernel, portable: Function, derivative: Derivative
) -> None:
    name = schema.partition("(")[0]
    op = library.structured(f"core::{schema}", out=out, lib=lib)(partial(rule, name))
    library.register_kernel(op, "CPU", cpu, lib=lib)
    for form in (op.default, getattr(op, out)):
        lib.impl(form, portable, keys.PORTABLE)
    differentiate(op.default, derivative, _as_more_images)


def _by_size_or_factors(
    name: str, rank: int, x: Tensor, output_size: Shape | None, scale_factors: Scales | None
) -> Any:
    """The kernel of `.vec`."""
    op = library.get_operator(f"core::{name}.default")
    if output_size is not None and scale_factors is None:
        return op(x, kernels.upsampled(f"{name}.vec", rank, "input", x.shape, output_size)[2:])
    if output_size is not None or scale_factors is None:
        raise ValueError(
            f"core::{name}.vec takes exactly one of 'output_size' and 'scale_factors', and None "
            f"for the other. Got {output_size} and {scale_factors}"
        )
    kernels.check_input(f"{name}.vec", rank, "input", x.shape)
    sizes = [n * scale for n, scale in zip(x.shape[2:], scale_factors, strict=False)]
    if len(scale_factors) != rank or not all(isfinite(m) and m >= 1 for m in sizes):
        raise ValueError(
            f"core::{name}.vec: 'scale_factors' must have one finite factor for each of the sizes "
            f"{x.shape[2:]}, which leaves it at least 1. Got {scale_factors}"
        )
    return op(x, tuple(map(int, sizes)), *scale_factors)


def _nearest(rank: int, scales: str, doc: str, derivative: Function) -> OverloadPacket:
    name = f"upsample_nearest{rank}d"

    def vec_derivative(grad: Tensor, input_shape: Shape, scale_factors: Scales | None) -> Any:
        backward = library.get_operator(f"core::{name}_backward")
        return backward(grad, grad.shape[2:], input_shape, *scale_factors or ())

    def register() -> None:
        schema = f"{name}(Tensor self, SymInt[{rank}] output_size, {scales}) -> Tensor"
        _structured(
            schema, "out", kernels.forward_rule, kernels.nearest, _spread, {"self": derivative}
        )
        vec = define(
            f"{name}.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor"
        )
        steps = partial(_by_size_or_factors, name, rank)
        lib.impl(vec, steps, keys.EXPLICIT)
        differentiate(vec, {"input": vec_derivative}, by_steps(steps))

    return declare(name, doc, register)


def _nearest_backward(rank: int, scales: str, derivative: Function) -> OverloadPacket:
    name = f"upsample_nearest{rank}d_backward"
    sizes = f"SymInt[{rank}] output_size, SymInt[{rank + 2}] input_size"
    register = partial(
        _structured,
        f"{name}(Tensor grad_output, {sizes}, {scales}) -> Tensor",
        "grad_input",
        kernels.backward_rule,
        kernels.nearest_backward,
        _collect,
        {"grad_output": derivative},
    )
    return declare(name, "For each input element, the sum over the outputs that read it.", register)


upsample_nearest1d = _nearest(
    1,
    "float? scales=None",
    """Resize (batch, channels, width) by repeating or dropping elements, as PyTorch does.

    Give the new width, or as in `upsample_nearest1d(x, None, [2.0])` a factor.
    """,
    lambda grad, self_shape, output_size, scales: upsample_nearest1d_backward(
        grad, output_size, self_shape, scales
    ),
)
upsample_nearest1d_backward = _nearest_backward(
    1,
    "float? scales=None",
    lambda grad, output_size, scales: upsample_nearest1d(grad, output_size, scales),
)
upsample_nearest2d = _nearest(
    2,
    "float? scales_h=None, float? scales_w=None",
    """Resize (batch, channels, height, width) by repeating or dropping pixels, as PyTorch does.

    Give the new (height, width), or as in `upsample_nearest2d(x, None, [2.0, 2.0])` factors.
    """,
    lambda grad, self_shape, output_size, scales_h, scales_w: upsample_nearest2d_backward(
        grad, output_size, self_shape, scales_h, scales_w
    ),
)
upsample_nearest2d_backward = _nearest_backward(
    2,
    "float? scales_h=None, float? scales_w=None",
    lambda grad, output_size, scales_h, scales_w: upsample_nearest2d(
        grad, output_size, scales_h, scales_w
    ),
)

"""A QuantizedCPU backend: an upsampling kernel on its bytes, and a layer that trains through them.

A quantized result needs its input's scale and zero point, which a shape rule can't express. So at
this one key the functional form has an ordinary kernel that makes its own result. The CPU and meta
keep their structured kernels, and `.vec`, a composite, works here with no kernel of its own.

The backend mixes with the CPU, so int8 weights multiply float inputs. A move's gradient passes
straight through the rounding, and stays in floats.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

import tdispatch as td


@dataclass(frozen=True)
class Quantized:
    """Real numbers stored as int8: `value = (code - zero_point) * scale`."""

    codes: np.ndarray
    scale: float
    zero_point: int

    dtype = np.dtype(np.float32)  # of the values that it stands for

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape


def quantize(values: np.ndarray) -> Quantized:
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    scale = (high - low) / 255 or 1.0
    zero_point = round(-low / scale) - 128
    codes = np.clip(np.rint(values / scale) + zero_point, -128, 127)
    return Quantized(codes.astype(np.int8), scale, zero_point)


def dequantize(x: Quantized) -> np.ndarray:
    return (x.codes.astype(np.float32) - x.zero_point) * x.scale


def upsample(
    x: Quantized, output_size: tuple[int, int], scales_h: float | None, scales_w: float | None
) -> Quantized:
    """Repeating a code repeats its value, so nothing is dequantized and nothing more is lost."""
    codes = td.upsample_nearest2d(x.codes, output_size, scales_h, scales_w)
    return replace(x, codes=codes.numpy())


def linear(x: np.ndarray, weight: Quantized) -> np.ndarray:
    """`x @ weight`, with the scale and the zero point applied once to each sum."""
    sums = x @ weight.codes.astype(x.dtype)
    return (sums - weight.zero_point * x.sum(axis=-1, keepdims=True)) * weight.scale


def train(steps: int = 100) -> list[float]:
    """The float weights are what learns. Each step computes with their rounding."""
    rng = np.random.default_rng(0)
    x = td.asarray(rng.normal(size=(64, 8)), dtype=td.float32)
    wanted = x @ td.asarray(rng.normal(size=(8, 3)), dtype=td.float32)
    weight, losses = td.zeros((8, 3), td.float32).requires_grad_(), []
    for _ in range(steps):
        found = td.ops.quantized.linear(x, weight.to_device("quantizedcpu"))
        loss = td.mean((found - wanted) ** 2)
        (gradient,) = td.autograd.grad(loss, weight)
        with td.no_grad():
            weight -= 0.5 * gradient
        losses.append(loss.item())
    return losses


def register(lib: td.library.Library) -> AbstractContextManager[object]:
    lib.impl("core::upsample_nearest2d", upsample, "QuantizedCPU")
    op = td.library.custom_op("quantized::linear", linear, device_types="QuantizedCPU", lib=lib)
    op.register_derivative(
        x=lambda grad, weight: grad @ weight.to_device("cpu").T,
        weight=lambda grad, x: td.tensordot(x, grad, [range(x.ndim - 1)] * 2),
    )
    return td.register_backend(
        "QuantizedCPU",
        array_type=Quantized,
        from_host=quantize,
        to_host=dequantize,
        mixes_with_cpu=True,
        metadata=lambda x: x.scale,
    )


def main() -> None:
    with td.library.Library("quantized", "DEF") as lib, register(lib):
        print(td.upsample_nearest2d.table())

        image = td.asarray(np.random.default_rng(0).normal(size=(1, 3, 8, 8)), dtype=td.float32)
        quantized = image.to_device("quantizedcpu")
        large = td.upsample_nearest2d(quantized, None, [2.5, 2.5])
        exact = td.upsample_nearest2d(image, None, [2.5, 2.5])

        error = abs(large.to_device("cpu") - exact).max().item()
        print(f"\n{image.shape} -> {large.shape} on {large.device}")
        print(f"largest error: {error / large.metadata:.2f} of a quantization step")

        losses = train()
        print(f"\nloss with int8 weights: {losses[0]:.3g} at first, {losses[-1]:.1e} at last")


if __name__ == "__main__":
    main()

"""A QuantizedCPU backend, whose plain upsampling kernel stands beside the structured ones.

A quantized result needs its input's scale and zero point, which a shape rule can't express. So at
this one key the functional form has an ordinary kernel that makes its own result. The CPU and meta
keep their structured kernels, and `.vec`, a composite, works here with no kernel of its own.
"""

from dataclasses import dataclass, replace

import numpy as np

import tdispatch as td


@dataclass(frozen=True)
class Quantized:
    """Real numbers stored as bytes: `value = (code - zero_point) * scale`."""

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
    zero_point = round(-low / scale)
    codes = np.clip(np.rint(values / scale) + zero_point, 0, 255)
    return Quantized(codes.astype(np.uint8), scale, zero_point)


def dequantize(x: Quantized) -> np.ndarray:
    return (x.codes.astype(np.float32) - x.zero_point) * x.scale


def upsample(
    x: Quantized, output_size: tuple[int, int], scales_h: float | None, scales_w: float | None
) -> Quantized:
    """Repeating a code repeats its value, so nothing is dequantized and nothing more is lost."""
    codes = td.upsample_nearest2d(x.codes, output_size, scales_h, scales_w)
    return replace(x, codes=codes.numpy())


def main() -> None:
    backend = td.register_backend(
        "QuantizedCPU", array_type=Quantized, from_host=quantize, to_host=dequantize
    )
    with backend, td.library.Library("core", "IMPL") as lib:
        lib.impl("upsample_nearest2d", upsample, "QuantizedCPU")
        print(td.upsample_nearest2d.table())

        image = td.asarray(np.random.default_rng(0).normal(size=(1, 3, 8, 8)), dtype=td.float32)
        quantized = image.to_device("quantizedcpu")
        large = td.upsample_nearest2d(quantized, None, [2.5, 2.5])
        exact = td.upsample_nearest2d(image, None, [2.5, 2.5])

        error = abs(large.to_device("cpu") - exact).max().item()
        print(f"\n{image.shape} -> {large.shape} on {large.device}")
        print(f"largest error: {error / large.array.scale:.2f} of a quantization step")


if __name__ == "__main__":
    main()

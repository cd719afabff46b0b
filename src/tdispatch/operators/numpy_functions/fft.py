"""The two-dimensional Fourier transforms."""

from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.namespaces import ops
from tdispatch.operators.numpy_functions._table import Out, implements


def _declare(kind: str) -> None:
    @implements(f"fft.{kind}2")
    def transform(
        a: Tensor, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Out = None
    ) -> Any:
        return getattr(ops.core, f"fft_{kind}n")(a, s, axes, norm)


for _kind in ("fft", "ifft", "rfft", "irfft"):
    _declare(_kind)

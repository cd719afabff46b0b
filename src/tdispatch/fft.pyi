# The operators' schemas, as a type checker reads them. `make interface` writes this file.

from typing import SupportsFloat, SupportsIndex

from numpy.typing import DTypeLike

from tdispatch._core.base.keys import Device
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.static_types import Ints, Operand, operator

@operator
def fft(
    x: Operand,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: str | None = "backward",
) -> Tensor: ...
@operator
def fftfreq(
    n: SupportsIndex,
    d: SupportsFloat = 1.0,
    *,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
) -> Tensor: ...
@operator
def fftn(
    x: Operand, s: Ints | None = None, axes: Ints | None = None, norm: str | None = "backward"
) -> Tensor: ...
@operator
def fftshift(x: Operand, axes: Ints | None = None) -> Tensor: ...
@operator
def hfft(
    x: Operand,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: str | None = "backward",
) -> Tensor: ...
@operator
def ifft(
    x: Operand,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: str | None = "backward",
) -> Tensor: ...
@operator
def ifftn(
    x: Operand, s: Ints | None = None, axes: Ints | None = None, norm: str | None = "backward"
) -> Tensor: ...
@operator
def ifftshift(x: Operand, axes: Ints | None = None) -> Tensor: ...
@operator
def ihfft(
    x: Operand,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: str | None = "backward",
) -> Tensor: ...
@operator
def irfft(
    x: Operand,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: str | None = "backward",
) -> Tensor: ...
@operator
def irfftn(
    x: Operand, s: Ints | None = None, axes: Ints | None = None, norm: str | None = "backward"
) -> Tensor: ...
@operator
def rfft(
    x: Operand,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: str | None = "backward",
) -> Tensor: ...
@operator
def rfftfreq(
    n: SupportsIndex,
    d: SupportsFloat = 1.0,
    *,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
) -> Tensor: ...
@operator
def rfftn(
    x: Operand, s: Ints | None = None, axes: Ints | None = None, norm: str | None = "backward"
) -> Tensor: ...

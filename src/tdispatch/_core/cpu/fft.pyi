from tdispatch._core.kernels.numpy_backed import FastPath
from tdispatch._core.tensors.tensor import Tensor

def check_norm(name: str, norm: str | None) -> int: ...
def points_of(
    name: str, x: Tensor, n: int | None, axis: int, norm: str | None, *, inverse: bool
) -> int: ...

fft: FastPath
ifft: FastPath
rfft: FastPath
irfft: FastPath

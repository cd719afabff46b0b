"""A backend as a package of its own: tensors that stay compressed in memory.

    pip install . ./examples/backend_package
    python -c "import tdispatch as td; print(len(td.zeros(10**6, device='packed').array.data))"
    python -m tdispatch.testing packed

It has two kernels. Every other operator, with its gradient, goes by the host.
"""

import zlib
from dataclasses import dataclass, replace

import numpy as np

import tdispatch as td


@dataclass(frozen=True)
class Packed:
    shape: tuple[int, ...]
    dtype: np.dtype
    data: bytes


def pack(values: np.ndarray) -> Packed:
    return Packed(values.shape, values.dtype, zlib.compress(values.tobytes()))


def unpack(array: Packed) -> np.ndarray:
    return np.frombuffer(zlib.decompress(array.data), array.dtype).reshape(array.shape)


def copy(x: Packed) -> Packed:
    return replace(x)  # the bytes never change, so a copy can share them


def zeros(shape: tuple[int, ...], dtype: np.dtype | None, *, device: td.Device) -> Packed:
    return pack(np.zeros(shape, dtype))


def register() -> None:
    td.register_backend("Packed", array_type=Packed, from_host=pack, to_host=unpack, fallback="cpu")
    td.library.impl("core::copy", "packed", copy, arrays=True)
    td.library.impl("core::zeros", "packed", zeros)

"""`tdispatch.fft`: the discrete Fourier transforms of the Array API standard.

Four transforms along one axis have kernels, and the others are made of those. Each is linear, so
its derivative is its adjoint: the opposite transform, with the scaling left where it was.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.cpu import fft as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.operators import OverloadPacket
from tdispatch.operators._batching import along_axes
from tdispatch.operators._declare import Function, compiled, composite, core, primitive
from tdispatch.operators._rules import Shape, axis_index, sliced

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

Array = Any
Norm = str | None
Axes = Sequence[int] | None

_ALONG_ONE = '(Tensor x, int? n=None, int axis=-1, str? norm="backward") -> Tensor'
_ALONG_SEVERAL = '(Tensor x, int[1]? s=None, int[1]? axes=None, str? norm="backward") -> Tensor'

# The `norm` under which the opposite transform has the same factor.
_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _on_numpy(name: str, x: Array, n: int | None, axis: int, norm: Norm) -> Array:
    if name == "irfft" and n and x.shape[axis] == 0:  # NumPy reads the first element regardless
        x = np.zeros_like(x, shape=_with_size(x.shape, axis, 1))
    return getattr(np.fft, name)(x, n, axis, norm)


def _portable(name: str) -> Function:
    def transform(xp: Any, x: Array, n: int | None, axis: int, norm: Norm) -> Array:
        given = xp.numpy_dtype(x.dtype)
        dtype = np.result_type(given, 1j)
        own = xp.own_dtype(np.finfo(dtype).dtype if name == "rfft" else dtype)
        axis %= x.ndim
        x = xp.cast(x, own) if x.shape[axis] else xp.zeros(_with_size(x.shape, axis, 1), dtype=own)
        if 0 in x.shape:  # a batch of no signals, which MKL refuses
            like = getattr(np.fft, name)(np.zeros(x.shape, xp.numpy_dtype(own)), n, axis)
            return xp.zeros(like.shape, dtype=xp.own_dtype(like.dtype))
        if name == "irfft":
            n = n or 2 * (x.shape[axis] - 1)
            x = _hermitian(xp, x, n, axis)
        unscaled = "forward" if name.startswith("i") else "backward"
        if given != "float16" or (norm or "backward") == unscaled:
            return getattr(xp.fft, name)(x, n=n, axis=axis, norm=norm or "backward")
        result = getattr(xp.fft, name)(x, n=n, axis=axis, norm=unscaled)
        return result * _half_factor(n or (result if name == "irfft" else x).shape[axis], norm)

    return transform


def _hermitian(xp: Any, x: Array, n: int, axis: int) -> Array:
    """With frequencies 0 and n / 2 real. NumPy ignores their imaginary parts; cuFFT does not."""
    places = xp.reshape(xp.arange(x.shape[axis]), (-1,) + (1,) * (x.ndim - 1 - axis))
    is_own_mirror = places == 0 if n % 2 else (places == 0) | (places == n // 2)
    return xp.where(is_own_mirror, xp.cast(xp.real(x), x.dtype), x)


def _half_factor(points: int, norm: Norm) -> float:
    """NumPy rounds the scaling of a float16 signal to float16, though the result is finer.

    Where the count overflows, NumPy's result is 0, which is not followed.
    """
    count = np.float16(points) if points <= 65504 else np.float32(points)
    return float(1 / (np.sqrt(count) if norm == "ortho" else count))


def _with_size(shape: Shape, axis: int, size: int) -> Shape:
    return tuple(size if i == axis % len(shape) else other for i, other in enumerate(shape))


def _resized(x: Tensor, size: int, axis: int) -> Any:
    """Cut or padded with zeros: the adjoint of what `n` did to the input."""
    missing = size - x.shape[axis]
    if missing <= 0:
        return sliced(x, axis, slice(size)) if missing else x
    zeros = core.zeros(_with_size(x.shape, axis, missing), dtype=x.dtype, device=x.device)
    return core.concat([x, zeros], axis=axis)


def _fft_adjoint(grad: Tensor, x_shape: Shape, n: int | None, axis: int, norm: Norm) -> Any:
    """Also that of `rfft`, whose missing half `ifft` pads with zeros."""
    size = x_shape[axis]
    return _resized(ifft(grad, n or size, axis, _OPPOSITE[norm]), size, axis)


def _ifft_adjoint(grad: Tensor, x_shape: Shape, axis: int, norm: Norm) -> Any:
    return _resized(fft(grad, None, axis, _OPPOSITE[norm]), x_shape[axis], axis)


def _irfft_adjoint(grad: Tensor, x_shape: Shape, axis: int, norm: Norm) -> Any:
    """A frequency counts twice, for its mirror image, unless it is its own: 0 and n / 2."""
    half, stop = rfft(grad, None, axis, _OPPOSITE[norm]), (grad.shape[axis] + 1) // 2
    parts = [
        sliced(half, axis, slice(1)),
        2 * sliced(half, axis, slice(1, stop)),
        sliced(half, axis, slice(stop, None)),
    ]
    return _resized(core.concat(parts, axis=axis), x_shape[axis], axis)


def _transform(name: str, doc: str, adjoint: Function) -> OverloadPacket:
    return compiled(
        f"fft_{name}{_ALONG_ONE}",
        doc,
        cpu=getattr(kernels, name).or_else(partial(_on_numpy, name)),
        portable=_portable(name),
        derivative={"x": adjoint},
        batching=along_axes,
    )


fft = _transform(
    "fft", "The transform along an axis, cut or padded with zeros to `n` points.", _fft_adjoint
)
ifft = _transform("ifft", "The inverse of `fft`.", _ifft_adjoint)
rfft = _transform(
    "rfft", "The transform of a real signal: the first `n // 2 + 1` frequencies.", _fft_adjoint
)
irfft = _transform(
    "irfft", "The inverse of `rfft`: `n` real points, by default an even number.", _irfft_adjoint
)


def _points(name: str, x: Tensor, n: int | None, axis: int, norm: Norm, *, inverse: bool) -> int:
    axis = axis_index(f"fft_{name}", axis, x.ndim)
    return kernels.points_of(f"core::fft_{name}", x, n, axis, norm, inverse=inverse)


@composite(f"fft_hfft{_ALONG_ONE}")
def hfft(x: Tensor, n: int | None, axis: int, norm: Norm) -> Any:
    """The real transform of a Hermitian signal, given by its first half."""
    points = _points("hfft", x, n, axis, norm, inverse=True)
    return irfft(core.conj(x) if x.dtype.kind == "c" else x, points, axis, _OPPOSITE[norm])


@composite(f"fft_ihfft{_ALONG_ONE}")
def ihfft(x: Tensor, n: int | None, axis: int, norm: Norm) -> Any:
    """The inverse of `hfft`."""
    points = _points("ihfft", x, n, axis, norm, inverse=False)
    return core.conj_(rfft(x, points, axis, _OPPOSITE[norm]))


def _steps(name: str, x: Tensor, s: Axes, axes: Axes, norm: Norm) -> list[tuple[int, int]]:
    """`n` and `axis` for each transform along one axis."""
    kernels.check_norm(f"core::fft_{name}", norm)
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    sizes = [x.shape[axis_index(f"fft_{name}", axis, x.ndim)] for axis in axes]
    if not axes and name in ("rfftn", "irfftn"):
        raise IndexError(f"core::fft_{name} needs at least one axis to transform")
    if s is not None and len(s) != len(axes):
        raise ValueError(f"core::fft_{name}: 's' is {s}, but needs a size for each of axes {axes}")
    if s is not None:
        sizes = [size if n == -1 else n for n, size in zip(s, sizes, strict=True)]
    elif name == "irfftn":
        sizes[-1] = 2 * (sizes[-1] - 1)
    if min(sizes, default=1) < 1:
        raise ValueError(f"core::fft_{name} needs at least 1 point along each axis, got {sizes}")
    return list(zip(sizes, axes, strict=True))


def _in_turn(
    transform: Callable[..., Tensor], x: Tensor, steps: list[tuple[int, int]], norm: Norm
) -> Tensor:
    for n, axis in steps:
        x = transform(x, n, axis, norm)
    return x


@composite(f"fft_fftn{_ALONG_SEVERAL}")
def fftn(x: Tensor, s: Axes, axes: Axes, norm: Norm) -> Any:
    """`fft` along several axes, by default all. `s` has `n` for each, or -1 for its own size."""
    steps = _steps("fftn", x, s, axes, norm)
    return _in_turn(fft, x, steps[::-1], norm) if steps else x.copy()


@composite(f"fft_ifftn{_ALONG_SEVERAL}")
def ifftn(x: Tensor, s: Axes, axes: Axes, norm: Norm) -> Any:
    """The inverse of `fftn`."""
    steps = _steps("ifftn", x, s, axes, norm)
    return _in_turn(ifft, x, steps[::-1], norm) if steps else x.copy()


@composite(f"fft_rfftn{_ALONG_SEVERAL}")
def rfftn(x: Tensor, s: Axes, axes: Axes, norm: Norm) -> Any:
    """`fftn` of a real signal, with half the frequencies along the last of `axes`."""
    *others, last = _steps("rfftn", x, s, axes, norm)
    return _in_turn(fft, rfft(x, *last, norm), others[::-1], norm)


@composite(f"fft_irfftn{_ALONG_SEVERAL}")
def irfftn(x: Tensor, s: Axes, axes: Axes, norm: Norm) -> Any:
    """The inverse of `rfftn`."""
    *others, last = _steps("irfftn", x, s, axes, norm)
    return irfft(_in_turn(ifft, x, others, norm), *last, norm)


def _rolled_by_half(name: str, x: Tensor, axes: Axes, sign: int) -> Any:
    found = range(x.ndim) if axes is None else [axis_index(name, axis, x.ndim) for axis in axes]
    shifts = [sign * (x.shape[axis] // 2) for axis in found]
    return core.roll(x, shifts, axis=found) if shifts else x.copy()


@composite("fft_fftshift(Tensor x, int[1]? axes=None) -> Tensor")
def fftshift(x: Tensor, axes: Axes) -> Any:
    """Move frequency 0 to the middle of `axes`, by default of all."""
    return _rolled_by_half("fft_fftshift", x, axes, 1)


@composite("fft_ifftshift(Tensor x, int[1]? axes=None) -> Tensor")
def ifftshift(x: Tensor, axes: Axes) -> Any:
    """The inverse of `fftshift`."""
    return _rolled_by_half("fft_ifftshift", x, axes, -1)


def _frequencies(name: str, doc: str) -> OverloadPacket:
    def rule(n: int, d: float, *, dtype: Any, device: object = None) -> TensorSpec:
        if n < 1 or d == 0:
            raise ValueError(f"core::fft_{name} needs n >= 1 and d != 0, got n={n} and d={d}")
        if dtype is not None and dtype.kind != "f":
            raise TypeError(f"core::fft_{name}: 'dtype' must be real and floating, got {dtype}")
        return TensorSpec((n if name == "fftfreq" else n // 2 + 1,), np.dtype(dtype))

    def on_numpy(n: int, d: float, *, dtype: Any) -> Array:
        spec = rule(n, d, dtype=dtype)
        return getattr(np.fft, name)(n, d).astype(spec.dtype, copy=False)

    def frequencies(xp: Any, n: int, d: float, *, dtype: Any) -> Array:
        """Not the library's, which may be in single precision whatever the dtype."""
        steps = xp.arange(n if name == "fftfreq" else n // 2 + 1)
        if name == "fftfreq":
            steps = xp.where(steps < (n + 1) // 2, steps, steps - n)
        is_double = dtype is None or xp.numpy_dtype(dtype) == "float64"
        return xp.cast(steps, xp.float64 if is_double else xp.float32) * (1 / (n * d))

    schema = "(int n, float d=1.0, *, ScalarType? dtype=None, Device? device=None) -> Tensor"
    return primitive(
        f"fft_{name}{schema}", doc, rule=rule, cpu=on_numpy, portable=frequencies, derivative=None
    )


fftfreq = _frequencies("fftfreq", "The frequencies of `fft` for `n` samples that are `d` apart.")
rfftfreq = _frequencies("rfftfreq", "The frequencies of `rfft` for `n` samples that are `d` apart.")

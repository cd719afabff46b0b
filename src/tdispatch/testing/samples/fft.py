from typing import Any

import numpy as np

from tdispatch.testing.draws import Array, Draw
from tdispatch.testing.samples import Call, call, samples


def _norm(draw: Draw) -> str | None:
    return "none" if draw.mistake() else draw.choice((None, "backward", "ortho", "forward"))


def _signal(draw: Draw) -> Array:
    return draw.array(draw.shape(min_dims=1, min_side=1), special=False)


@samples("fft_fft", "fft_ifft", "fft_rfft", "fft_irfft", "fft_hfft", "fft_ihfft")
def _(draw: Draw) -> Call:
    x = _signal(draw)
    n = 0 if draw.mistake() else draw.choice((None, None, 1, 2, 3, 4, 5))
    return call(x, n=n, axis=draw.axis(x.ndim), norm=_norm(draw))


@samples("fft_fftn", "fft_ifftn", "fft_rfftn", "fft_irfftn")
def _(draw: Draw) -> Call:
    x = _signal(draw)
    if draw.flag(0.25):
        return call(x, norm=_norm(draw))
    axes = [axis - x.ndim * draw.flag() for axis in draw.permutation(x.ndim)[: draw.integer(1, 2)]]
    s = [draw.choice((-1, 1, 2, 3, 4)) for _ in range(len(axes) + draw.mistake())]
    return call(x, s=s if draw.flag() else None, axes=axes, norm=_norm(draw))


@samples("fft_fftshift", "fft_ifftshift")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_dims=1))
    axes = draw.axes(x.ndim)
    return call(x, axes=None if axes == () else axes)


def _add_frequencies(name: str) -> None:
    def reference(n: int, d: float, dtype: Any) -> Any:
        return getattr(np.fft, name)(n, d).astype(dtype)

    @samples(f"fft_{name}", reference=reference)
    def _(draw: Draw) -> Call:
        dtype = draw.dtype if draw.dtype.kind == "f" else None
        return call(draw.integer(1, 9), d=draw.choice((1.0, 0.1, -3.0)), dtype=dtype)


_add_frequencies("fftfreq")
_add_frequencies("rfftfreq")

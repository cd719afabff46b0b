from typing import Any

import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


def _convolve(a: Any, v: Any, full: bool) -> Any:
    stack = np.broadcast_shapes(a.shape[:-1], v.shape[:-1])
    size = np.convolve(np.ones(a.shape[-1]), np.ones(v.shape[-1]), "full").size
    result = np.zeros((*stack, size), np.result_type(a, v))
    for i, j in np.ndindex(a.shape[-1], v.shape[-1]):
        result[..., i + j] += a[..., i] * v[..., j]
    border = 0 if full else min(a.shape[-1], v.shape[-1]) - 1
    return result[..., border : size - border]


@samples("numpy_convolve", reference=_convolve, exact=False)
def _(draw: Draw) -> Call:
    stack = draw.shape(max_dims=2)
    a = draw.array((*stack, draw.integer(0 if draw.mistake() else 1, 4)), special=False)
    shape = (*draw.broadcastable(stack), draw.integer(1, 4))
    return call(a, draw.array(shape, draw.other_dtype(), special=False), draw.flag())


@samples("numpy_windows", reference=np.lib.stride_tricks.sliding_window_view)
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_dims=1))
    return call(x, draw.integer(0, min(*x.shape, 4) + draw.mistake()), draw.axis(x.ndim))


@samples("numpy_ldexp", reference=lambda x1, x2: np.ldexp(x1, x2))
def _(draw: Draw) -> Call:
    x = draw.array()
    return call(x, draw.array(draw.broadcastable(x.shape), np.int32))

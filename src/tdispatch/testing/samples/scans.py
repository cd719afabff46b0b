import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


@samples("cumulative_sum", "cumulative_prod")
def _(draw: Draw) -> Call:
    x = draw.factors()
    axis = None if draw.mistake() or (x.ndim < 2 and draw.flag()) else draw.axis(x.ndim or 1)
    dtype = draw.wider_dtype()
    return call(x, axis=axis, dtype=dtype, include_initial=draw.flag())


@samples("diff", reference=lambda *args, **edges: np.diff(*args, **edges).copy())
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_dims=1))
    axis = draw.axis(x.ndim)
    edges = {}
    for name in ("prepend", "append"):
        shape = [draw.integer(0, 2) if i == axis % x.ndim else n for i, n in enumerate(x.shape)]
        if draw.flag(0.3):
            edge = draw.array(draw.choice(((), tuple(shape))), draw.other_dtype())
            edges[name] = draw.number() if draw.flag(0.3) else edge
    return call(x, -1 if draw.mistake() else draw.choice((0, 1, 1, 1, 2, 3)), axis, **edges)

import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


@samples("take")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_dims=1, min_side=1))
    axis = draw.axis(x.ndim) if draw.flag(0.8) else None
    size = x.size if axis is None else x.shape[axis % x.ndim]
    return call(x, np.asarray(draw.indices(draw.shape(max_dims=2), size)), axis=axis)


@samples("take_along_axis")
def _(draw: Draw) -> Call:
    shape = draw.shape(min_dims=1, min_side=1)
    x, axis = draw.array(tuple(1 if draw.flag(0.2) else n for n in shape)), draw.axis(len(shape))
    if draw.flag(0.1):
        return call(x, draw.indices((3,), x.size), axis=None)
    sizes = [1 if draw.flag(0.2) else side for side in shape]
    sizes[axis % x.ndim] = draw.integer(0, 3)
    indices = draw.indices(tuple(sizes + [1] * draw.mistake()), x.shape[axis % x.ndim])
    return call(x, indices, axis=axis)

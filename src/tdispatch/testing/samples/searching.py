from tdispatch.testing.cases import Call, call, samples
from tdispatch.testing.draws import Draw


@samples("where")
def _(draw: Draw) -> Call:
    shape = draw.shape()
    other = draw.array(draw.broadcastable(shape), draw.other_dtype())
    return call(draw.array(draw.broadcastable(shape), bool), draw.array(shape), other)


@samples("nonzero", reads_values=True)
def _(draw: Draw) -> Call:
    return call(draw.array(draw.shape(min_dims=1)))


@samples("argmax", "argmin", orders=True)
def _(draw: Draw) -> Call:
    x = draw.array()
    return call(x, axis=None if draw.flag(0.3) else draw.axis(x.ndim), keepdims=draw.flag())

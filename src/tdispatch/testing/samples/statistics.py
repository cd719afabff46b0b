from tdispatch.testing.cases import Call, call, samples
from tdispatch.testing.draws import Draw


@samples("mean", exact=False)
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_side=1))
    return call(x, axis=draw.axes(x.ndim), keepdims=draw.flag())

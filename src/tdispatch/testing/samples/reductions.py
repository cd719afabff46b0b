from tdispatch.testing.cases import Call, call, samples
from tdispatch.testing.draws import Draw


@samples("sum")
def _(draw: Draw) -> Call:
    x = draw.array()
    return call(x, axis=draw.axes(x.ndim), keepdims=draw.flag())

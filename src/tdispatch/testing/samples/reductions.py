from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


@samples("all", "any", "count_nonzero")
@samples("max", "min", orders=True)
def _(draw: Draw) -> Call:
    x = draw.array()
    return call(x, axis=draw.axes(x.ndim), keepdims=draw.flag())


@samples("sum", "prod")
def _(draw: Draw) -> Call:
    x = draw.factors()
    dtype = draw.wider_dtype()
    return call(x, axis=draw.axes(x.ndim), dtype=dtype, keepdims=draw.flag())

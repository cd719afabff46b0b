from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


@samples("mean")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_side=draw.smooth))
    return call(x, axis=draw.axes(x.ndim), dtype=draw.wider_dtype(), keepdims=draw.flag())


@samples("var", "std")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_side=draw.smooth))
    amount = draw.choice((0, 0.5) if draw.smooth else (0, 0, 0.5, 1, 2))
    correction = {draw.choice(("correction", "ddof")): amount}
    return call(x, draw.axes(x.ndim), draw.wider_dtype(), keepdims=draw.flag(), **correction)

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


def _wider_dtype(draw: Draw) -> str | None:
    return draw.choice(("complex128", "float64" if draw.dtype.kind != "c" else None, None, None))


@samples("mean")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_side=draw.smooth))
    return call(x, axis=draw.axes(x.ndim), dtype=_wider_dtype(draw), keepdims=draw.flag())


@samples("var", "std")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_side=draw.smooth))
    amount = draw.choice((0, 0.5) if draw.smooth else (0, 0, 0.5, 1, 2))
    correction = {draw.choice(("correction", "ddof")): amount}
    return call(x, draw.axes(x.ndim), _wider_dtype(draw), keepdims=draw.flag(), **correction)

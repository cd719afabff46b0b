from tdispatch.testing.cases import Call, call, samples
from tdispatch.testing.draws import Draw


@samples("zeros", "ones")
@samples("empty", unset=True)
def _(draw: Draw) -> Call:
    return call((-1,) if draw.mistake() else draw.shape(), dtype=draw.choice((None, draw.dtype)))


@samples("zeros_like", "ones_like")
@samples("empty_like", unset=True)
def _(draw: Draw) -> Call:
    return call(draw.array(), dtype=draw.choice((None, draw.other_dtype())))

from tdispatch.testing.cases import Call, call, samples
from tdispatch.testing.draws import Draw


@samples("concat", "stack")
def _(draw: Draw) -> Call:
    shape = draw.shape(min_dims=1)
    arrays = [draw.array(shape, draw.other_dtype()) for _ in range(draw.integer(1, 3))]
    return call(arrays, axis=draw.axis(len(shape)))

import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


@samples("real", "imag")
def _(draw: Draw) -> Call:
    return call(draw.array())


@samples("round", reference=lambda x, decimals: np.round(x, decimals).copy(), exact=False)
def _(draw: Draw) -> Call:
    return call(draw.array(special=False), 0 if draw.dtype.kind == "b" else draw.choice((0, 1, -1)))

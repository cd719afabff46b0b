import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


@samples("unique_all", "unique_counts", "unique_inverse", reads_values=True)
@samples("unique_values", reference=lambda x: np.unique(x, equal_nan=False), reads_values=True)
def _(draw: Draw) -> Call:
    x = draw.array()
    return call(x if draw.smooth or x.dtype.kind not in "fc" else np.asarray(x.round()))


@samples("isin")
def _(draw: Draw) -> Call:
    x1 = draw.array()
    x2 = np.append(draw.array(dtype=draw.other_dtype()), [] if draw.smooth else x1.ravel()[::2])
    return call(x1, draw.array() if draw.flag() else x2, invert=draw.flag())


@samples("isclose")
@samples("allclose", reads_values=True)
def _(draw: Draw) -> Call:
    a = draw.array()
    b = draw.choice(
        (a.copy(), draw.number(), draw.array(draw.broadcastable(a.shape), draw.other_dtype()))
    )
    operands = (a, b) if draw.flag() else (b, a)
    return call(*operands, draw.choice((1e-5, 0.25)), draw.choice((1e-8, 1.0)), draw.flag())

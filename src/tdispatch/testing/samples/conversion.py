import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


@samples("cast", reference=np.astype)
def _cast(draw: Draw) -> Call:
    return call(draw.array(low=0.2, special=False), draw.other_dtype())


@samples("astype")
def _(draw: Draw) -> Call:
    return call(*_cast(draw).args, copy=draw.flag())


@samples("asarray", "array")
def _(draw: Draw) -> Call:
    x, dtype = _cast(draw).args
    if draw.flag(0.3):
        return call([x, draw.array(x.shape)] if draw.flag() else x.tolist())
    return call(x, dtype if draw.flag() else None, copy=draw.choice((None, True, False)))


@samples("copy")
def _(draw: Draw) -> Call:
    return call(draw.array())


@samples("transfer", reference=lambda x, _device: x.copy(), reads_values=True)
@samples("to_device", reference=lambda x, _device: x, reads_values=True)
def _(draw: Draw) -> Call:
    return call(draw.array(), "cpu")


@samples("from_dlpack", reads_values=True)
def _(draw: Draw) -> Call:
    integers = draw.array(dtype="int64")  # which can't require grad: DLPack would refuse that
    return call(integers, copy=draw.choice((None, True)))

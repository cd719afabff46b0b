from tdispatch.testing.cases import Call, call, samples
from tdispatch.testing.draws import Draw


@samples("reshape")
def _(draw: Draw) -> Call:
    x = draw.array()
    sizes = [x.shape[axis] for axis in draw.permutation(x.ndim)]
    shape = draw.choice((sizes, [-1], [1, *sizes[:-1], -1], [x.size + draw.mistake()]))
    return call(x, tuple(shape), copy=draw.choice((None, None, True)))


@samples("permute_dims")
def _(draw: Draw) -> Call:
    x = draw.array()
    axes = tuple(axis - x.ndim * draw.flag() for axis in draw.permutation(x.ndim + draw.mistake()))
    return call(x, axes if draw.flag(0.8) else None)


@samples("broadcast_to")
def _(draw: Draw) -> Call:
    shape = draw.shape()
    return call(draw.array(draw.broadcastable(shape)), shape)

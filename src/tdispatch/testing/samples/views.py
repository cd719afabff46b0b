import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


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


@samples("broadcast_arrays", reference=lambda arrays: np.broadcast_arrays(*arrays))
def _(draw: Draw) -> Call:
    shape = draw.shape()
    count = draw.integer(1, 3)
    return call([draw.array(draw.broadcastable(shape), draw.other_dtype()) for _ in range(count)])


@samples("expand_dims")
def _(draw: Draw) -> Call:
    x, count = draw.array(), draw.integer(0, 2)
    axes = tuple(draw.axis(x.ndim + count) for _ in range(count))
    return call(x, axis=axes[0] if count == 1 else axes)


@samples("squeeze")
def _(draw: Draw) -> Call:
    x = draw.array(tuple(1 if draw.flag() else side for side in draw.shape(max_dims=4)))
    axes = [
        axis - x.ndim * draw.flag()
        for axis in draw.permutation(x.ndim)
        if (x.shape[axis] == 1 and draw.flag(0.7)) or draw.mistake()
    ]
    return call(x, axis=tuple(axes) if draw.flag(0.7) else None)


@samples("moveaxis")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(max_dims=4))
    count = draw.integer(0, x.ndim)
    source = [axis - x.ndim * draw.flag() for axis in draw.permutation(x.ndim)[:count]]
    return call(
        x, tuple(source), draw.permutation(x.ndim + draw.mistake())[: count + draw.mistake()]
    )


@samples("matrix_transpose")
def _(draw: Draw) -> Call:
    return call(draw.array(draw.shape(min_dims=0 if draw.mistake() else 2)))


@samples("flip")
def _(draw: Draw) -> Call:
    x = draw.array()
    return call(x, axis=draw.axes(x.ndim))


@samples("unstack", reference=lambda x, axis: tuple(np.moveaxis(x, axis, 0)))
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_dims=1))
    return call(x, axis=draw.axis(x.ndim))


@samples("ravel")
@samples("flatten", reference=np.ndarray.flatten)
def _(draw: Draw) -> Call:
    return call(draw.array(), "Z" if draw.mistake() else draw.choice("CCF"))


@samples("diagonal")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_dims=2, max_dims=4))
    first, second = draw.permutation(x.ndim)[:2]
    second = draw.axis(x.ndim) if draw.mistake() else second - x.ndim * draw.flag()
    return call(x, draw.choice((0, 0, 1, -1, 2, -2, 7)), first, second)


@samples("diag")
def _(draw: Draw) -> Call:
    shape = draw.shape() if draw.mistake() else draw.shape(1, 2)
    return call(draw.array(shape), draw.integer(-2, 2))

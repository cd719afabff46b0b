import numpy as np

from tdispatch.testing.cases import Call, call, samples
from tdispatch.testing.draws import Draw, Shape


def _pair(draw: Draw, first: Shape, second: Shape, *rest: object, **named: object) -> Call:
    x1 = draw.array(first, special=False)
    return call(x1, draw.array(second, draw.other_dtype(), special=False), *rest, **named)


@samples("matmul", "linalg_matmul")
def _(draw: Draw) -> Call:
    batch, (rows, inner, columns) = draw.shape(0, 2), draw.shape(3, 3)
    first = (*draw.broadcastable(batch), rows, inner) if draw.flag(0.7) else (inner,)
    second = (*draw.broadcastable(batch), inner, columns) if draw.flag(0.7) else (inner,)
    return _pair(draw, first, draw.shape() if draw.mistake() else second)


@samples("vecdot", "linalg_vecdot")
def _(draw: Draw) -> Call:
    batch, (inner,) = draw.shape(0, 2), draw.shape(1, 1)
    first, second = draw.broadcastable(batch), draw.broadcastable(batch)
    axis = draw.axis(min(len(first), len(second)) + 1)

    def with_inner(shape: Shape) -> Shape:
        position = axis % (len(shape) + 1)
        return (*shape[:position], inner + draw.mistake(), *shape[position:])

    return _pair(draw, with_inner(first), with_inner(second), axis=axis)


@samples("dot", exact=False)
def _(draw: Draw) -> Call:
    first, second = draw.shape(), list(draw.shape())
    if first and second and not draw.mistake():
        second[max(len(second) - 2, 0)] = first[-1]
    return _pair(draw, first, tuple(second))


@samples("tensordot", "linalg_tensordot", reference=np.tensordot, exact=False)
def _(draw: Draw) -> Call:
    inner = draw.shape(0, 2)
    first, second = draw.shape(0, 1) + inner, inner + draw.shape(0, 1)
    if draw.flag():
        return _pair(draw, first, second, axes=len(inner))
    order1, order2 = draw.permutation(len(first)), draw.permutation(len(second))
    axes1 = [order1.index(len(first) - len(inner) + i) for i in range(len(inner))]
    axes2 = [order2.index(i) - len(second) * draw.flag() for i in range(len(inner))]
    first, second = (
        tuple(first[i] for i in order1),
        tuple(second[i] + draw.mistake() for i in order2),
    )
    return _pair(draw, first, second, axes=(axes1, axes2))

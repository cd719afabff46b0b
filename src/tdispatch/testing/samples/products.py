from typing import Any

import numpy as np

from tdispatch.testing.draws import Draw, Shape
from tdispatch.testing.samples import Call, call, samples


def _pair(draw: Draw, first: Shape, second: Shape, *rest: object, **named: object) -> Call:
    x1 = draw.array(first, special=False)
    return call(x1, draw.array(second, draw.other_dtype(), special=False), *rest, **named)


@samples("matmul")
def _(draw: Draw) -> Call:
    batch, (rows, inner, columns) = draw.shape(0, 2), draw.shape(3, 3)
    first = (*draw.broadcastable(batch), rows, inner) if draw.flag(0.7) else (inner,)
    second = (*draw.broadcastable(batch), inner, columns) if draw.flag(0.7) else (inner,)
    return _pair(draw, first, draw.shape() if draw.mistake() else second)


@samples("vecdot")
def _(draw: Draw) -> Call:
    batch, (inner,) = draw.shape(0, 2), draw.shape(1, 1)
    first, second = draw.broadcastable(batch), draw.broadcastable(batch)
    axis = draw.axis(min(len(first), len(second)) + 1)
    first, second = (draw.with_side(shape, axis, inner) for shape in (first, second))
    return _pair(draw, first, second, axis=axis)


@samples("dot", exact=False)
def _(draw: Draw) -> Call:
    first, second = draw.shape(), list(draw.shape())
    if first and second and not draw.mistake():
        second[max(len(second) - 2, 0)] = first[-1]
    return _pair(draw, first, tuple(second))


@samples("tensordot", exact=False)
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


def _einsum(subscripts: str, operands: list[Any]) -> Any:
    return np.einsum(subscripts, *operands)


@samples("einsum", reference=_einsum, exact=False)
def _(draw: Draw) -> Call:
    sizes, batch = dict(zip("ijkL", draw.shape(4, 4), strict=True)), draw.shape(0, 1)
    terms, operands = [], []
    for _ in range(draw.integer(1, 3)):
        labels = [draw.choice("ijkL") for _ in range(draw.integer(0, 2 if draw.smooth else 3))]
        stretched = draw.choice("ijkL????")
        shape = [1 if label == stretched else sizes[label] + draw.mistake() for label in labels]
        if draw.flag(0.3):
            position = draw.integer(0, len(labels))
            labels.insert(position, "...")
            shape[position:position] = draw.broadcastable(batch)
        terms.append("".join(labels))
        operands.append(draw.array(tuple(shape), draw.other_dtype(), special=False))
    subscripts = ",".join(terms)
    if draw.flag(0.7):
        kept = [label for label in sizes if label in subscripts and draw.flag()] + ["..."]
        subscripts += "->" + "".join(kept[i] for i in draw.permutation(len(kept)))
    return call(subscripts, operands)

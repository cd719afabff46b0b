from typing import Any

import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


def _operand(draw: Draw, shape: tuple[int, ...]) -> Any:
    if draw.flag(0.3):
        return draw.choice((0.7, 2) if draw.smooth else (True, 0, 2, 0.1, -2.0))
    return draw.array(draw.broadcastable(shape), draw.other_dtype())


@samples("where")
def _(draw: Draw) -> Call:
    shape = draw.shape()
    kind = "bool" if draw.smooth else draw.choice(("bool", "bool", "int8", "float32"))
    choices = [draw.array(shape) if draw.flag(0.8) else 0.1]
    choices.insert(draw.integer(0, 1), _operand(draw, shape))
    return call(draw.array(draw.broadcastable(shape), kind), *choices)


@samples("clip", orders=True)
def _(draw: Draw) -> Call:
    x = draw.array()
    bounds = [None if draw.flag(0.25) else _operand(draw, x.shape) for _ in range(2)]
    if x.dtype.kind == "b" and bounds[0] is bounds[1] is None:  # NumPy has no `positive` of bools
        bounds[0] = False
    return call(x, *bounds)


@samples("nonzero", reads_values=True)
def _(draw: Draw) -> Call:
    return call(draw.array())


@samples("argmax", "argmin", orders=True)
def _(draw: Draw) -> Call:
    x = draw.array()
    return call(x, axis=None if draw.flag(0.3) else draw.axis(x.ndim), keepdims=draw.flag())


@samples("searchsorted", orders=True)
def _(draw: Draw) -> Call:
    x1 = draw.array((2, 2) if draw.mistake() else (draw.integer(0, 6),))
    x2 = draw.array(dtype=draw.other_dtype())
    side = "middle" if draw.mistake() else draw.choice(("left", "right"))
    if draw.flag():
        return call(x1, x2, side, np.argsort(x1))
    return call(np.sort(x1), x2, side=side)

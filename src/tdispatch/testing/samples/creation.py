from typing import Any

import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


def _shape(draw: Draw) -> tuple[int, ...]:
    return (-1,) if draw.mistake() else draw.shape()


def _fill_value(draw: Draw, shape: tuple[int, ...]) -> Any:
    if draw.smooth or draw.flag():
        return draw.array(draw.broadcastable(shape), low=0, special=False)
    return draw.choice((True, 2, 0.5, np.float32(1.5), np.int8(3), 1.5j))


@samples("zeros", "ones")
@samples("empty", unset=True)
def _(draw: Draw) -> Call:
    return call(_shape(draw), dtype=draw.choice((None, draw.dtype)))


@samples("zeros_like", "ones_like")
@samples("empty_like", unset=True)
def _(draw: Draw) -> Call:
    return call(draw.array(), dtype=draw.choice((None, draw.other_dtype())))


@samples("constant", reference=np.full)
def _(draw: Draw) -> Call:
    return call(draw.shape(), draw.choice((True, 2, -1)), draw.dtype)


@samples("full")
def _(draw: Draw) -> Call:
    shape = draw.shape()
    return call(shape, _fill_value(draw, shape), dtype=draw.choice((None, draw.other_dtype())))


@samples("full_like")
def _(draw: Draw) -> Call:
    x = draw.array()
    return call(x, _fill_value(draw, x.shape), dtype=draw.choice((None, draw.other_dtype())))


@samples("arange")
def _(draw: Draw) -> Call:
    bounds = [draw.choice((0, 1, 2, 7, 0.3, 4.5)) for _ in range(draw.integer(1, 2))]
    steps = [draw.choice((1, 2, 0.1, 1.7))] if len(bounds) == 2 else []
    if steps and bounds[0] > bounds[1] >= 2 and draw.flag(0.8):
        steps[0] *= -1
    return call(*bounds, *steps, dtype=draw.choice((None, draw.dtype)))


@samples("linspace", exact=False)
def _(draw: Draw) -> Call:
    shape = draw.shape(max_dims=2)
    start, stop = (
        draw.array(draw.broadcastable(shape), special=False) if draw.flag() else draw.number()
        for _ in range(2)
    )
    return call(start, stop, -1 if draw.mistake() else draw.integer(0, 4), endpoint=draw.flag())


@samples("eye")
def _(draw: Draw) -> Call:
    rows = -1 if draw.mistake() else draw.integer(0, 4)
    columns = draw.choice((None, draw.integer(0, 4)))
    return call(rows, columns, k=draw.integer(-5, 5) // 2, dtype=draw.choice((None, draw.dtype)))


@samples("tril", "triu")
def _(draw: Draw) -> Call:
    return call(draw.array(), k=draw.choice((0, 0, 1, -1, 2, -2, 7, -7)))


@samples("meshgrid", reference=lambda arrays, **options: np.meshgrid(*arrays, **options))
def _(draw: Draw) -> Call:
    arrays = [draw.array(draw.shape(1, 1), draw.other_dtype()) for _ in range(draw.integer(1, 3))]
    indexing = "yx" if draw.mistake() else draw.choice(("xy", "ij"))
    return call(arrays, indexing=indexing, sparse=draw.flag(0.3), copy=draw.flag(0.7))

from typing import Any

import numpy as np

from tdispatch.testing.draws import Draw, Shape
from tdispatch.testing.samples import Call, call, samples


def basic_index(draw: Draw, shape: Shape) -> tuple[Any, ...]:
    def item(size: int) -> int | slice:
        if size and draw.flag(0.4):
            return draw.integer(-size, size - 1)
        start, stop = (draw.choice((None, None, draw.integer(-5, 5))) for _ in range(2))
        return slice(start, stop, draw.choice((None, None, -1, 2, -2)))

    first = draw.integer(0, len(shape))
    items: list[Any] = list(map(item, shape[:first]))
    if draw.flag():
        items += [..., *map(item, shape[draw.integer(first, len(shape)) :])]
    if draw.flag(0.3):
        items.insert(draw.integer(0, len(items)), None)
    return tuple(items)


@samples("getitem", reference=lambda x, index: x[index])
def _(draw: Draw) -> Call:
    x = draw.array()
    return call(x, 7 if draw.mistake() else basic_index(draw, x.shape))


@samples(
    "setitem",
    reference=lambda x, index, value: x[(*index, *[...] * (... not in index))].__setitem__(
        ..., value
    ),
)
def _(draw: Draw) -> Call:
    x = draw.array()
    index = basic_index(draw, x.shape)
    return call(x, index, draw.array(draw.broadcastable(x[index].shape)))


@samples("gather", reference=lambda x, indices: x[*indices])
def _gather(draw: Draw) -> Call:
    x, shape = draw.array(draw.shape(min_dims=1, min_side=1)), draw.shape(max_dims=2, min_side=1)
    sizes = x.shape[: draw.integer(1, x.ndim)]
    return call(x, [draw.indices(shape[draw.integer(0, 1) :], size) for size in sizes])


def _add_at(x: Any, indices: list[Any], value: Any) -> None:
    np.add.at(x, tuple(indices), np.broadcast_to(value, x[*indices].shape))


@samples("scatter_", reference=lambda x, indices, value: x.__setitem__(tuple(indices), value))
@samples("scatter_add_", reference=_add_at)
def _(draw: Draw) -> Call:
    x, indices = _gather(draw).args
    shape = np.broadcast_shapes(*(index.shape for index in indices)) + x.shape[len(indices) :]
    return call(x, indices, draw.array(shape[draw.integer(0, len(shape)) :]))


@samples("masked_gather", reference=lambda x, mask: x[mask], reads_values=True)
def _masked_gather(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_dims=1))
    shape = x.shape[: draw.integer(1, x.ndim)]
    return call(x, draw.array((*shape[:-1], shape[-1] + draw.mistake()), bool))


@samples(
    "masked_scatter_",
    reference=lambda x, mask, value: x.__setitem__(mask, value),
    reads_values=True,
)
def _(draw: Draw) -> Call:
    x, mask = _masked_gather(draw).args
    shape = (int(mask.sum()), *x.shape[mask.ndim :])
    return call(x, mask, draw.array(draw.broadcastable(shape)))

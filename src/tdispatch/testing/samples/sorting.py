from typing import Any

import numpy as np

from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import Call, call, samples


def _argsort(x: Any, axis: int | None, descending: bool) -> Any:
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, stable=True)


def _sort(x: Any, axis: int | None, descending: bool) -> Any:
    return np.take_along_axis(x, _argsort(x, axis, descending), axis)


@samples("sort", reference=_sort, orders=True)
@samples("argsort", reference=_argsort, orders=True)
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(min_dims=1))
    return call(x, None if draw.flag(0.2) else draw.axis(x.ndim), descending=draw.flag())

"""Running sums and products along an axis, and differences."""

from typing import Any

import numpy as np

from tdispatch._core.cpu.scans import Scan
from tdispatch._core.formulas import conjugate
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import composite, core, primitive
from tdispatch.operators._rules import axis_index

__all__ = ["cumulative_prod", "cumulative_sum", "diff"]

_SCAN = (
    "(Tensor x, *, int? axis=None, ScalarType? dtype=None, bool include_initial=False) -> Tensor"
)
_REVERSED, _BUT_FIRST, _BUT_LAST = slice(None, None, -1), slice(1, None), slice(-1)


def _along(x: Tensor, axis: int, part: slice) -> Any:
    return x[(slice(None),) * (axis % x.ndim) + (part,)]


def _scan(
    name: str, xp: Any, x: Any, *, axis: int | None, dtype: Any, include_initial: bool
) -> Any:
    x = xp.numeric(x if x.ndim else xp.reshape(x, (1,)))
    return getattr(xp, name)(x, axis=(axis or 0) % x.ndim, include_initial=include_initial)


def _sum_derivative(grad: Tensor, axis: int | None, include_initial: bool) -> Any:
    axis = axis or 0
    backwards = _along(grad, axis, slice(None, 0, -1) if include_initial else _REVERSED)
    return _along(cumulative_sum(backwards, axis=axis), axis, _REVERSED)


def _prod_derivative(grad: Tensor, x: Tensor, axis: int | None, include_initial: bool) -> Any:
    """The product before each element, times `tail[i] = grad[i] + x[i + 1] * tail[i + 1]`.

    Each round doubles the number of terms in `tail`. Nothing is divided, so zeros are no special
    case, at any order.
    """
    axis = axis or 0
    x = conjugate(core.astype(x if x.ndim else x.reshape(1), grad.dtype, copy=False))
    tail = _along(grad, axis, _BUT_FIRST) if include_initial else grad
    factors, span = _along(x, axis, _BUT_FIRST), 1  # the products of the next `span` elements
    while span < x.shape[axis]:
        early, late = slice(-span), slice(span, None)
        longer = _along(tail, axis, early) + factors * _along(tail, axis, late)
        tail = core.concat([longer, _along(tail, axis, slice(-span, None))], axis=axis)
        factors, span = _along(factors, axis, early) * _along(factors, axis, late), 2 * span
    return cumulative_prod(_along(x, axis, _BUT_LAST), axis=axis, include_initial=True) * tail


cumulative_sum = primitive(
    f"cumulative_sum{_SCAN}",
    "The running sum along an axis, which only a vector may omit. `include_initial` starts at 0.",
    compiled=Scan(np.add),
    kernel=lambda xp, x, **options: _scan("cumulative_sum", xp, x, **options),
    promotes=("x",),
    derivative={"x": _sum_derivative},
)
cumulative_prod = primitive(
    f"cumulative_prod{_SCAN}",
    "The running product, as `cumulative_sum`. `include_initial` starts at 1.",
    compiled=Scan(np.multiply),
    kernel=lambda xp, x, **options: _scan("cumulative_prod", xp, x, **options),
    promotes=("x",),
    derivative={"x": _prod_derivative},
)


def _edge(name: str, edge: Any, x: Tensor, axis: int) -> Any:
    """What `diff` joins to x. A number has its own dtype here, as in NumPy."""
    edge = edge if isinstance(edge, Tensor) else core.asarray(edge, device=x.device)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if edge.ndim == 0:
        return core.broadcast_to(edge, (*before, 1, *after))
    if (edge.ndim, edge.shape[:axis], edge.shape[axis + 1 :]) != (x.ndim, before, after):
        raise ValueError(
            f"core::diff: '{name}' must be 0-d, or have the shape {x.shape} of x "
            f"except along axis {axis}. Got {edge.shape}"
        )
    return edge


@composite(
    "diff(Tensor(a) x, int n=1, int axis=-1, Tensor? prepend=None, Tensor? append=None)"
    " -> Tensor(a)",
    keep_scalars=True,
)
def diff(x: Any, n: int, axis: int, prepend: Any, append: Any) -> Any:
    """Each element less the one before it along an axis, n times over. For bools, `!=`.

    `prepend` and `append` are joined to x first. With n=0 the result is x itself.
    """
    x = x if type(x) is Tensor else core.asarray(x)
    if n <= 0:
        if n == 0:
            return x
        raise ValueError(f"core::diff: 'n' must not be negative, got {n}")
    axis = axis_index("diff", axis, x.ndim)
    if prepend is not None or append is not None:
        first = [] if prepend is None else [_edge("prepend", prepend, x, axis)]
        last = [] if append is None else [_edge("append", append, x, axis)]
        x = core.concat([*first, x, *last], axis=axis)
    difference = core.not_equal if x.dtype.kind == "b" else core.subtract
    whole = (slice(None),) * axis
    while True:
        x, n = difference(x[(*whole, _BUT_FIRST)], x[(*whole, _BUT_LAST)]), n - 1
        if not n or not x.shape[axis]:
            return x

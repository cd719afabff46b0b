"""Distinct elements, membership and closeness."""

import math
from typing import Any

import numpy as np

from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.registry import BROADCASTING
from tdispatch.operators._batching import Batch, by_others, shaped_by_values
from tdispatch.operators._declare import composite, core, primitive
from tdispatch.operators._rules import broadcast_shape, is_complex_array

__all__ = [
    "allclose", "isclose", "isin", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip

Array = Any

_FEW_PAIRS = 1024  # so few are compared sooner than NumPy has chosen its method


def _unique_all(xp: Any, x: Array) -> tuple[Array, Array, Array, Array]:
    """By sorting. A library's own need not be sorted, and PyTorch has none."""
    size = math.prod(x.shape)
    flat = xp.reshape(x, (size,))
    if not size:
        none = [xp.zeros(shape, dtype=xp.int64) for shape in ((0,), x.shape, (0,))]
        return xp.duplicate(flat), none[0], none[1], none[2]
    if is_complex_array(xp, x):
        order = xp.argsort(xp.imag(flat))
        order = xp.take_rows(order, xp.argsort(xp.take_rows(xp.real(flat), order)))
    else:
        order = xp.argsort(xp.numeric(flat))
    ordered = xp.take_rows(flat, order)
    differs = ordered != xp.roll(ordered, 1)
    starts_run = differs | (xp.arange(size) == 0)
    starts = xp.cast(xp.nonzero(starts_run)[0], xp.int64)
    runs = xp.cumulative_sum(xp.cast(starts_run, xp.int64)) - 1
    ends = xp.roll(starts, -1)
    return (
        xp.take_rows(ordered, starts),
        xp.cast(xp.take_rows(order, starts), xp.int64),
        xp.reshape(xp.take_rows(runs, xp.argsort(order)), x.shape),
        xp.where(ends == 0, size, ends) - starts,
    )


def _distinct(x: Array) -> Array:
    ordered, starts_run = x.flatten(), np.empty(x.size, bool)
    ordered.sort()
    starts_run[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], starts_run[1:])
    return ordered[starts_run]


def _shared_among_equals(grad: Tensor, found: tuple[Tensor, ...]) -> Any:
    _, _, inverse, counts = found
    return core.gather(grad / counts, [inverse])


def _unique_derivative(grad: tuple[Tensor, ...], x: Tensor) -> Any:
    return _shared_among_equals(grad[0], unique_all(x.detach()))


unique_all = primitive(
    "unique_all(Tensor x)"
    " -> (Tensor values, Tensor indices, Tensor inverse_indices, Tensor counts)",
    "`unique_values`, where each first occurs in the flattened x, its place for each element of x,"
    " and how often it occurs.",
    rule=None,
    cpu=np.unique_all,
    portable=_unique_all,
    derivative={"x": lambda grad, result: _shared_among_equals(grad[0], result)},
    batching=shaped_by_values,
)
unique_counts = primitive(
    "unique_counts(Tensor x) -> (Tensor values, Tensor counts)",
    "`unique_values`, and how often each occurs.",
    rule=None,
    cpu=np.unique_counts,
    portable=lambda xp, x: _unique_all(xp, x)[::3],
    derivative={"x": _unique_derivative},
    batching=shaped_by_values,
)
unique_inverse = primitive(
    "unique_inverse(Tensor x) -> (Tensor values, Tensor inverse_indices)",
    "`unique_values`, and the indices into them that give x back.",
    rule=None,
    cpu=np.unique_inverse,
    portable=lambda xp, x: _unique_all(xp, x)[::2],
    derivative={"x": _unique_derivative},
    batching=shaped_by_values,
)
unique_values = primitive(
    "unique_values(Tensor x) -> Tensor",
    "The distinct elements, sorted. Each NaN is distinct. Equal elements share the gradient.",
    rule=None,
    cpu=_distinct,
    portable=lambda xp, x: _unique_all(xp, x)[0],
    derivative={"x": lambda grad, x: _unique_derivative((grad,), x)},
    batching=shaped_by_values,
)


def _isin(xp: Any, x1: Array, x2: Array, *, invert: bool) -> Array:
    """The standard's `isin` is for integers only."""
    x1, x2 = map(xp.numeric, xp.promote(x1, xp.reshape(x2, (-1,))))
    if is_complex_array(xp, x1):  # which has no order to search by
        found = xp.any(x1[..., None] == x2, axis=-1)
    else:
        x2 = xp.sort(x2)
        found = xp.searchsorted(x2, x1, side="left") < xp.searchsorted(x2, x1, side="right")
        found = found & (x1 == x1)
    return ~found if invert else found


def _isin_on_numpy(x1: Array, x2: Array, *, invert: bool) -> Array:
    if x1.size * x2.size > _FEW_PAIRS:
        return np.isin(x1, x2, invert=invert)
    found = np.logical_or.reduce(x1[..., None] == x2.ravel(), -1)
    return ~found if invert else found


@by_others
def _batched_isin(batch: Batch, *_: Any) -> Any:
    x1, x2, invert = batch.with_tensors()
    if not batch.has(x2):
        return batch.call()
    if x1.size * x2.size <= _FEW_PAIRS or "c" in (x1.dtype.kind, x2.dtype.kind):
        found = core.any(x1[..., None] == core.ravel(x2), -1)
    else:
        x2 = core.sort(x2.detach(), None)
        found = x2[core.minimum(core.searchsorted(x2, x1), x2.size - 1)] == x1
    return batch.full(~found if invert else found)


@composite("isin(Tensor x1, Tensor x2, *, bool invert=False) -> Tensor", keep_scalars=True)
def isin(x1: Any, x2: Any, *, invert: bool) -> Any:
    """Whether each element of x1 equals some element of x2, or with `invert` none."""
    if type(x1) is not int and type(x2) is not int:
        return core.isin.promoted(x1, x2, invert=invert)
    # An integer may lie outside the other's dtype, which only a comparison allows.
    found = core.equal(x1, x2) if type(x2) is int else core.any(core.equal(x1, x2))
    return ~found if invert else found


primitive(
    "isin.promoted(Tensor x1, Tensor x2, *, bool invert=False) -> Tensor",
    "`isin` once any number has been promoted with the other operand.",
    rule=lambda x1, _x2, invert: TensorSpec(x1.shape, np.dtype(bool)),
    cpu=_isin_on_numpy,
    portable=_isin,
    derivative=None,
    batching=_batched_isin,
)

_CLOSE = "(Tensor a, Tensor b, float rtol=1e-05, float atol=1e-08, bool equal_nan=False)"


@composite(
    f"isclose{_CLOSE} -> Tensor",
    derivative=None,
    keep_scalars=True,
    batching=BROADCASTING,
)
def isclose(a: Any, b: Any, rtol: float, atol: float, equal_nan: bool) -> Any:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    broadcast_shape("isclose", getattr(a, "shape", ()), getattr(b, "shape", ()))
    if not isinstance(b, Tensor):
        b = float(b) if isinstance(b, int) else b
        b = np.float64(b) if isinstance(b, np.integer | np.bool) else b
        is_finite = bool(np.isfinite(b))
    else:
        b = b if b.dtype.kind in "fc" else core.astype(b, np.float64)
        is_finite = core.isfinite(b)
    with np.errstate(invalid="ignore"):  # as in inf - inf
        distance, tolerance = core.abs(core.subtract(a, b)), abs(b)
        tolerance *= rtol
        tolerance += atol
        is_near = distance <= tolerance
    del distance, tolerance
    close = is_near & is_finite | core.equal(a, b)
    return close | (a != a) & (b != b) if equal_nan else close


@composite(f"allclose{_CLOSE} -> bool", keep_scalars=True)
def allclose(a: Any, b: Any, rtol: float, atol: float, equal_nan: bool) -> bool:
    """Whether `isclose` holds everywhere, as a Python bool."""
    return bool(core.all(isclose(a, b, rtol, atol, equal_nan)))

"""Interpolation, differences and integrals of samples."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators._declare import core
from tdispatch.operators._rules import inexact
from tdispatch.operators.numpy_functions._table import Axes, Weak, implements
from tdispatch.operators.numpy_functions._tools import along, axes_of, cast, double, flat


def _on_lines(x: Tensor, xp: Tensor, fp: Tensor) -> Any:
    """For x within the range of xp. A knot has the slope to its right, and the last to its left."""
    knot = core.clip(core.searchsorted(xp, x, "right") - 1, 0, xp.size - 1)
    if xp.size == 1:
        return fp[knot]
    first = core.minimum(knot, xp.size - 2)
    width, start, stop = xp[first + 1] - xp[first], fp[first], fp[first + 1]
    with np.errstate(invalid="ignore", over="ignore"):
        slope = (stop - start) / core.where(width == 0, 1, width)
        result = slope * (x - xp[knot]) + fp[knot]
        if peek_any(core.isnan(result)) is False:
            return result
        # Beside an infinite value, the line may yet be followed from its other end.
        is_level = (x == xp[knot]) | ((start == stop) & (x == x))
        other = core.where(is_level, fp[knot], slope * (x - xp[first + 1]) + stop)
    return core.where(core.isnan(result), other, result)


@implements()
def interp(
    x: Tensor, xp: Tensor, fp: Tensor, left: Weak = None, right: Weak = None, period: Weak = None
) -> Any:
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one size, got {xp.shape} and {fp.shape}")
    if "c" in (x.dtype.kind, xp.dtype.kind):
        raise TypeError("interp needs real points")
    x, xp, fp = double(x), double(xp), double(fp)
    if period is not None:
        if period == 0:
            raise ValueError("the period must not be 0")
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = core.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp = core.concat([xp[-1:] - period, xp, xp[:1] + period])
        fp = core.concat([fp[-1:], fp, fp[:1]])
    is_before, is_after = x < xp[0], x > xp[-1]
    result = _on_lines(core.where(is_before | is_after, xp[0], x), xp, fp)
    result = core.where(is_before, fp[0] if left is None else left, result)
    return core.where(is_after, fp[-1] if right is None else right, result)


def _slope_at(place: int, f: list[Any], before: Any, after: Any) -> Any:
    """Of the parabola through three samples, at the first, second or third. These are its steps."""
    both = before + after
    points = (0, before, both)
    spans = (before * both, -before * after, after * both)
    total = 0
    for i, (sample, span) in enumerate(zip(f, spans, strict=True)):  # by Lagrange's polynomials
        lever = sum(points[place] - point for j, point in enumerate(points) if j != i)
        total = total + lever / span * sample
    return total


def _slopes(f: Tensor, spacing: Any, edge_order: int) -> Any:
    """Along the last axis."""
    if f.shape[-1] <= edge_order:
        raise ValueError(f"a gradient of order {edge_order} needs {edge_order + 1} samples")
    if not np.ndim(spacing):
        first = second = last = second_last = spacing * 1.0
        inside = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
    elif spacing.shape == f.shape[-1:]:
        steps = core.diff(inexact(spacing))
        first, second, second_last, last = steps[:1], steps[1:2], steps[-2:-1], steps[-1:]
        # Between even steps a sample has no weight, and NumPy does not look at it.
        is_unread = core.all(steps == steps[0]) & ~core.isfinite(f[..., 1:-1])
        middle = core.where(is_unread, 0, f[..., 1:-1])
        inside = _slope_at(1, [f[..., :-2], middle, f[..., 2:]], steps[:-1], steps[1:])
    else:
        raise ValueError(f"{f.shape[-1]} samples need as many points, got shape {spacing.shape}")
    if edge_order == 1:
        ends = core.diff(f[..., :2]) / first, core.diff(f[..., -2:]) / last
    else:
        ends = (
            _slope_at(0, [f[..., i, None] for i in (0, 1, 2)], first, second),
            _slope_at(2, [f[..., i, None] for i in (-3, -2, -1)], second_last, last),
        )
    return cast(core.concat([ends[0], inside, ends[1]], -1), f.dtype)


@implements()
def gradient(f: Tensor, *varargs: Weak, axis: Axes = None, edge_order: int = 1) -> Any:
    axes = axes_of(axis, f.ndim)
    if len(varargs) < 2 and not any(map(np.ndim, varargs)):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError(f"gradient takes one spacing, or one for each of {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, got {edge_order}")
    found = tuple(
        core.moveaxis(_slopes(core.moveaxis(inexact(f), i, -1), spacing, edge_order), -1, i)
        for i, spacing in zip(axes, varargs, strict=True)
    )
    return found[0] if len(found) == 1 else found


@implements()
def trapezoid(y: Tensor, x: Tensor | None = None, dx: Weak = 1.0, axis: int = -1) -> Any:
    index = normalize_axis_index(axis, y.ndim)
    if x is not None and x.ndim == 1:
        dx = core.diff(x)[(...,) + (None,) * (y.ndim - index - 1)]
    elif x is not None:
        dx = core.diff(x, axis=axis)
    return core.sum(dx * (y[along(index, 1)] + y[along(index, None, -1)]) / 2.0, axis)


@implements()
def ediff1d(ary: Tensor, to_end: Tensor | None = None, to_begin: Tensor | None = None) -> Any:
    pieces = [x for x in (to_begin, flat(ary)[1:] - flat(ary)[:-1], to_end) if x is not None]
    return core.concatenate(pieces, None, dtype=ary.dtype)


@implements()
def unwrap(p: Tensor, discont: Weak = None, axis: int = -1, *, period: Weak = math.tau) -> Any:
    if p.dtype == bool or np.result_type(p.dtype, getattr(period, "dtype", period)).kind != "f":
        return NotImplemented
    steps, half = core.diff(p, axis=axis), period / 2
    turns, rest = divmod(steps + half, period)
    turns = core.where((rest == 0) & (steps > 0), turns - 1, turns)  # half a period keeps its sign
    turns = core.where(core.abs(steps) < (half if discont is None else discont), 0, turns)
    return p - period * core.cumulative_sum(turns.detach(), axis=axis, include_initial=True)

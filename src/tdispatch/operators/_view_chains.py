"""A long chain of built-in views as a short one that selects the same elements.

Any run of slices, flips and transpositions is one index and one permutation. Reshapes stand between
such runs, and mostly merge.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from tdispatch._core.autograd.view_chains import Step
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators._rules import Shape

View = Callable[[Tensor], Tensor]

_REARRANGING = {
    f"core::{name}"
    for name in (
        "getitem", "permute_dims", "matrix_transpose", "moveaxis", "flip",
        "reshape", "ravel", "squeeze", "expand_dims",
    )
}  # fmt: skip


class _Run:
    """From a tensor of `shape`, the range `picks[i]` along each axis i, as the axes `axes`.

    An axis that is not among those has one pick. None among them is a new axis of size 1.
    """

    def __init__(self, shape: Shape) -> None:
        self.shape, self.picks = shape, list(map(range, shape))
        self.axes: list[int | None] = list(range(len(shape)))

    @property
    def result(self) -> Shape:
        return tuple(1 if axis is None else len(self.picks[axis]) for axis in self.axes)

    @property
    def long_axes(self) -> list[int]:
        return [axis for axis in self.axes if axis is not None and len(self.picks[axis]) > 1]

    def index(self, index: Any) -> None:
        items = index if type(index) is tuple else (index,)
        old, self.axes = self.axes, []
        skipped = len(old) - sum(item is not None and item is not ... for item in items)
        for item in items:
            if item is None:
                self.axes.append(None)
            elif item is ...:
                self.axes, old = self.axes + old[:skipped], old[skipped:]
            else:
                axis = old.pop(0)
                if type(item) is slice:
                    self.axes.append(axis)
                else:
                    item = slice(item, item + 1 or None)
                if axis is not None:
                    self.picks[axis] = self.picks[axis][item]
        self.axes += old

    def permute(self, order: Sequence[int]) -> None:
        self.axes = [self.axes[axis] for axis in order]

    def stretch(self) -> slice | None:
        """Where the selection lies in the flattened tensor, if it is one piece of it, in order."""
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        size = 1
        for axis in reversed(self.long_axes):
            if self.picks[axis].step * strides[axis] != size:
                return None
            size *= len(self.picks[axis])
        start = sum(picks[0] * stride for picks, stride in zip(self.picks, strides, strict=True))
        return slice(start, start + size)

    def views(self) -> list[View]:
        kept = sorted(axis for axis in self.axes if axis is not None)
        index = [
            slice(p[0], p.stop if p.stop >= 0 else None, p.step) if axis in kept else p[0]
            for axis, p in enumerate(self.picks)
        ]
        new = iter(range(len(kept), len(self.axes)))
        order = [next(new) if axis is None else kept.index(axis) for axis in self.axes]
        views: list[View] = [
            partial(core.getitem, index=(*index, ..., *[None] * self.axes.count(None)))
        ]
        return views if order == sorted(order) else [*views, partial(core.permute_dims, axes=order)]


def _reshape(runs: list[_Run], shape: Shape) -> None:
    run = runs[-1]
    long_axes = run.long_axes
    if [size for size in shape if size > 1] == [len(run.picks[axis]) for axis in long_axes]:
        run.axes = [long_axes.pop(0) if size > 1 else None for size in shape]
        return
    stretch, size = run.stretch(), math.prod(run.shape)
    if len(runs) > 1 and stretch == slice(0, size):
        del runs[-1]
        _reshape(runs, shape)
    elif len(runs) > 2 and stretch is not None:  # not sooner: the strides may allow no flat view
        del runs[-1]
        _reshape(runs, (size,))
        runs[-1].index(stretch)
        runs.append(_Run(shape))
    else:
        runs.append(_Run(shape))


def _take(runs: list[_Run], step: Step) -> None:
    run, name, (_, *arguments) = runs[-1], step.op.name, step.arguments
    axes = list(range(len(run.axes)))
    if name == "core::getitem":
        run.index(*arguments)
    elif name == "core::permute_dims":
        run.permute(axes[::-1] if arguments[0] is None else arguments[0])
    elif name == "core::matrix_transpose":
        run.permute([*axes[:-2], -1, -2])
    elif name == "core::moveaxis":
        moved = {axes[place]: axes[axis] for axis, place in zip(*arguments, strict=True)}
        rest = (axis for axis in axes if axis not in moved.values())
        run.permute([moved[place] if place in moved else next(rest) for place in axes])
    elif name == "core::flip":
        flipped = axes if arguments[0] is None else [axes[axis] for axis in arguments[0]]
        run.index(tuple(slice(None, None, -1 if axis in flipped else 1) for axis in axes))
    else:
        run.permute(axes[::-1] if arguments == ["F"] else axes)
        _reshape(runs, step.shape)


def _merged(shape: Shape, steps: list[Step]) -> list[View]:
    if 0 in steps[-1].shape:
        return [
            lambda x: (x if x.ndim else x[None])[:0],
            partial(core.reshape, shape=steps[-1].shape),
        ]
    runs = [_Run(shape)]
    for step in steps:
        _take(runs, step)
    views = runs[0].views()
    for run in runs[1:]:
        views += [partial(core.reshape, shape=run.shape), *run.views()]
    return views


def shortened(base: Tensor, path: list[Step]) -> list[View]:
    """Calls that do to `base` what these steps do. A user's view stays, with its own derivative."""
    shape, views = base.shape, list[View]()
    shapes = [shape, *(step.shape for step in path)]
    changing = [
        step
        for step, before in zip(path, shapes, strict=False)
        if not (step.op.name == "core::broadcast_to" and step.shape == before)
        if not (step.op.name == "core::real" and base.dtype.kind != "c")
    ]
    for is_known, group in groupby(changing, lambda step: step.op.name in _REARRANGING):
        steps = list(group)
        merged = _merged(shape, steps) if is_known else steps
        views += merged if len(merged) < len(steps) else steps
        shape = steps[-1].shape
    return views or [lambda x: x[...]]

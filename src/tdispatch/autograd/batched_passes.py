"""Backward where outputs, inputs or seeds are batched.

The graph is that of the values, so a level that an output has is a plain axis there, and one pass
gives every example's gradient. A level that only a seed has stays on, and the formulas run batched.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tdispatch._core.autograd import leaves
from tdispatch._core.autograd.engine import run_backward
from tdispatch._core.autograd.graph import Node
from tdispatch._core.autograd.surveys import Survey
from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.base.context import GradMode
from tdispatch._core.base.keys import Device
from tdispatch._core.tensors import batched
from tdispatch._core.tensors.batched import Level, Levels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.gradient_devices import gradient_device
from tdispatch.autograd.peeking import peek_any
from tdispatch.errors import MissingKernelError, VmapError
from tdispatch.library.examples import example_of
from tdispatch.library.namespaces import ops

Found = dict[Node, Tensor]


class End(NamedTuple):
    """An output or an input of a pass, as it was when this was made: the tensor may be written."""

    node: Node | None
    levels: Levels
    varying: set[Level]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    device: Device  # for its seeds and zeros

    @classmethod
    def of(cls, x: Tensor) -> Self:
        levels, varying = batched.levels_of(x), batched.varying_levels(x)
        return cls(edge_of(x), levels, varying, x.shape, x.dtype, gradient_device(x.device))

    def or_zeros(self, vector: Tensor | None, *leading: int) -> Any:
        if vector is not None:
            return vector
        return ops.core.zeros((*leading, *self.shape), self.dtype, device=self.device)


def gradients(
    outputs: Sequence[End],
    seeds: Sequence[Tensor | None],
    inputs: dict[Node, Levels],
    retain_graph: bool,
    create_graph: bool,
    skips_zeros: bool = False,
) -> Found:
    """Each example's own gradient, for those of the inputs that are reached."""
    groups: dict[Levels, list[tuple[End, Tensor]]] = {}
    for output, seed in zip(outputs, seeds, strict=True):
        if output.node is not None and seed is not None:
            groups.setdefault(output.levels, []).append((output, seed))
    jobs: dict[tuple[Levels, Levels], set[Node]] = {}
    for levels in groups:
        for node, own in inputs.items():
            if set(own) <= set(levels):  # or no output that lacks them can follow from it
                jobs.setdefault((levels, own), set()).add(node)
    found: Found = {}
    with GradMode(create_graph, force=True):
        for (levels, own), targets in jobs.items():
            ends, given = zip(*groups[levels], strict=True)
            run = _Pass([end.node for end in ends], targets, create_graph, skips_zeros)
            values = [batched.absorbed(seed, levels) for seed in given]
            varying = [end.varying for end in ends] + list(map(batched.varying_levels, given))
            uniform = set(levels).difference(*varying)
            if uniform and Survey(run.roots, targets).hooked:  # a hook may bring in any example's
                uniform = set()
            if own == levels:
                grads = run.of(values, retain_graph or len(jobs) > 1)
            else:
                grads = run.of_each_example(values, levels, own)
            axes = (*(level for level in levels if level not in own), *own)
            for node, grad in grads.items():
                grad = batched.spread(grad, axes, uniform)
                found[node] = found[node] + grad if node in found else grad
    return found


def for_leaves(outputs: list[End], seeds: list[Tensor], retain: bool, create_graph: bool) -> Found:
    """By Leaf, the gradient for each `.grad` behind the outputs."""
    filled = Survey([end.node for end in outputs if end.node], None).filled
    for _, leaf, own in filled:
        leaves.check_room(leaf, {level for end in outputs for level in end.levels} - set(own))
    found = gradients(outputs, seeds, {node: own for node, _, own in filled}, retain, create_graph)
    return {leaf: found[node] for node, leaf, _ in filled if node in found}


class _Pass(NamedTuple):
    roots: list[Node]
    targets: set[Node]
    create_graph: bool
    skips_zeros: bool

    def of(self, seeds: list[Tensor], retain_graph: bool) -> Found:
        """Hooks and the like see one example at a time, as do formulas that can't be batched."""
        levels = batched.merged(*map(batched.levels_of, seeds))
        if not levels:
            return self._run(seeds, retain_graph)
        level = levels[-1]
        ahead = Survey(self.roots, self.targets)
        if not level.size or not ahead.is_opaque:
            try:
                return self._run(seeds, True)
            except Exception as error:  # in a user's formula, NumPy may wrap ours in its own
                may_loop = ahead.users or isinstance(error, VmapError | MissingKernelError)
                if not (level.size and may_loop):
                    raise
        each = [self.of(example_of(seeds, level, index), True) for index in range(level.size)]
        return {node: batched.batched(grads, level) for node, grads in _stacked(each).items()}

    def _run(self, seeds: list[Tensor], retain_graph: bool) -> Found:
        roots, targets, create_graph, skips_zeros = self
        return run_backward(roots, seeds, targets, retain_graph, create_graph, skips_zeros)

    def of_each_example(self, seeds: list[Tensor], levels: Levels, own: Levels) -> Found:
        """For inputs that all examples share, where one pass would give the sum of their gradients.

        So each example gets a pass, with the others' seeds at 0. The levels that the inputs lack
        become the first axes.
        """
        missing = [level for level in levels if level not in own]
        sizes = tuple(level.size for level in missing)
        self._check_zeros(seeds, missing[0])
        each = []
        for numbers in np.ndindex(sizes):
            chosen = dict(zip(missing, numbers, strict=True))
            index = (*(chosen.get(level, slice(None)) for level in levels), ...)
            alone = [ops.core.zeros_like(seed) for seed in seeds]
            for part, seed in zip(alone, seeds, strict=True):
                part[index] = seed[index]
            each.append(self.of(alone, True))
            if not each[0]:
                return {}
        if not each:
            found = self.of(seeds, True).items()
            return {node: ops.core.broadcast_to(x, sizes + x.shape) for node, x in found}
        found = _stacked(each).items()
        if any(peek_any(ops.core.isnan(grad)) for _, grad in found):
            raise missing[0].error(
                "a gradient is NaN, and may have become so through another example of {mapped}, "
                "since they all share this input. tdispatch.grad keeps the examples apart"
            )
        return {node: grad.reshape(sizes + grad.shape[1:]) for node, grad in found}

    def _check_zeros(self, seeds: list[Tensor], level: Level) -> None:
        """The examples whose seeds are 0 must add nothing."""
        ahead = Survey(self.roots, self.targets)
        if culprit := ahead.hooked or ahead.users:
            found = self.of([ops.core.zeros_like(seed) for seed in seeds], True)
            if any(peek_any(abs(grad) > 0) for grad in found.values()):
                raise level.error(
                    f"a hook or a derivative, as at {culprit}, makes something of a gradient of 0, "
                    "so the examples of {mapped} would mix in an input that they all share. "
                    "tdispatch.grad keeps them apart"
                )


def _stacked(each: list[Found]) -> Found:
    return {node: ops.core.stack([found[node] for found in each]) for node in each[0]}

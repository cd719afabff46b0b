"""A batching rule against a loop: in values, in what it writes, and in gradients."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from tdispatch._core.base.context import GradMode
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd import passes
from tdispatch.autograd.transforms import vmap
from tdispatch.errors import AutogradError
from tdispatch.library.entries import Resolver
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import map_leaves
from tdispatch.tools.opchecks.trial import Trial

_SIZES = (2, 5)  # so that a rule which mistakes an axis can't get by on equal sizes
_MOST_ALONE = 8

Vary = Callable[[Tensor, int], Any]  # makes the example of that number


def check_batching_rule(trial: Trial) -> bool:
    """With all tensors batched, and with each alone."""
    names = [
        argument.name
        for argument, value in zip(trial.arguments, trial.values, strict=True)
        for _ in tensors_in(value)
    ]
    if Resolver(trial.op).registered_rule() is None or not names or not trial.has_values:
        return False
    everything = range(len(names))
    for chosen in dict.fromkeys([tuple(everything), *((i,) for i in everything[:_MOST_ALONE])]):
        who = f"its batching rule, with {', '.join(repr(names[i]) for i in chosen)} batched,"
        for size, with_grad in product(_SIZES, (False, True)):
            _Comparison(trial, chosen, size, with_grad, who).run()
    return True


class _Comparison:
    def __init__(
        self, trial: Trial, chosen: tuple[int, ...], size: int, with_grad: bool, who: str
    ) -> None:
        self.trial, self.size, self.with_grad, self.who = trial, size, with_grad, who
        self.axes = [0 if i in chosen else None for i in range(len(tensors_in(trial.values)))]

    def run(self) -> None:
        vary, expected = self._by_loop()
        try:
            found = self._outputs(vmap(self._call, self.axes), vary)
        except Exception as error:
            raise self.trial.error(f"{self.who} raises {type(error).__name__}: {error}") from error
        for label, wanted in expected.items():
            self.trial.compare_one(label, found.get(label), wanted, self.who, "a loop")

    def _by_loop(self) -> tuple[Vary, dict[str, Any]]:
        """With examples as different as the kernel takes them."""
        for vary in (_moved, _scaled):
            with suppress(Exception):
                return vary, self._outputs(self._loop, vary)
        return _same, self._outputs(self._loop, _same)

    def _call(self, *tensors: Tensor) -> dict[str, Tensor]:
        copies = [ops.core.copy(x) for x in tensors]
        each = iter(copies)
        values = map_leaves(lambda x: next(each) if type(x) is Tensor else x, self.trial.values)
        outputs = self.trial.outputs(self.trial.op, list(values))
        if not self.with_grad:
            outputs |= {f"tensor {i} after the call": x for i, x in enumerate(copies)}
        return {label: x for label, x in outputs.items() if type(x) is Tensor}

    def _loop(self, *tensors: Tensor) -> dict[str, Tensor]:
        pairs = list(zip(tensors, self.axes, strict=True))
        each = [
            self._call(*(x if axis is None else x[i, ...] for x, axis in pairs))
            for i in range(self.size)
        ]
        return {label: ops.core.stack([one[label] for one in each]) for label in each[0]}

    def _batches(self, vary: Vary) -> Iterator[Tensor]:
        for x, axis in zip(tensors_in(self.trial.fresh()), self.axes, strict=True):
            if axis is not None:
                x = ops.core.stack([vary(x, number) for number in range(self.size)])
            yield x.requires_grad_(self.with_grad and x.dtype.kind in "fc")

    def _outputs(self, call: Callable[..., dict[str, Tensor]], vary: Vary) -> dict[str, Any]:
        """The results, and the gradients of a weighted sum of them if there are any."""
        with GradMode(True, force=True):
            tensors = list(self._batches(vary))
            outputs = call(*tensors)
            roots = [x for x in outputs.values() if x.requires_grad]
            inputs = [x for x in tensors if x.requires_grad]
            seeds = [np.cos(np.arange(x.size)).reshape(x.shape) for x in roots]
            seeds = [
                ops.core.asarray(w, x.dtype, x.device) for w, x in zip(seeds, roots, strict=True)
            ]
            try:
                grads = passes.grad(roots, inputs, seeds, materialize_grads=True) if roots else ()
            except AutogradError:
                grads = ()
        return outputs | {f"the gradient of floating tensor {i}": x for i, x in enumerate(grads)}


def _moved(x: Tensor, number: int) -> Any:
    """What was sorted, triangular, symmetric or positive stays so."""
    if x.dtype.kind not in "fc":
        return _scaled(x, number)
    if x.ndim > 1 and x.shape[-1] == x.shape[-2]:
        return _scaled(x, number) + ops.core.eye(x.shape[-1], dtype=x.dtype, device=x.device) * (
            number * 3 / 8
        )
    is_sorted = not x.ndim or (x.dtype.kind == "f" and ops.core.all(x[..., 1:] >= x[..., :-1]))
    return _scaled(x if is_sorted else ops.core.roll(x, number), number) + number * 3 / 8


def _same(x: Tensor, _number: int) -> Any:
    return x


def _scaled(x: Tensor, number: int) -> Any:
    """Near the given values, so that they are likely to be as valid."""
    return x * (1 - number / 16) if x.dtype.kind in "fc" else ops.core.roll(x, number)

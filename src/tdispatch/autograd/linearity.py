"""Whether users' derivatives are linear in their gradients and keep them in the graph.

Forward mode needs both, and one that clips or detaches would give a wrong tangent. Each is tried on
its own, since in a whole pass the other calls' slopes, NaNs and rounding errors would drown it.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.autograd.engine import run_backward
from tdispatch._core.autograd.graph import Node
from tdispatch._core.autograd.surveys import form_of, users_calls
from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.base.context import GradMode
from tdispatch._core.base.keys import Device, device_for_data
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.namespaces import ops

T = TypeVar("T")
_MOST_CALLS, _MOST_INPUTS, _MOST_RESULTS = 4, 16, 4  # that are tried alone, of one operator


def ordinary(shape: tuple[int, ...], dtype: np.dtype[Any], device: Device, number: int) -> Any:
    """Values near 1 that satisfy no simple equation, and are the same in every call."""
    places = np.arange(1, prod(shape) + 1).reshape(shape) + number / np.e
    values = 1 + np.sin(places**2) / 2 + (dtype.kind == "c") * 1j * np.cos(places**2 * np.e)
    kept = values if dtype.kind == "c" else values.real
    return ops.core.asarray(kept, dtype, device_for_data(device))


def first_unfit(roots: list[Node], targets: set[Node]) -> str | None:
    """The name of a call between these whose derivative fails its trial."""
    with GradMode(False), np.errstate(all="ignore"):
        for name, derivative in _derivatives(roots, targets):
            if not derivative.is_fit():
                return name
    return None


def _derivatives(roots: list[Node], targets: set[Node]) -> Iterator[tuple[str, "_Derivative"]]:
    kinds: dict[object, list[Any]] = {}
    for node, results, inputs in users_calls(roots, targets):
        kind = (node.name(), len(results), *(position for position, _ in inputs))
        kinds.setdefault(kind, []).append((node, results, [way for _, way in inputs]))
    for calls in kinds.values():
        for node, results, ways in _some(calls, _MOST_CALLS):
            groups = [[x] for x in results] if len(results) <= _MOST_RESULTS else [results]
            for way in _some(ways, _MOST_INPUTS):
                for group in groups:
                    yield node.name(), _Derivative(group, way[-1], {*group, node, *way})


def _some(items: Sequence[T], most: int) -> list[T]:
    """Evenly spread, from the first to the last."""
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, min(len(items), most))]


class _Derivative(NamedTuple):
    """One call's, from some of its results to one input."""

    results: list[Node]
    input: Node
    through: set[Node]

    def __call__(self, seeds: list[Tensor], create_graph: bool = False) -> Tensor:
        targets = {self.input}
        found = run_backward(self.results, seeds, targets, True, create_graph, through=self.through)
        return found[self.input]

    def is_fit(self) -> bool:
        forms = [form_of(node) for node in (self.input, *self.results)]
        if any(device == "meta" for _, _, device in forms):
            return True
        narrowest = max((np.finfo(dtype) for _, dtype, _ in forms), key=lambda info: info.eps)
        seeds = [-ordinary(*form, -1 - number) for number, form in enumerate(forms[1:])]
        grad = self(seeds)
        factors = (-4.0, 2.0 ** min(24, narrowest.maxexp // 2))  # a clip may only begin far out
        scales = all(self._scales(seeds, grad, factor, narrowest) for factor in factors)
        return scales and self._transposes(seeds, grad, narrowest)

    def _scales(self, seeds: list[Tensor], grad: Tensor, factor: float, info: Any) -> bool:
        """A power of two changes no rounding, so this holds however much cancels."""
        scaled = _wide(self([factor * seed for seed in seeds]))
        gap = _finite(abs(scaled - factor * _wide(grad)))
        underflow = abs(factor) * float(info.smallest_subnormal) + float(info.tiny)
        return not gap.sum() > _tolerance(info) * _finite(abs(scaled)).sum() + underflow * grad.size

    def _transposes(self, seeds: list[Tensor], grad: Tensor, info: Any) -> bool:
        """<seeds, transposed(v)> is <grad, v>, for a v with which the latter does not cancel."""
        signs = ops.core.where(grad == 0, 1, ops.core.sign(grad))
        vector = signs * abs(ordinary(*form_of(self.input), 0))
        here = [_terms(seeds[number], x) for number, x in self._transposed(vector).items()]
        there = _terms(grad, vector)
        if not here:
            return not ops.core.any(abs(there) > 0)
        is_alike = len(here) == 1 and here[0].shape == there.shape
        if is_alike and ops.core.all(ops.core.isfinite(here[0]) == ops.core.isfinite(there)):
            here, there = [_finite(here[0])], _finite(there)  # NaN has kept to its own elements
        gap = abs(sum(terms.sum() for terms in here) - there.sum())
        allowed = _tolerance(info) * sum(abs(terms).sum() for terms in (*here, there))
        if not gap > allowed:
            return True
        # Where the slopes cancel, both sides are rounding errors. The next seeds show how large.
        eps = float(info.eps)
        noise = _finite(abs(_terms(self([x * (1 + 4 * eps) for x in seeds]), vector) - there))
        return not gap > allowed + 8 * noise.sum() + min(1024 * eps, eps**0.5) * grad.size**0.5

    def _transposed(self, vector: Tensor) -> dict[int, Tensor]:
        """For the results whose gradients stay in the graph, by their numbers."""
        with GradMode(True, force=True):
            seeds = [
                ordinary(*form_of(node), number).requires_grad_()
                for number, node in enumerate(self.results)
            ]
            root = edge_of(self(seeds, create_graph=True))
        numbers = {node: number for number, x in enumerate(seeds) if (node := edge_of(x))}
        found = run_backward([root], [vector], set(numbers), True, False) if root else {}
        return {numbers[node]: image for node, image in found.items()}


def _tolerance(info: Any) -> float:
    """At least what an iterative solver may leave."""
    return float(max(float(info.eps) ** 0.5, 1e-3))


def _terms(a: Tensor, b: Tensor) -> Any:
    """Of their inner product."""
    return (_wide(a).conj() * _wide(b)).real


def _wide(x: Tensor) -> Any:
    """On the CPU, since another device may lack double precision."""
    return wide(ops.core.to_device(x, "cpu"))


def _finite(x: Tensor) -> Any:
    return ops.core.where(ops.core.isfinite(x), x, 0)

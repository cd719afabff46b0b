"""A recorded call's derivative as a linear map, in both directions.

Forward mode has no rules of its own. Backward is linear in its seed, so its derivative by the seed
is its transpose, whatever that seed is. So a tangent is right to every order, and for writes and
users' operators, for the same reasons that a gradient is.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from tdispatch._core.autograd import leaves
from tdispatch._core.autograd.surveys import Survey
from tdispatch._core.base.context import GradMode
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd import batched_passes
from tdispatch.autograd.batched_passes import End
from tdispatch.autograd.peeking import peek_any
from tdispatch.autograd.recorded_calls import RecordedCall, as_variable, retire
from tdispatch.errors import AutogradError
from tdispatch.library.namespaces import ops

Vectors = Sequence[Tensor | None]  # None stands for zeros
_MOST_TRIALS = 8  # further results share them


class LinearMap:
    """Backward, from a vector for each of `sources` to one for each of `targets`."""

    def __init__(self, sources: list[End], targets: list[End]) -> None:
        self.sources, self.targets = sources, targets
        self.skips_zeros = False

    @classmethod
    def backward(cls, call: RecordedCall) -> "LinearMap":
        return cls(list(map(End.of, call.outputs)), list(map(End.of, call.inputs)))

    def survey(self) -> Survey:
        return batched_passes.survey(self.sources, self.targets)

    def __call__(self, vectors: Vectors, create_graph: bool) -> list[Tensor | None]:
        inputs = {end.node: end.levels for end in self.targets if end.node}
        found = batched_passes.gradients(
            self.sources, vectors, inputs, True, create_graph, self.skips_zeros
        )
        return [found.get(end.node) if end.node else None for end in self.targets]

    def transposed(self, survey: Survey) -> "LinearMap":
        """`survey` is its own. A formula that may refuse a seed gets one with nothing special."""
        with GradMode(True, force=True), np.errstate(all="ignore"):  # nobody needs its values
            is_plain = not (survey.inspects or survey.users)
            seeds = [
                as_variable(_ones(end) if is_plain else _ordinary(end, number))
                if end.node
                else None
                for number, end in enumerate(self.sources)
            ]
            results = self(seeds, create_graph=True)
            transposed = LinearMap(_ends(results, self.targets), _ends(seeds, self.sources))
        retire([seed for seed in seeds if seed is not None])
        return transposed

    def is_transpose_of(self, other: "LinearMap") -> bool:
        """As far as one trial for each of the other's sources shows.

        It is not if a user's derivative clips its gradient, say, or takes it out of the graph.
        """
        live = [i for i, end in enumerate(other.sources) if end.node and end.device != "meta"]
        with GradMode(False), np.errstate(all="ignore"):
            groups = (live[first::_MOST_TRIALS] for first in range(min(len(live), _MOST_TRIALS)))
            return all(self._agrees(other, group) for group in groups)

    def _agrees(self, other: "LinearMap", group: list[int]) -> bool:
        """<seed, self(v)> is <other(seed), v>, for a v with which the latter does not cancel."""
        eps = max(
            float(np.finfo(end.dtype).eps) for end in other.sources + other.targets if end.node
        )
        seeds = [
            -3 * _ordinary(end, -1 - i) if i in group else None
            for i, end in enumerate(other.sources)
        ]
        grads = list(map(End.or_zeros, other.targets, other(seeds, False)))
        vectors = [
            ops.core.where(grad == 0, 1, ops.core.sign(grad)) * abs(_ordinary(end, i))
            for i, (grad, end) in enumerate(zip(grads, other.targets, strict=True))
        ]
        here, there = _terms(seeds, self(vectors, False)), _terms(grads, vectors)
        gap: Any = abs(sum(term.sum() for term in here) - sum(term.sum() for term in there))
        allowed = max(eps**0.5, 1e-6) * sum(abs(term).sum() for term in here + there)
        if not peek_any(gap > allowed):
            return True
        # Where the slopes cancel, both sides are rounding errors. The next seeds show how large.
        seeds = [None if x is None else x * (1 + 4 * eps) for x in seeds]
        nearby = list(map(End.or_zeros, other.targets, other(seeds, False)))
        noise = sum(abs(a - b).sum() for a, b in zip(there, _terms(nearby, vectors), strict=True))
        floor = 8 * eps * sum(term.size for term in there) ** 0.5 * bool(here)
        return not peek_any(gap > allowed + 8 * noise + floor)


def forward(backward: LinearMap, tangents: Vectors, create_graph: bool) -> list[Tensor | None]:
    """The outputs' tangents, or an error where backward is not linear."""
    survey = backward.survey()
    if survey.hooked:
        raise AutogradError(
            f"jvp can't pass the hook on the result of {survey.hooked}, since a hook may do "
            "anything to a gradient. Remove the hook, or use vjp"
        )
    transposed = backward.transposed(survey)
    found = transposed(tangents, create_graph)
    if survey.users and not transposed.is_transpose_of(backward):
        raise AutogradError(
            f"jvp needs derivatives that are linear in their gradient and keep it in the graph, "
            f"and that of {survey.users} or another of yours is not. Use vjp"
        )
    return found


def _ends(tensors: Vectors, like: list[End]) -> list[End]:
    pairs = zip(tensors, like, strict=True)
    return [end._replace(node=None) if x is None else End.of(x) for x, end in pairs]


def _terms(first: Vectors, second: Vectors) -> list[Any]:
    """Of their inner product, in double precision, which another device may lack."""
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if a is not None and b is not None]
    return [(_wide(a).conj() * _wide(b)).real for a, b in pairs]


def _wide(x: Tensor) -> Any:
    on_cpu = ops.core.to_device(leaves.detach(x), "cpu")
    return ops.core.astype(on_cpu, np.result_type(x.dtype, np.float64))


def _ones(end: End) -> Any:
    return ops.core.broadcast_to(ops.core.ones((), end.dtype, device=end.device), end.shape)


def _ordinary(end: End, number: int) -> Any:
    """Values near 1 that satisfy no simple equation, and are the same in every call."""
    places = np.arange(1, prod(end.shape) + 1).reshape(end.shape) + number / np.e
    values = 1 + np.sin(places**2) / 2 + (end.dtype.kind == "c") * 1j * np.cos(places**2 * np.e)
    return ops.core.asarray(values if end.dtype.kind == "c" else values.real, end.dtype, end.device)

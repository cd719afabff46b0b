"""A recorded call's derivative as a linear map, in both directions.

Forward mode has no rules of its own. Backward is linear in its seed, so its derivative by the seed
is its transpose, whatever that seed is. So a tangent is right to every order, and for writes and
users' operators, for the same reasons that a gradient is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tdispatch._core.autograd.graph import Node
from tdispatch._core.autograd.surveys import Survey
from tdispatch._core.base.context import GradMode
from tdispatch._core.tensors.copying import clone
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd import batched_passes
from tdispatch.autograd.batched_passes import End
from tdispatch.autograd.linearity import first_unfit, ordinary
from tdispatch.autograd.recorded_calls import RecordedCall, as_variable, retire
from tdispatch.errors import AutogradError
from tdispatch.library.namespaces import ops

Vectors = Sequence[Tensor | None]  # None stands for zeros


class LinearMap:
    """Backward, from a vector for each of `sources` to one for each of `targets`."""

    def __init__(
        self, sources: list[End], targets: list[End], outputs: Sequence[Tensor] = ()
    ) -> None:
        self.sources, self.targets, self.outputs = sources, targets, outputs
        self.skips_zeros = False

    @classmethod
    def backward(cls, call: RecordedCall) -> "LinearMap":
        return cls(list(map(End.of, call.outputs)), list(map(End.of, call.inputs)), call.outputs)

    def nodes(self) -> tuple[list[Node], set[Node]]:
        """Those that it starts from and ends at. Without the latter there is no pass."""
        targets = {end.node for end in self.targets if end.node}
        return [end.node for end in self.sources if end.node and targets], targets

    def survey(self) -> Survey:
        return Survey(*self.nodes())

    def __call__(self, vectors: Vectors, create_graph: bool) -> list[Tensor | None]:
        inputs = {end.node: end.levels for end in self.targets if end.node}
        found = batched_passes.gradients(
            self.sources, vectors, inputs, True, create_graph, self.skips_zeros
        )
        return [found.get(end.node) if end.node else None for end in self.targets]

    def transposed(self, survey: Survey) -> "LinearMap":
        """`survey` is its own. A formula that may refuse a seed gets one with nothing special."""
        with GradMode(True, force=True), np.errstate(all="ignore"):  # nobody needs its values
            seeds = [
                as_variable(self._seed(number, survey)) if end.node else None
                for number, end in enumerate(self.sources)
            ]
            results = self(seeds, create_graph=True)
            transposed = LinearMap(_ends(results, self.targets), _ends(seeds, self.sources))
        retire([seed for seed in seeds if seed is not None])
        return transposed

    def _seed(self, number: int, survey: Survey) -> Any:
        end = self.sources[number]
        backend = end.device.backend
        if backend.mixes_with_cpu and backend.xp is None and not survey.inspects:
            # Only the output itself says which of its elements there are, as of a sparse one.
            return clone(self.outputs[number])
        if survey.inspects or survey.users:
            return ordinary(end.shape, end.dtype, end.device, number)
        return ops.core.broadcast_to(ops.core.ones((), end.dtype, device=end.device), end.shape)


def forward(backward: LinearMap, tangents: Vectors, create_graph: bool) -> list[Tensor | None]:
    """The outputs' tangents, or an error where backward is not linear."""
    survey = backward.survey()
    if survey.hooked:
        raise AutogradError(
            f"jvp can't pass the hook on the result of {survey.hooked}, since a hook may do "
            "anything to a gradient. Remove the hook, or use vjp"
        )
    found = backward.transposed(survey)(tangents, create_graph)
    if survey.users and (name := first_unfit(*backward.nodes())):
        raise AutogradError(
            "jvp needs derivatives that are linear in their gradient and keep it in the graph, "
            f"and that of {name} is not. Use vjp"
        )
    return found


def _ends(tensors: Vectors, like: list[End]) -> list[End]:
    pairs = zip(tensors, like, strict=True)
    return [end._replace(node=None) if x is None else End.of(x) for x, end in pairs]

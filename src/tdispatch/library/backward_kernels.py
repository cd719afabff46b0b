"""`register_autograd`: a backward function and its `setup_context` as a kernel."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from tdispatch._core.callbacks import Callbacks
from tdispatch._core.context import GradMode
from tdispatch._core.dispatch import Kernel
from tdispatch._core.exchange import unwrap
from tdispatch._core.tensor import Tensor
from tdispatch.errors import AutogradError
from tdispatch.library.contexts import Context
from tdispatch.library.derivatives import is_overwritten, refusing_hidden
from tdispatch.library.registry import Registration
from tdispatch.library.sources import Source, name_of, source_of
from tdispatch.library.trees import map_leaves
from tdispatch.schema.annotations import signature_of, wants_arrays

if TYPE_CHECKING:
    from tdispatch.library.operators import Operator

Function = Callable[..., Any]


def backward_registration(
    backward: Function, setup_context: Function | None, source: Source, arrays: bool | None
) -> Registration:
    if not callable(backward) or not (setup_context is None or callable(setup_context)):
        raise TypeError("register_autograd expects functions as backward and setup_context")
    takes_arrays = wants_arrays(signature_of(backward)) if arrays is None else arrays
    setup = setup_context and _with_four_arguments(setup_context)

    def build(op: Operator) -> Kernel:
        make_node = partial(_OperatorContext, op, backward, setup, takes_arrays)
        return refusing_hidden(op, Callbacks(make_node))

    return Registration(name_of(backward), source_of(backward) or source, build, fn=backward)


def _with_four_arguments(setup: Function) -> Function:
    """`setup` as a function of ctx, inputs, keyword-only inputs and output, in that order."""
    signature = signature_of(setup)
    names = list(signature.parameters) if signature else []
    by_name = "keyword_only_inputs" in names and "output" in names  # as PyTorch passes them

    def with_four(ctx: Context, inputs: Any, named: dict[str, Any], output: Any) -> None:
        if by_name:
            setup(ctx, inputs, keyword_only_inputs=named, output=output)
        elif named and len(names) != 3:
            setup(ctx, inputs, named, output)
        else:
            setup(ctx, inputs, output)

    return with_four


class _OperatorContext(Context):
    __slots__ = ("_arrays", "_backward_fn", "_op", "_setup_fn")

    def __init__(
        self, op: Operator, backward: Function, setup: Function | None, arrays: bool
    ) -> None:
        super().__init__()
        self._op, self._backward_fn, self._setup_fn = op, backward, setup
        self._arrays = self._opaque = arrays

    def _setup(self, values: list[Any], outputs: Any) -> None:
        arguments = list(zip(self._op.schema.arguments, values, strict=True))
        inputs = tuple(value for argument, value in arguments if not argument.kwarg_only)
        named = {a.name: value for a, value in arguments if a.kwarg_only and not a.is_out}
        self.needs_input_grad = tuple(edge is not None for edge in self._edges[: len(inputs)])
        if self._setup_fn is not None:
            with GradMode(False):
                self._setup_fn(self, inputs, named, outputs)
        self._seal_outputs([outputs], self._seal_inputs(values, [outputs]))

    def _restore(self, value: Any) -> Any:
        value = super()._restore(value)
        return _as_array(value) if self._arrays else value

    def _backward(
        self, grads: tuple[Any, ...], wanted: list[bool], create_graph: bool
    ) -> list[Any]:
        arguments = [a for a in self._op.schema.arguments if not is_overwritten(self._op, a)]
        given = [list(grad) if isinstance(grad, tuple) else grad for grad in grads]
        if self._arrays:
            given = map_leaves(_as_array, given)
        returned = self._backward_fn(self, *given)
        unwritten = sum(not argument.is_out for argument in arguments)
        values = self._checked(returned, (len(self.needs_input_grad), unwritten, len(arguments)))
        for argument, is_wanted in list(zip(arguments, wanted, strict=False))[len(values) :]:
            if is_wanted:
                raise AutogradError(
                    f"the backward of {self.name()} returned no gradient for the keyword-only "
                    f"'{argument.name}'. Return one for each of its {len(arguments)} arguments"
                )
        return self._for_graph(values, grads) if create_graph else values


def _as_array(value: Any) -> Any:
    return unwrap(value) if isinstance(value, Tensor) else value

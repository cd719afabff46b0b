"""`register_autograd`: a backward function and its `setup_context` as a kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tdispatch._core.autograd.contexts import outline
from tdispatch._core.autograd.graph import Node
from tdispatch._core.autograd.python_nodes import Callbacks
from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.base.context import GradMode
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap
from tdispatch.errors import AutogradError
from tdispatch.library import numba_functions
from tdispatch.library.derivatives.compiled_backward import call_compiled
from tdispatch.library.derivatives.contexts import Context
from tdispatch.library.derivatives.formulas import is_overwritten, refusing_hidden
from tdispatch.library.registry import Registration
from tdispatch.library.sources import Source, name_of, source_of
from tdispatch.library.trees import map_leaves
from tdispatch.schema.annotations import signature_of, wants_arrays
from tdispatch.schema.model import NO_DEFAULT, Argument

Function = Callable[..., Any]


def backward_registration(
    backward: Function, setup_context: Function | None, source: Source, arrays: bool | None
) -> Registration:
    if not callable(backward) or not (setup_context is None or callable(setup_context)):
        raise TypeError("register_autograd expects functions as backward and setup_context")
    if numba_functions.takes_arrays(setup_context):
        raise TypeError("setup_context writes to ctx, which Numba can't. Leave it plain Python")
    call = backward
    takes_arrays = wants_arrays(signature_of(backward)) if arrays is None else arrays
    if numba_functions.takes_arrays(backward) and arrays is not False:
        call, takes_arrays = partial(call_compiled, numba_functions.as_formula(backward)), False
    setup = setup_context and _with_four_arguments(setup_context)

    def build(op: Operator) -> Kernel:
        make_node = partial(_OperatorContext, op, call, setup, takes_arrays)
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


class _Needs(list[bool]):
    """`needs_input_grad` for a list of tensors. Taken as one bool, whether any of them needs it."""

    def __bool__(self) -> bool:
        return any(self)

    def __eq__(self, other: object) -> bool:
        return bool(self) == other if isinstance(other, int) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(bool(self))


def _needs(argument: Argument, value: Any, edge: Node | None) -> bool | _Needs:
    if isinstance(value, list) and argument.type.base == "Tensor":
        return _Needs(edge is not None and edge_of(item) is not None for item in value)
    return edge is not None


class _OperatorContext(Context):
    __slots__ = ("_backward_fn", "_fewest", "_op", "_setup_fn")

    def __init__(
        self, op: Operator, backward: Function, setup: Function | None, arrays: bool
    ) -> None:
        self._op, self._backward_fn, self._setup_fn = op, backward, setup
        self._lends_arrays = self._opaque = arrays

    def _setup(self, values: list[Any], outputs: Any) -> None:
        arguments = list(zip(self._op.schema.arguments, values, strict=True))
        inputs = tuple(value for argument, value in arguments if not argument.kwarg_only)
        named = {a.name: value for a, value in arguments if a.kwarg_only and not a.is_out}
        self.needs_input_grad = tuple(map(_needs, self._op.schema.arguments, inputs, self._edges))
        self._outlines = list(map(outline, values))
        self._fewest = len(inputs)
        while self._fewest and _may_be_left_out(*arguments[self._fewest - 1]):
            self._fewest -= 1
        if self._setup_fn is not None:
            with GradMode(False):
                self._setup_fn(self, inputs, named, outputs)
        self._seal_outputs([outputs], self._seal_inputs(values, [outputs]))

    def _restore(self, value: Any) -> Any:
        value = super()._restore(value)
        return _as_array(value) if self._lends_arrays else value

    def _call_backward(self, grads: list[Any], wanted: list[bool]) -> list[Any]:
        arguments = [a for a in self._op.schema.arguments if not is_overwritten(self._op, a)]
        if self._lends_arrays:
            grads = map_leaves(_as_array, grads)
        returned = self._backward_fn(self, *grads)
        unwritten = sum(not argument.is_out for argument in arguments)
        counts = (len(self.needs_input_grad), unwritten, len(arguments))
        if isinstance(returned, list) and 1 not in counts and not self._is_for_first(returned):
            returned = tuple(returned)
        # A bare None is more likely a forgotten `return` than the only gradient.
        fewer = () if returned is None else range(self._fewest, counts[0])
        values = self._checked(returned, (*counts, *fewer), wanted)
        for argument, is_wanted in list(zip(arguments, wanted, strict=False))[len(values) :]:
            if is_wanted:
                raise AutogradError(
                    f"the backward of {self.name()} returned no gradient for the keyword-only "
                    f"'{argument.name}'. Return one for each of its {len(arguments)} arguments"
                )
        return values

    def _is_for_first(self, returned: list[Any]) -> bool:
        """Whether a list is the gradient of a `Tensor[]` alone, and not one for each argument."""
        is_flat = not any(isinstance(item, list | tuple) for item in returned)
        first = self._outlines[0]
        return (
            self._fewest == 1
            and is_flat
            and isinstance(first, list)
            and len(first) == len(returned)
        )


def _may_be_left_out(argument: Argument, value: Any) -> bool:
    """PyTorch's backward returns no gradient for the defaults that a call did not pass."""
    return argument.default is not NO_DEFAULT and not tensors_in(value)


def _as_array(value: Any) -> Any:
    return unwrap(value) if isinstance(value, Tensor) else value

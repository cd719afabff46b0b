"""`Function`: a forward and a backward of your own, without an operator."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from tdispatch._core.autograd import python_nodes
from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.base.context import GradMode, is_recording
from tdispatch._core.base.locking import locked
from tdispatch._core.tensors import batched
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import wrap
from tdispatch.autograd.function_writes import check_writes, mentions_mark_dirty, undo_writes
from tdispatch.errors import AutogradError, MissingDerivativeError
from tdispatch.library.derivatives.contexts import Context
from tdispatch.library.derivatives.swapped_gradients import outline
from tdispatch.library.trees import is_array, leaves_of
from tdispatch.schema.annotations import written_signature


class Function:
    """Subclass it with static methods `forward` and `backward`, and call `apply`, as in PyTorch.

    `forward(ctx, *args)` runs unrecorded. Or write `forward(*args)` and `setup_context(ctx, inputs,
    output)`. `backward(ctx, *grads)` returns one gradient for each argument, or None; for a list of
    tensors, a list. `vjp` is another name for `backward`. Under `tdispatch.vmap` it is applied to
    each example, unless it has a batching rule: a static method `vmap(info, in_dims, *args)`.
    """

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    vjp: Callable[..., Any]
    setup_context: Callable[..., Any] | None = None
    vmap: Callable[..., Any] | None = None

    def __init__(self) -> None:
        raise TypeError(f"call {type(self).__name__}.apply(...): a Function has no instances")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record the call if an argument requires grad."""
        if not hasattr(cls, "forward"):
            raise TypeError(f"{cls.__name__} needs a static method forward")
        if kwargs or cls.setup_context is not None:
            args = _by_position(cls, args, kwargs)
        inputs = python_nodes.tensors_in(args)
        if batched.any_level_runs() and any(map(batched.level_of, leaves_of(args))):
            with locked():  # so that no child is forked with half a module
                from tdispatch.autograd.mapped_functions import apply_to_examples

            return apply_to_examples(cls, args)
        edges = tuple(map(edge_of, args)) if is_recording() else (None,) * len(args)
        if is_recording():
            _refuse_hidden_tensors(cls, args, inputs)
        ctx = _FunctionContext(cls)  # after its edges, since a node is newer than those
        ctx.needs_input_grad = tuple(edge is not None for edge in edges)
        is_recorded = any(ctx.needs_input_grad)
        if is_recorded:
            ctx._outlines = list(map(outline, args))
        if mentions_mark_dirty(cls):
            for tensor in inputs:
                python_nodes.expect_write(tensor)
        watched = [(tensor, python_nodes.watch(tensor)) for tensor in inputs if is_recorded]
        with GradMode(False):
            if cls.setup_context is None:
                returned = cls.forward(ctx, *args)
            else:
                returned = cls.forward(*args)
                cls.setup_context(ctx, args, returned)
        several = isinstance(returned, tuple)
        outputs = [_as_tensors(value) for value in (returned if several else [returned])]
        kind = type(returned)
        del returned  # so that a fresh output is seen to be nobody else's, and is not copied
        if is_recorded:
            ctx._connect(cls.__name__, edges)
            try:
                check_writes(cls, ctx, watched, outputs)
            except AutogradError:
                undo_writes(watched)
                raise
            dirty = ctx._dirty
            del watched
            constants = ctx._seal_inputs(args, outputs)
            ctx._attach(outputs, dirty)
            ctx._seal_outputs(outputs, constants)
        return getattr(kind, "_make", tuple)(outputs) if several else outputs[0]


class _FunctionContext(Context):
    __slots__ = ("_function",)

    def __init__(self, function: type[Function]) -> None:
        super().__init__()
        self._function = function

    def _call_backward(self, grads: list[Any], wanted: list[bool]) -> list[Any]:
        backward = getattr(self._function, "backward", None) or getattr(self._function, "vjp", None)
        if backward is None:
            raise MissingDerivativeError(
                f"{self.name()} has no backward, so backward can't pass through it"
            )
        returned = backward(self, *grads)
        if isinstance(returned, list) and len(wanted) != 1:
            returned = tuple(returned)
        values = self._checked(returned, (len(wanted),), wanted)
        for position, value in enumerate(values):
            if value is None and wanted[position] and isinstance(self._outlines[position], list):
                raise AutogradError(
                    f"the backward of {self.name()} returned None for argument {position}, a list "
                    "with tensors that require grad. Return a list with a gradient for each"
                )
        return values


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a `backward` that leaves the graph. Differentiating its result raises."""

    @wraps(backward)
    def unrecorded(ctx: Context, *grads: Any) -> Any:
        ctx._opaque = True
        with GradMode(False):
            return backward(ctx, *grads)

    return unrecorded


def _by_position(
    cls: type[Function], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    ctx = (None,) * (cls.setup_context is None)
    bound = written_signature(cls.forward).bind(*ctx, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"{cls.__name__}.forward can't have keyword-only arguments")
    return bound.args[len(ctx) :]


def _refuse_hidden_tensors(cls: type, args: tuple[Any, ...], seen: list[Tensor]) -> None:
    known = set(map(id, seen))
    for value in leaves_of(args):
        if isinstance(value, Tensor) and id(value) not in known and edge_of(value) is not None:
            raise AutogradError(
                f"{cls.__name__} got a tensor that requires grad inside a dict, where its gradient "
                "would be lost. Pass it as an argument of its own, or in a list"
            )


def _as_tensors(value: Any) -> Any:
    """An array that forward returns becomes a Tensor, or its gradient would be lost."""
    if isinstance(value, Tensor) or not any(map(is_array, leaves_of(value))):
        return value
    if isinstance(value, list | tuple):
        return [_as_tensors(item) for item in value]
    if isinstance(value, dict):
        raise TypeError("a Function returns tensors alone, in a tuple or in lists: not in a dict")
    tensor = wrap(value[...] if value.shape == () else value)
    return value if tensor is None else tensor

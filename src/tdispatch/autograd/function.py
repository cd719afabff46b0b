"""`Function`: a forward and a backward of your own, without an operator."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any

from tdispatch._core.autograd import functions
from tdispatch._core.base.context import GradMode
from tdispatch._core.base.locking import locked
from tdispatch._core.tensors import batched
from tdispatch.autograd.function_writes import Watched, check_writes, undo_writes
from tdispatch.errors import AutogradError, MissingDerivativeError
from tdispatch.library.derivatives.contexts import Context
from tdispatch.library.trees import leaves_of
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
        if batched.any_level_runs() and any(map(batched.level_of, leaves_of(args))):
            with locked():  # so that no child is forked with half a module
                from tdispatch.autograd.mapped_functions import apply_to_examples

            return apply_to_examples(cls, args)
        return functions.apply(cls, args, _FunctionContext)


class _FunctionContext(Context):
    __slots__ = ("_function",)
    _function: type[Function]

    def _check_writes(self, watched: Watched, outputs: list[Any]) -> None:
        try:
            check_writes(self._function, self, watched, outputs)
        except AutogradError:
            undo_writes(watched)
            raise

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
    ctx, forward = (None,) * (cls.setup_context is None), cls.forward
    if not kwargs and type(forward) is FunctionType and not vars(forward):  # so nothing wraps it
        code = forward.__code__
        if code.co_argcount == len(ctx) + len(args) and not code.co_kwonlyargcount:
            return args
    bound = written_signature(cls.forward).bind(*ctx, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"{cls.__name__}.forward can't have keyword-only arguments")
    return bound.args[len(ctx) :]

"""The Tensor's part in autograd's interface."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tdispatch._core.autograd import leaves
from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.batched import Levels, absorbed, levels_of, spread
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd import passes
from tdispatch.operators._declare import core


class HookHandle:
    """What `register_hook` returns. As a context manager it removes the hook on the way out."""

    def __init__(self, hooks: dict[object, Any], hook: Callable[[Tensor], Any]) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> "HookHandle":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.remove()


def register_hook(self: Tensor, hook: Callable[[Tensor], Any]) -> HookHandle:
    """Have `hook(grad)` see this tensor's gradient in backward. It may return another."""
    if not callable(hook):
        raise TypeError(f"a hook must be callable, got {type(hook).__name__}")
    levels = levels_of(self)
    return HookHandle(
        leaves.hooks_of(self), partial(_on_examples, hook, levels) if levels else hook
    )


def _on_examples(hook: Callable[[Tensor], Any], levels: Levels, grad: Tensor) -> Any:
    """The hook of a batched tensor gets a batched gradient, even after `vmap` has returned."""

    def run() -> Any:
        given = spread(grad, levels)
        value = hook(given)
        return absorbed(given if value is None else core.asarray(value), levels)

    for level in levels:
        run = partial(level.during, run)
    return run()


def backward(
    self: Tensor,
    gradient: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
) -> None:
    """Add this tensor's gradient to the `.grad` of every leaf behind it, or of `inputs`."""
    passes.backward(self, [gradient], retain_graph, create_graph, inputs)


def _is_leaf(self: Tensor) -> bool:
    """Whether this tensor was not made by a recorded call."""
    return leaves.get_grad_fn(self) is None


_ATTRIBUTES: dict[str, Any] = {
    "requires_grad": property(leaves.get_requires_grad, leaves.requires_grad_),
    "requires_grad_": leaves.requires_grad_,
    "grad": property(leaves.get_grad, leaves.set_grad, lambda self: leaves.set_grad(self, None)),
    "grad_fn": property(leaves.get_grad_fn),
    "is_leaf": property(_is_leaf),
    "detach": leaves.detach,
    "retain_grad": leaves.retain_grad,
    "register_hook": register_hook,
    "backward": backward,
}

for name, value in _ATTRIBUTES.items():
    set_attribute(name, value)

"""Noticing a `backward` that returns its gradients in the wrong order.

None may rightly stand for a tensor that requires grad, and a gradient that nobody needs is rightly
dropped. But a gradient that can't be its own argument's, and fits a tensor that got None, was meant
for that tensor.
"""

from collections.abc import Iterator
from itertools import compress
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import AutogradError
from tdispatch.library.trees import is_array, leaves_of

Shape = tuple[int, ...]
_Input = tuple[Shape | None, bool]  # its shape if it can have a gradient, and whether it needs one
Outline = _Input | list["Outline"]  # as `_core.autograd.contexts.outline` makes it


def check_order(label: str, inputs: list[Outline], grads: list[Any], wanted: list[bool]) -> None:
    """`wanted` says of each argument whether this pass needs its gradient."""
    if all(isinstance(grad, Tensor) for grad in compress(grads, wanted)):
        return
    dropped: list[tuple[str, Shape]] = []
    unneeded: list[tuple[str, Shape | None, Any]] = []
    for position, (argument, returned) in enumerate(zip(inputs, grads, strict=False)):
        for name, (shape, needs_grad), grad in _pairs(f"argument {position}", argument, returned):
            if not needs_grad and grad is not None:
                unneeded.append((name, shape, grad))
            elif needs_grad and grad is None and wanted[position] and shape is not None:
                dropped.append((name, shape))
    for needy, needed_shape in dropped:
        for name, shape, grad in unneeded:
            if _fits(grad, needed_shape) and (shape is None or not _fits(grad, shape)):
                what = (
                    "is not a tensor of floats" if shape is None else f"has the other shape {shape}"
                )
                raise AutogradError(
                    f"the backward of {label} returned None for {needy}, which requires grad, and "
                    f"a gradient for {name}, which {what}. Return the gradients in the order of "
                    "the arguments, with None for those that have none"
                )


def _pairs(name: str, argument: Outline, grad: Any) -> Iterator[tuple[str, _Input, Any]]:
    """Each item of a list goes with its own gradient, or else with what came for the whole."""
    if not isinstance(argument, list):
        yield name, argument, grad
        return
    is_split = isinstance(grad, list | tuple) and len(grad) == len(argument)
    for i, item in enumerate(argument):
        yield from _pairs(f"item {i} of {name}", item, grad[i] if is_split else grad)


def _fits(grad: Any, shape: Shape) -> bool:
    """Whether this is, or holds, an array to which a tensor of that shape broadcasts."""
    return any(
        len(shape) <= len(array.shape)
        and all(own in (1, size) for own, size in zip(shape[::-1], array.shape[::-1], strict=False))
        for array in filter(is_array, leaves_of(grad))
    )

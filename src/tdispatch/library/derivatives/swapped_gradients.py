"""Noticing a `backward` that returns its gradients in the wrong order.

None may rightly stand for a tensor that requires grad, and a gradient that nobody needs is rightly
dropped. But a gradient that can't be its own argument's, and fits a tensor that got None, was meant
for that tensor.
"""

from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import AutogradError
from tdispatch.library.trees import is_array, leaves_of

Shape = tuple[int, ...]


class _Input(NamedTuple):
    shape: Shape | None  # None for what has no gradient, such as a number or an index
    needs_grad: bool = False


Outline = _Input | list["Outline"]
_NO_ARRAY = _Input(None)
_ABSENT = _Input(())  # an optional tensor, whose gradient may be computed all the same


def outline(value: Any) -> Outline:
    """What `check_order` must know of an argument, without keeping it alive."""
    if isinstance(value, Tensor | np.ndarray) and value.dtype.kind in "biu":
        return _NO_ARRAY
    if isinstance(value, Tensor):
        return _Input(value.shape, edge_of(value) is not None)
    if isinstance(value, list | tuple):
        items = list(map(outline, value))
        return items if items.count(_NO_ARRAY) < len(items) else _NO_ARRAY
    if is_array(value) and isinstance(value.shape, tuple) and not isinstance(value, np.generic):
        return _Input(value.shape)
    return _ABSENT if value is None else _NO_ARRAY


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

"""Tensors as nodes of JAX's trees, so that they can be the arguments and results of `jax.jit`.

A tensor's one leaf is its library's array. JAX rebuilds trees around leaves of all kinds (shapes,
shardings, bare objects) and expects the same tree again. So a leaf that is no JAX array gets a
tensor too, which gives that very leaf back.
"""

import weakref
from functools import cache
from typing import Any

import jax
import numpy as np

from tdispatch._core.protocols.export import refuse_if_recorded
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import wrap, wrap_borrowed
from tdispatch.library.namespaces import ops

Node = tuple[tuple[Any], str | None]  # the leaf, and the device if that is not for JAX to take

_nodes: dict[int, Node] = {}  # by the id of each tensor that stands for a leaf


@cache  # JAX can't undo it
def register() -> None:
    jax.tree_util.register_pytree_node(Tensor, _flatten, _unflatten)


def _flatten(x: Tensor) -> Node:
    refuse_if_recorded(x, "giving it to JAX")
    if id(x) in _nodes:
        return _nodes[id(x)]
    if x.device == "meta":
        return (jax.ShapeDtypeStruct(x.shape, x.dtype),), None
    return (x.array,), None if x.device.backend.array_type is jax.Array else str(x.device)


def _unflatten(device: str | None, leaves: tuple[Any]) -> Any:
    (leaf,) = leaves
    if isinstance(leaf, jax.core.Tracer):
        if device is not None:
            raise TypeError(
                f"JAX was given a tensor on {device}. "
                "Data moves only when asked: use .to_device('jax')"
            )
        return wrap_borrowed(leaf)  # the caller would not see a write, so there may be none
    if not jax.tree_util.all_leaves(leaves):  # a tensor, a shape or None is a tree of its own
        return leaf
    x = _tensor_for(leaf)
    if not isinstance(leaf, jax.Array):
        _nodes[id(x)] = (leaf,), device
        weakref.finalize(x, _nodes.pop, id(x))
    return x


def _tensor_for(leaf: Any) -> Tensor:
    """With the leaf's values if it has any, or else on meta with what it has of shape and dtype."""
    try:
        if isinstance(leaf, int | float | complex | np.generic):
            return wrap(np.broadcast_to(leaf, ()))  # read-only, as the leaf is
        if (x := wrap(leaf)) is not None:
            return x
        described: Tensor = ops.core.empty(leaf.shape, dtype=leaf.dtype, device="meta")
    except (AttributeError, TypeError, ValueError):
        described = ops.core.empty((), device="meta")
    return described

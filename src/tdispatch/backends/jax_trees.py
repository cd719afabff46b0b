"""Tensors as nodes of JAX's trees, so that they can be the arguments and results of `jax.jit`.

A tensor's one leaf is its library's array. JAX rebuilds trees around leaves of all kinds (shapes,
shardings, bare objects) and expects the same tree again. So a leaf that is no JAX array gets a
tensor too, which gives that leaf back.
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

# By the id of each tensor that was made of a leaf that is no JAX array: its node's device, and the
# leaf unless that is the tensor's array, which a write may replace.
_origins: dict[int, tuple[str | None, Any]] = {}


@cache  # JAX can't undo it
def register() -> None:
    jax.tree_util.register_pytree_node(Tensor, _flatten, _unflatten)


def _flatten(x: Tensor) -> Node:
    refuse_if_recorded(x, "giving it to JAX")
    is_for_jax = x.device == "meta" or x.device.backend.array_type is jax.Array
    device, leaf = _origins.get(id(x), (None if is_for_jax else str(x.device), None))
    if leaf is None:
        leaf = jax.ShapeDtypeStruct(x.shape, x.dtype) if x.device == "meta" else x.array
    return (leaf,), device


def _unflatten(device: str | None, leaves: tuple[Any]) -> Any:
    (leaf,) = leaves
    if isinstance(leaf, jax.core.Tracer):
        if device is not None:
            raise TypeError(
                f"JAX was given a tensor on {device}. "
                "Data moves only when asked: use .to_device('jax')"
            )
        return wrap_borrowed(leaf)  # the caller would not see a write, so there may be none
    if isinstance(leaf, jax.Array):
        return wrap(leaf)
    if not jax.tree_util.all_leaves(leaves):  # a tensor, a shape or None is a tree of its own
        return leaf
    x, kept = _around(leaf), None
    if x is None:
        x, kept = _in_place_of(leaf), leaf
    _origins[id(x)] = device, kept
    weakref.finalize(x, _origins.pop, id(x))
    return x


def _around(leaf: Any) -> Tensor | None:
    """None unless it is an array that a tensor can hold. NumPy's scalars are 0-d ones."""
    try:
        x: Tensor | None = wrap(np.array(leaf) if isinstance(leaf, np.generic) else leaf)
    except (TypeError, ValueError):
        return None
    return x


def _in_place_of(leaf: Any) -> Tensor:
    """With a number's value, or else on meta with what the leaf has of a shape and a dtype."""
    x: Tensor
    try:
        if isinstance(leaf, int | float | complex):
            x = wrap(np.broadcast_to(leaf, ()))  # read-only, as the leaf is
        else:
            x = ops.core.empty(leaf.shape, dtype=leaf.dtype, device="meta")
    except (AttributeError, TypeError, ValueError):
        x = ops.core.empty((), device="meta")
    return x

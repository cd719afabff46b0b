"""`vjp` and `jvp`: the derivative times one vector, which is nested as the caller's values are."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

from tdispatch._core.base.context import is_recording
from tdispatch._core.base.keys import can_hold_gradient, device_for_data
from tdispatch._core.base.messages import describe
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd import linear_maps
from tdispatch.autograd.gradient_devices import restricted
from tdispatch.autograd.linear_maps import LinearMap
from tdispatch.autograd.recorded_calls import Function, RecordedCall
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import is_array, is_value, leaves_of, map_leaves


def vjp(f: Function, primals: tuple[Any, ...]) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    call = _recorded("vjp", f, primals)
    backward = LinearMap.backward(call)
    # A copy, since a write through an ndarray would reach the saved values unseen.
    value = map_leaves(lambda x: call.export(_copied(x, call.nested)), call.result)
    call.finish()

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        """The gradient for each primal, given that for the value."""
        given = copy(call)
        given.nested = call.nested and is_recording()
        seeds = list(_vectors(given, "vjp: the cotangent", cotangent, call.result, "value"))
        keeps_graph = given.nested or _any_recorded(seeds)
        found = zip(backward(seeds, keeps_graph), backward.targets, strict=True)
        grads: tuple[Any, ...] = given.arrange([end.or_zeros(x) for x, end in found], keeps_graph)
        return grads

    return value, pullback


def jvp(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    for name, values in (("primals", primals), ("tangents", tangents)):
        if not isinstance(values, tuple | list):
            raise TypeError(
                f"jvp: {name} must be a tuple with an item for each argument, as in (x,). "
                f"Got {describe(values)}"
            )
    call = _recorded("jvp", f, tuple(primals))
    vectors = list(_vectors(call, "jvp: tangents", tangents, call.tracked, "primal"))
    backward, keeps_graph = LinearMap.backward(call), call.nested or _any_recorded(vectors)
    found = zip(linear_maps.forward(backward, vectors, keeps_graph), backward.sources, strict=True)
    each = (call.export(end.or_zeros(x), keeps_graph) for x, end in found)
    tangent = map_leaves(lambda x: next(each) if type(x) is Tensor else None, call.result)
    value = map_leaves(call.export, call.result)
    call.finish()
    return value, tangent


def _recorded(name: str, f: Function, primals: tuple[Any, ...]) -> RecordedCall:
    def as_tensor(leaf: Any) -> Any:
        if not (is_value(leaf) or leaf is None or isinstance(leaf, str)):
            raise TypeError(
                f"{name}: the function must return tensors, arrays and numbers, alone or in lists, "
                f"tuples and dicts. Got {describe(leaf)}"
            )
        return ops.core.asarray(leaf) if is_value(leaf) else leaf

    call = RecordedCall(f, range(len(primals)), primals, {}, partial(map_leaves, as_tensor))
    return call.checked(stacklevel=5)


def _copied(x: Any, is_recorded: bool) -> Any:
    return ops.core.copy(x if is_recorded else x.detach()) if type(x) is Tensor else x


def _any_recorded(vectors: list[Tensor | None]) -> bool:
    return is_recording() and any(x is not None and x.requires_grad for x in vectors)


def _vectors(
    call: RecordedCall, place: str, given: Any, like: Any, what: str
) -> Iterator[Tensor | None]:
    """What is `given` for each tensor in `like`, or None for one that has no derivative."""
    if type(like) is Tensor:
        yield _vector(call, place, given, like, what) if like.dtype.kind in "fc" else None
    elif isinstance(like, dict) and isinstance(given, dict) and given.keys() == like.keys():
        for key, item in like.items():
            yield from _vectors(call, f"{place}[{key!r}]", given[key], item, what)
    elif (
        isinstance(like, list | tuple)
        and isinstance(given, list | tuple)
        and len(given) == len(like)
    ):
        for index, item in enumerate(like):
            yield from _vectors(call, f"{place}[{index}]", given[index], item, what)
    elif isinstance(like, dict | list | tuple):
        raise ValueError(
            f"{place} must be nested as the {what}s are, which is {_outline(like)} there. "
            f"Got {_outline(given)}"
        )


def _outline(value: Any) -> str:
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)}"
    return f"a sequence of {len(value)}" if isinstance(value, list | tuple) else describe(value)


def _vector(call: RecordedCall, place: str, given: Any, like: Tensor, what: str) -> Any:
    if not all(map(is_value, leaves_of(given))) or isinstance(given, dict):
        raise TypeError(
            f"{place} is {describe(given)}, for a {what} of shape {like.shape}. "
            f"For no change, pass tdispatch.zeros_like of the {what}"
        )
    for leaf in leaves_of(given):
        call.note_given(leaf)
    device = None if is_array(given) and given.shape else device_for_data(like.device)
    vector = ops.core.asarray(given, device=device)
    if vector.shape != like.shape or not can_hold_gradient(vector.device, like.device):
        raise ValueError(
            f"{place} has shape {vector.shape} on {vector.device}, for a {what} of shape "
            f"{like.shape} on {like.device}. They must be the same: see tdispatch.broadcast_to"
        )
    if vector.dtype.kind == "c" and like.dtype.kind != "c":
        raise TypeError(f"{place} is {vector.dtype}, for a real {what}. Make the {what} complex")
    return restricted(ops.core.astype(vector, like.dtype, copy=type(given) is not Tensor), like)

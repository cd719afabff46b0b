"""A user's operator or Function on batched arguments: by its rule, or one example at a time.

Each way gives what a built-in's rule does: the results' values, with the batch axis first.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakSet

from tdispatch._core.autograd.surveys import Survey
from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.base.context import is_recording
from tdispatch._core.base.messages import describe
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.layers.batching import Unbatched, Viewing
from tdispatch._core.tensors.batched import (
    Level,
    birth_of,
    births_so_far,
    examples_of,
    is_shared,
    level_of,
    running_levels,
    under_only,
)
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import VmapWarning
from tdispatch.library.namespaces import ops
from tdispatch.library.sources import users_caller
from tdispatch.library.trees import is_array, leaves_of, map_leaves, sequence_like

_warned_of: WeakSet[object] = WeakSet()


class VmapInfo(NamedTuple):
    """The first argument of a batching rule. A random draw is the same for all examples."""

    batch_size: int
    randomness: str = "same"


def by_rule(
    name: str, rule: Callable[..., Any], level: Level, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    def dims(value: Any) -> Any:
        if any(isinstance(item, Tensor) for item in leaves_of(value)):
            return map_leaves(lambda item: 0 if level_of(item) is level else None, value)
        return None

    values = map_leaves(lambda x: examples_of(x) if level_of(x) is level else x, tuple(args))
    info, in_dims = VmapInfo(level.size), tuple(map(dims, args))
    returned = under_only(_others(level), rule, info, in_dims, *values, **kwargs)
    if type(returned) is not tuple or len(returned) != 2:
        raise TypeError(
            f"the batching rule of {name} must return (result, out_dims), got {describe(returned)}"
        )
    return _batch_first(name, level.size, *returned)


def _others(level: Level) -> list[Level]:
    return [other for other in running_levels() if other is not level]


def _batch_first(name: str, size: int, result: Any, dims: Any) -> Any:
    if isinstance(result, tuple | list):
        each = dims if isinstance(dims, tuple | list) else [dims] * len(result)
        if len(each) == len(result):
            items = [_batch_first(name, size, *pair) for pair in zip(result, each, strict=True)]
            return sequence_like(result, items)
    elif isinstance(dims, tuple | list) and len(dims) == 1:
        return _batch_first(name, size, result, dims[0])
    elif not is_array(result):
        return result
    elif dims is None:
        return Unbatched((ops.core.asarray(result),))
    elif type(dims) is int and -result.ndim <= dims < result.ndim and result.shape[dims] == size:
        return ops.core.moveaxis(result, dims, 0) if dims else ops.core.asarray(result)
    raise ValueError(
        f"the batching rule of {name} returned {describe(result)} with out_dims {dims!r}, which "
        f"must name for each result the axis of its {size} examples, or be None"
    )


def misses_derivative(args: Any, values: Any, before: int) -> bool:
    """Whether a gradient is needed, and a rule's result has no user's derivative after `before`.

    It may then differ from a loop's: that of a rounding that passes its gradient on would be 0.
    """
    targets = {edge for x in tensors_in(args) if (edge := edge_of(x))} if is_recording() else set()
    results = [x for x in tensors_in(values) if x.dtype.kind in "fc"]
    if not targets or not results:
        return False
    roots = {edge for x in results if (edge := edge_of(x))}
    return not roots or any(Survey([root], targets).latest_users <= before for root in roots)


def warn_of_loop(looped: object, name: str, level: Level, way_out: str) -> None:
    _warn_once(looped, level, f"{name} has no batching rule", f"Give it {way_out}")


def warn_of_missed_derivative(looped: object, name: str, level: Level, what: str) -> None:
    cause = f"a gradient would pass by the derivative of {name} in its batching rule"
    _warn_once(looped, level, cause, f"Have the rule call {what}")


def _warn_once(looped: object, level: Level, cause: str, way_out: str) -> None:
    if not level.is_quiet and looped not in _warned_of:
        text = f"{cause}, so vmap calls it once for each example. {way_out}"
        warnings.warn_explicit(text, VmapWarning, *users_caller())
        _warned_of.add(looped)


def by_loop(
    name: str, call: Callable[[Any], Any], level: Level, args: Sequence[Any], *, may_view: bool
) -> Any:
    others, before = _others(level), births_so_far()
    results = [under_only(others, call, example_of(args, level, i)) for i in range(level.size)]
    values = _stacked(name, level, results)
    return with_views_marked(values, results, before) if may_view else values


def with_views_marked(values: Any, results: Sequence[Any], before: int) -> Any:
    """Each of the values as `Viewing`, if in any of `results` it shares its memory."""

    def views_in(result: Any) -> list[Tensor | None]:
        leaves = [x if isinstance(x, Tensor) else None for x in leaves_of(result)]
        sharers = Counter(birth_of(x) for x in leaves if x is not None)
        return [
            x if x is not None and (sharers[birth_of(x)] > 1 or is_shared(x, before)) else None
            for x in leaves
        ]

    def marked(value: Any) -> Any:
        views = [x for x in next(each) if x is not None]
        return Viewing((value, *views)) if views else value

    each = zip(*map(views_in, results), strict=True)
    return map_leaves(marked, values)


def example_of(value: Any, level: Level, index: int) -> Any:
    """With a view of one example for each tensor that this level batches."""
    return map_leaves(lambda x: examples_of(x)[index, ...] if level_of(x) is level else x, value)


def _stacked(name: str, level: Level, results: Sequence[Any]) -> Any:
    first = results[0]
    if isinstance(first, Tensor):
        if all(getattr(result, "shape", None) == first.shape for result in results):
            return ops.core.stack(results)
    elif isinstance(first, tuple | list):
        if all(len(result) == len(first) for result in results):
            items = [_stacked(name, level, each) for each in zip(*results, strict=True)]
            return sequence_like(first, items)
    elif all(result is first or result == first for result in results):
        return first
    raise level.error(
        f"the results of {name} differ between the examples in shape, or are numbers that differ, "
        "so no one tensor holds them. Use a loop"
    )

"""The batching rules that many built-ins share. `Batch` says what a rule gets and gives."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators._rules import axis_index

if TYPE_CHECKING:
    from tdispatch._core.layers.batches import Batch as Batch
else:
    Batch = Any  # imported by the first batched call


def by_others(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a rule that may call other operators in its own one's place.

    It would miss a user's kernel or derivative for that one, so then `vmap` loops instead.
    """
    vars(rule)["calls_others"] = True
    return rule


def batch_axes(batch: Batch, axis: Any, ndim: int) -> Any:
    """An example's axis or axes as those of the values. None stands for all."""
    if axis is None or (not ndim and batch.example is not None):  # NumPy lets 0-d have an axis 0
        return tuple(range(1, ndim + 1))
    if isinstance(axis, tuple):
        return tuple(batch_axes(batch, one, ndim) for one in axis)
    return axis_index(batch.op.name.removeprefix("core::"), axis, ndim) + 1


def along_axes(batch: Batch, x: Tensor, *_: Any) -> Any:
    """For an operator whose `axis` is all that tells its tensor's axes apart."""
    return batch.call(axis=batch_axes(batch, batch.argument("axis"), x.ndim))


def along_axis_or_flat(batch: Batch, x: Tensor, *_: Any) -> Any:
    """The same, where no axis means the flattened tensor."""
    if x.ndim and batch.argument("axis") is not None:
        return along_axes(batch, x)
    flat = core.reshape(batch.of(x), (batch.size, x.size))
    return core.reshape(batch.call(x=flat, axis=1), batch.shape)


def on_last_axes(batch: Batch, *_: Any) -> Any:
    """For one that takes a stack of its inputs already."""
    return batch.call()


@by_others
def by_reshape(batch: Batch, x: Tensor, *_: Any) -> Any:
    return core.reshape(batch.of(x), batch.shape)


def by_steps(fn: Callable[..., Any]) -> Callable[..., Any]:
    """The rule that runs a function of other operators on the batched tensors themselves."""

    @by_others
    @wraps(fn)
    def rule(batch: Batch, *arguments: Any) -> Any:
        result = fn(*arguments)
        return None if result is None else batch.full(result)

    return rule


def shaped_by_values(batch: Batch, x: Tensor) -> Any:
    """For one whose results' shapes follow from the values, so that only equal examples will do."""
    if not (batch.is_uniform and batch.size):
        raise batch.level.error(
            f"the shape that {batch.op.name} gives depends on values that follow from {{mapped}}, "
            "as that of x[mask] does, so the examples' results would differ in shape. Keep the "
            "shape, as with tdispatch.where(mask, x, 0)"
        )
    each = [batch.op(example) for example in core.unstack(batch.of(x))]
    if isinstance(each[0], Tensor):
        return core.stack(each)
    return list(map(core.stack, zip(*each, strict=True)))

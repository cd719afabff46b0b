"""A `Function` under `vmap`. It has no schema, so its writes and views are found as it runs."""

from typing import Any

from tdispatch._core.autograd.functions import mentions_mark_dirty
from tdispatch._core.autograd.graph import nodes_so_far
from tdispatch._core.autograd.watches import watch
from tdispatch._core.layers.batching import Unbatched, Viewing
from tdispatch._core.tensors import batched
from tdispatch._core.tensors.replayed_views import share_storage
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.function_writes import undo_writes
from tdispatch.library import examples
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import leaves_of, sequence_like


def apply_to_examples(cls: Any, args: tuple[Any, ...]) -> Any:
    call = _Call(cls, args)
    return call.as_batched(call.values())


class _Call:
    def __init__(self, cls: Any, args: tuple[Any, ...]) -> None:
        self.given = given = [x for x in leaves_of(args) if isinstance(x, Tensor)]
        self.cls, self.args = cls, args
        self.level = batched.merged(*map(batched.levels_of, given))[-1]
        self.watched = [(x, watch(x)) for x in map(batched.values_of, given)]

    def values(self) -> Any:
        cls, name, level = self.cls, self.cls.__name__, self.level
        if mentions_mark_dirty(cls):
            raise self._write_error()
        if cls.vmap is not None:
            before, births = nodes_so_far(), batched.births_so_far()
            values = self._unwritten(examples.by_rule(name, cls.vmap, level, self.args, {}))
            if not (level.size and examples.misses_derivative(self.args, values, before)):
                return examples.with_views_marked(values, [values], births)
            examples.warn_of_missed_derivative(cls, name, level, f"{name}.apply")
        elif level.size:
            examples.warn_of_loop(cls, name, level, "a static method vmap(info, in_dims, *args)")
        else:
            raise level.error(
                f"there are no examples to apply {name} to. Give it a static method vmap"
            )
        return examples.by_loop(name, self._one_example, level, self.args, may_view=True)

    def as_batched(self, values: Any) -> Any:
        """The results, from their values. Each is a copy, since a rule may have returned a view."""
        if type(values) is Unbatched:
            return values[0]
        if type(values) is Viewing:
            result = self.as_batched(values[0])
            for x in (result, *(base for view in values[1:] for base in self._bases_of(view))):
                batched.freeze(x, self.level)
            return result
        if isinstance(values, tuple | list):
            return sequence_like(values, map(self.as_batched, values))
        is_tensor = isinstance(values, Tensor)
        return batched.batched(ops.core.copy(values), self.level) if is_tensor else values

    def _bases_of(self, view: Tensor) -> list[Tensor]:
        """The arguments on its memory, or else itself, which stands for a tensor in a closure."""
        values = batched.values_of(view)
        return [x for x in self.given if share_storage(batched.values_of(x), values)] or [view]

    def _one_example(self, args: Any) -> Any:
        return self._unwritten(self.cls.apply(*args))

    def _unwritten(self, result: Any) -> Any:
        if any(old_value() is not None for _, old_value in self.watched):
            undo_writes(self.watched)
            raise self._write_error()
        return result

    def _write_error(self) -> Exception:
        text = (
            f"{self.cls.__name__} writes to an input, which it can't do here. Return a new tensor"
        )
        return self.level.error(text)

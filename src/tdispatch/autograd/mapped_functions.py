"""A `Function` under `vmap`. It has no schema, so its writes and views are found as it runs."""

from typing import Any

from tdispatch._core.autograd.graph import nodes_so_far
from tdispatch._core.autograd.python_nodes import tensors_in, watch
from tdispatch._core.tensors import batched
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.function_writes import mentions_mark_dirty, undo_writes
from tdispatch.library import examples
from tdispatch.library.trees import leaves_of


def apply_to_examples(cls: Any, args: tuple[Any, ...]) -> Any:
    call = _Call(cls, args)
    results = examples.as_batched(call.values(), call.level)
    if call.viewed:  # the results are copies
        for x in call.viewed + [x for x in tensors_in(results) if batched.level_of(x)]:
            batched.freeze(x, call.level)
    return results


class _Call:
    def __init__(self, cls: Any, args: tuple[Any, ...]) -> None:
        given = [x for x in leaves_of(args) if isinstance(x, Tensor)]
        self.cls, self.args = cls, args
        self.level = batched.merged(*map(batched.levels_of, given))[-1]
        self.watched = [(x, watch(x)) for x in map(batched.values_of, given)]
        self.viewed: list[Tensor] = []

    def values(self) -> Any:
        cls, name, level = self.cls, self.cls.__name__, self.level
        if mentions_mark_dirty(cls):
            raise self._write_error()
        if cls.vmap is not None:
            before = nodes_so_far()
            values = self._unwritten(examples.by_rule(name, cls.vmap, level, self.args, {}))
            if not (level.size and examples.misses_derivative(self.args, values, before)):
                self.viewed = examples.viewed_among(self.args, values)
                return values
            examples.warn_of_missed_derivative(cls, name, level, f"{name}.apply")
        elif level.size:
            examples.warn_of_loop(cls, name, level, "a static method vmap(info, in_dims, *args)")
        else:
            raise level.error(
                f"there are no examples to apply {name} to. Give it a static method vmap"
            )
        return examples.by_loop(name, self._one_example, level, self.args, self.viewed.append)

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

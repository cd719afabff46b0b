"""One call of a function under `vmap`: batching its arguments, and stacking its results."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import ref

import numpy as np

from tdispatch._core.autograd.graph import nodes_so_far
from tdispatch._core.base.messages import describe
from tdispatch._core.tensors import batched
from tdispatch._core.tensors.batched import Level
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import set_was_number, was_ndarray, wrap_borrowed
from tdispatch.library.namespaces import ops
from tdispatch.library.sources import name_of
from tdispatch.library.trees import is_value, is_vector, leaves_of, sequence_like

Path = tuple[Any, ...]  # the keys that lead to a value
Visit = Callable[[Any, int | None, Path], Any]
_MOST_NAMED = 4


def check_axes(name: str, axes: Any) -> None:
    for axis in leaves_of(axes):
        if isinstance(axis, bool) or not isinstance(axis, int | np.integer | None):
            raise TypeError(
                f"vmap: {name} is an int or None, or a tuple, list or dict of those. "
                f"Got {describe(axis)}"
            )


class _Names:
    """For messages. A tensor that escapes keeps it unseen by the collector, so it holds no more."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self.transform, self.mapped = f"vmap({name_of(f)})", list[Path]()
        self._f: Callable[[], Any] = lambda: None
        with suppress(TypeError):
            self._f = ref(f)

    def argument(self, path: Path) -> str:
        if not path:
            return "the arguments"
        first, *rest = path
        name = f"argument {first!r}"
        with suppress(TypeError, ValueError, IndexError):
            parameter = list(inspect.signature(self._f()).parameters.values())[first]
            name += f" ({parameter.name!r})" * (parameter.kind < parameter.VAR_POSITIONAL)
        return name + _subscripts(rest)

    def result(self, path: Path) -> str:
        return "the result" + _subscripts(path)

    def __call__(self) -> tuple[str, str]:
        named = [*map(self.argument, self.mapped[:_MOST_NAMED])]
        return self.transform, " and ".join(named + ["others"] * (len(self.mapped) > _MOST_NAMED))


def _subscripts(path: Any) -> str:
    return "".join(f"[{key!r}]" for key in path)


class MappedCall:
    """A keyword argument is mapped along its first axis, as in JAX, if it has one."""

    def __init__(self, f: Callable[..., Any], in_axes: Any, args: Any, kwargs: Any) -> None:
        self._f, self._names = f, _Names(f)
        self._level: Level | None = None
        self._args = self._walk(self._batched, in_axes, args, (), is_input=True)
        self._kwargs = {
            name: self._walk(self._batched_if_array, 0, value, (name,), is_input=True)
            for name, value in kwargs.items()
        }

    def run(self, out_axes: Any) -> Any:
        if self._level is None:
            raise ValueError(
                f"{self._names.transform}: in_axes maps no argument, so there are no examples. "
                "Pass at least one array with an axis to map, and give that axis in in_axes"
            )

        def stacked() -> Any:
            result = self._f(*self._args, **self._kwargs)
            return self._walk(self._stacked, out_axes, result, (), is_input=False)

        return self._level.during(stacked)

    def _walk(self, visit: Visit, axes: Any, value: Any, path: Path, is_input: bool) -> Any:
        """`value` with what `visit` makes of each leaf and its axis. One axis may serve many."""
        is_one = not isinstance(axes, tuple | list | dict)
        is_mapped = is_one and is_input and path and axes is not None
        if is_mapped and (is_vector(value) or isinstance(value, range)):
            return visit(value, axes, path)
        if is_one and not isinstance(value, tuple | list | dict):
            return visit(value, axes, path)
        keys = _keys(value)
        if keys is None or not (is_one or _keys(axes) == keys):
            raise self._mismatch(axes, value, path, is_input)
        items = {
            key: self._walk(
                visit, axes if is_one else axes[key], value[key], (*path, key), is_input
            )
            for key in keys
        }
        if all(items[key] is value[key] for key in keys):
            return value
        if isinstance(value, dict):
            rebuilt = value.copy()
            rebuilt.update(items)
            return rebuilt
        return sequence_like(value, items.values())

    def _mismatch(self, axes: Any, value: Any, path: Path, is_input: bool) -> ValueError:
        option, name = (
            ("in_axes", self._names.argument) if is_input else ("out_axes", self._names.result)
        )
        found = f"the keys {list(value)}" if isinstance(value, dict) else describe(value)
        found = f"{len(value)} items" if isinstance(value, tuple | list) else found
        return ValueError(
            f"{self._names.transform}: {option} has {axes!r} for {name(path)}, where it finds "
            f"{found}. Give one axis or None for each item, or one for them all"
        )

    def _batched_if_array(self, value: Any, axis: int | None, path: Path) -> Any:
        is_shared = is_value(value) and not getattr(value, "shape", ())
        return self._batched(value, None if is_shared else axis, path)

    def _batched(self, value: Any, axis: int | None, path: Path) -> Any:
        if axis is None:  # as a tensor, an array can be indexed by a batched one
            is_numeric = type(value) is np.ndarray and value.dtype.char in "?bBhHiIlLqQefdFD"
            return wrap_borrowed(value) if is_numeric else value
        is_numbers = isinstance(value, list | tuple | range)
        if not (is_numbers or is_value(value)):
            return self._passed_on(value, path)
        x = value if type(value) is Tensor else wrap_borrowed(value)
        x = ops.core.asarray(value) if x is None else x
        if not -x.ndim <= axis < x.ndim:
            raise ValueError(
                f"{self._names.transform}: in_axes maps axis {axis} of "
                f"{self._names.argument(path)}, which has shape {x.shape}. Give an axis "
                "that it has, or None for a value that all examples share"
            )
        self._names.mapped.append(path)
        self._level = self._level or Level(x.shape[axis], nodes_so_far(), self._names)
        if x.shape[axis] != self._level.size:
            raise ValueError(
                f"{self._names.transform}: the batches differ in length: {self._level.size} in "
                f"{self._names.argument(self._names.mapped[0])}, and {x.shape[axis]} along axis "
                f"{axis} of {self._names.argument(path)}. Make them equal, or give in_axes None "
                "for a value that all examples share"
            )
        is_from_host = is_numbers or was_ndarray(batched.values_of(x))
        self._level.maps_ints |= is_from_host and x.dtype.kind in "iu"
        if x.ndim > 1:
            return batched.batched(ops.core.moveaxis(x, axis, 0) if axis else x[...], self._level)
        example = batched.batched(ops.core.copy(x), self._level)  # a loop gets no views of these
        set_was_number(example, is_from_host)
        return example

    def _passed_on(self, value: Any, path: Path) -> Any:
        """Unless its items look as if they were meant to be mapped."""
        is_container = isinstance(value, Sequence | Mapping) and not isinstance(value, bytes | str)
        items = value.values() if isinstance(value, Mapping) else value
        if is_container and any(map(is_value, items)):
            raise TypeError(
                f"{self._names.transform}: {self._names.argument(path)} is {describe(value)}, "
                "which can't be mapped. Pass a list, a tuple or a dict, or give in_axes None"
            )
        return value

    def _stacked(self, value: Any, axis: int | None, path: Path) -> Any:
        level, names = self._level, self._names
        assert level is not None
        if value is None or isinstance(value, str):
            return value
        if not is_value(value):
            raise TypeError(
                f"{names.transform}: {names.result(path)} is {describe(value)}, which can't be "
                "stacked. Return tensors, arrays and numbers, alone or in lists, tuples and dicts"
            )
        if axis is None:
            if type(value) is Tensor and level in batched.levels_of(value):
                raise ValueError(
                    f"{names.transform}: out_axes is None for {names.result(path)}, but that "
                    f"follows from {names()[1]}, so each example has its own. Give it an axis"
                )
            return value
        x = value if type(value) is Tensor else ops.core.asarray(value)
        if not -x.ndim - 1 <= axis <= x.ndim:
            raise ValueError(
                f"{names.transform}: out_axes has {axis} for {names.result(path)}, but one example "
                f"has shape {x.shape}. Give an axis from {-x.ndim - 1} to {x.ndim}"
            )
        values = self._new_values(x, level)
        return ops.core.moveaxis(values, 0, axis) if axis else values

    def _new_values(self, x: Tensor, level: Level) -> Any:
        """They share no memory with an argument or another result, as a stack would not."""
        if batched.level_of(x) is not level:
            return ops.core.copy(batched.absorbed(x, (level,)))
        values = batched.examples_of(x)
        return values if batched.claim_result(values, level) else ops.core.copy(values)


def _keys(value: Any) -> Any:
    if isinstance(value, dict):
        return value.keys()
    return range(len(value)) if isinstance(value, tuple | list) else None

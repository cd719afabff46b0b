"""`ctx`: the node of a call whose backward is a Python function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tdispatch._core.autograd import python_nodes
from tdispatch._core.autograd.contexts import Keeper
from tdispatch._core.autograd.graph import Node
from tdispatch._core.autograd.recording import raising_node
from tdispatch._core.autograd.saved import Saved
from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.autograd.watches import expect_write
from tdispatch._core.base import upcalls
from tdispatch._core.base.context import is_recording
from tdispatch._core.base.messages import describe, freed_error
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.tensors.copying import clone
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap
from tdispatch.errors import AutogradError
from tdispatch.library.derivatives.kept_arrays import KeptArray, keep_array
from tdispatch.library.derivatives.swapped_gradients import check_order
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import map_leaves


class Context(Keeper):
    """What forward hands to backward. Tensors and arrays on it are safe from later writes."""

    __slots__ = ("__dict__",)

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given, with the values that it had after forward."""
        if self._saved is None:
            raise freed_error(self.name())
        return tuple(map(self._restore, self._saved))

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare that forward wrote to these inputs. It must return them too."""
        self._dirty += _only_tensors("mark_dirty", tensors)
        for tensor in tensors:
            expect_write(tensor)  # it may yet come, through an ndarray

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare these outputs constants."""
        self._constants += _only_tensors("mark_non_differentiable", tensors)

    def set_materialize_grads(self, value: bool) -> None:
        """Whether backward gets zeros, or None, for an output that was not used."""
        self._materialize = value

    def __getattr__(self, name: str) -> Any:
        if name not in Context.__slots__:
            if self._kept is None and not name.startswith("__"):
                raise freed_error(self.name())
            if self._kept and name in self._kept:
                return map_leaves(self._restore, self._kept[name])
        raise AttributeError(f"ctx has no attribute {name!r}")

    def _keep_array(self, array: Any, is_given: bool) -> Any:
        if isinstance(array, np.ndarray | np.generic):
            self._opaque |= array.dtype.kind in "fc" and not is_given
            return keep_array(array)
        backend = upcalls.find_backend(array)
        if backend is None or backend.explicit:
            return array
        self._opaque |= not is_given
        return unwrap(clone(wrap(array)))

    def _lend(self, saved: Saved, dtype: np.dtype[Any]) -> KeptArray:
        return KeptArray(saved, dtype)

    def _restore(self, value: Any) -> Any:
        if isinstance(value, Saved):
            return python_nodes.restore(value, self, is_recording())
        if isinstance(value, KeptArray):
            self._lent = self._lent or set()
            self._lent.add(value)
            return value.borrow(self)
        return value

    def _backward(
        self, grads: tuple[Any, ...], wanted: list[bool], create_graph: bool
    ) -> list[Any]:
        given = [list(grad) if isinstance(grad, tuple) else grad for grad in grads]
        values = self._call_backward(given, wanted)
        for array in tuple(self._lent or ()):  # another thread's backward may add to it
            array.settle(self)
        return self._for_graph(values, grads) if create_graph else values

    def _call_backward(self, grads: list[Any], wanted: list[bool]) -> list[Any]:
        """Call the user's backward, and give what it returns as one gradient for each edge."""
        raise NotImplementedError

    def _release(self) -> None:
        if self._saved or self._kept:
            self._saved = self._kept = self._lent = None

    def _raising_node(self, more_edges: Sequence[Node | None]) -> Node:
        edges = tuple(edge for edge in (*self._edges, *more_edges) if edge is not None)
        return raising_node(self.name(), _not_twice, edges)

    def _checked(self, returned: Any, counts: Sequence[int], wanted: list[bool]) -> list[Any]:
        """What backward returned, as one gradient for each of `counts[i]` inputs, for some i."""
        values = list(returned) if isinstance(returned, tuple) else [returned]
        while len(values) > max(counts) and values[-1] is None:  # as PyTorch allows
            values.pop()
        if len(values) not in counts:
            raise AutogradError(
                f"the backward of {self.name()} must return {counts[0]} gradients, one for each "
                f"input, with None for those that have none. It returned {len(values)}"
            )
        check_order(self.name(), self._outlines, values, wanted)
        return values

    def _for_graph(self, values: list[Any], grads: Any) -> list[Any]:
        """Gradients for `create_graph`. One whose history is unknown raises in the next pass."""
        edges = [edge_of(grad) for grad in tensors_in(grads)]

        def mark(value: Any) -> Any:
            if value is None or (isinstance(value, Tensor) and not self._opaque):
                return value
            tensor = ops.core.asarray(value)
            if tensor.dtype.kind not in "fc":
                return tensor
            return python_nodes.with_history(tensor, self._raising_node(edges))

        marked: list[Any] = map_leaves(mark, values)
        return marked


def _only_tensors(method: str, values: tuple[Any, ...]) -> tuple[Tensor, ...]:
    for value in values:
        if not isinstance(value, Tensor):
            raise TypeError(f"{method} takes Tensors, got {describe(value)}")
    return values


def _not_twice(label: str) -> str:
    return (
        f"{label} can't be differentiated twice: its backward uses a value whose history is "
        "unknown. Save only inputs and outputs, as Tensors, and compute the rest in backward"
    )

"""`ctx`: the node of a call whose backward is a Python function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tdispatch._core.autograd import python_nodes
from tdispatch._core.autograd.graph import Node
from tdispatch._core.autograd.recording import raising_node
from tdispatch._core.autograd.saved import Saved
from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.base import upcalls
from tdispatch._core.base.context import is_recording
from tdispatch._core.base.messages import describe, freed_error
from tdispatch._core.tensors.copying import clone
from tdispatch._core.tensors.replayed_views import share_storage
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap
from tdispatch.errors import AutogradError
from tdispatch.library.derivatives.kept_arrays import KeptArray, keep_array
from tdispatch.library.derivatives.swapped_gradients import Outline, check_order
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import is_array, leaves_of, map_leaves


class _Output:
    """Stands for one of the call's own outputs until that has its history."""

    def __init__(self, position: int) -> None:
        self.position = position


class Context(python_nodes.CallbackNode):
    """What forward hands to backward. Tensors and arrays on it are safe from later writes."""

    __slots__ = (
        "__dict__",
        "_constants",
        "_dirty",
        "_kept",
        "_lent",
        "_opaque",
        "_outlines",
        "_saved",
    )
    needs_input_grad: tuple[Any, ...]
    _outlines: list[Outline]  # of the arguments

    def __init__(self) -> None:
        self._saved: tuple[Any, ...] | None = ()
        self._kept: dict[str, Any] | None = {}  # the attributes that hold tensors
        self._lent: set[KeptArray] = set()  # the arrays that backward has borrowed
        self._dirty: list[Tensor] = []
        self._constants: list[Tensor] = []
        self._opaque = False  # backward works on values whose history is unknown

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep these for `saved_tensors`."""
        for value in tensors:
            if not (value is None or isinstance(value, Tensor) or hasattr(value, "shape")):
                raise TypeError(
                    f"save_for_backward takes tensors, got {describe(value)}. "
                    "Keep anything else as an attribute of ctx"
                )
        self._saved = tensors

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
            python_nodes.expect_write(tensor)  # it may yet come, through an ndarray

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

    def _seal_inputs(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[int]:
        """Guard what forward left here, but for its outputs. Returns the constant ones' places."""
        places = {id(tensor): i for i, tensor in enumerate(python_nodes.tensors_in(outputs))}
        given = set(map(id, leaves_of(list(inputs))))
        dirty = set(map(id, self._dirty))
        unknown = self._raising_node(())

        def history(tensor: Tensor) -> Node | None:
            if tensor.dtype.kind not in "fc":
                return None
            if any(share_storage(tensor, written) for written in self._dirty):
                return unknown  # its edge is that of the value that it had before
            return edge_of(tensor) or (None if id(tensor) in given else unknown)

        def seal(value: Any) -> Any:
            if isinstance(value, Tensor):
                if id(value) in places and (id(value) not in given or id(value) in dirty):
                    return _Output(places[id(value)])
                return self._save_input(value, history(value))
            if isinstance(value, np.ndarray | np.generic):
                self._opaque |= value.dtype.kind in "fc" and id(value) not in given
                return keep_array(value)
            if is_array(value) and upcalls.find_backend(value) is not None:
                self._opaque |= id(value) not in given
                return unwrap(clone(wrap(value)))
            return value

        self._saved = tuple(map(seal, self._saved or ()))
        self._kept = {
            name: vars(self).pop(name)
            for name, value in list(vars(self).items())
            if any(map(is_array, leaves_of(value)))
        }
        self._kept = map_leaves(seal, self._kept)
        constants = [places[id(tensor)] for tensor in self._constants if id(tensor) in places]
        self._dirty, self._constants = [], []
        return constants

    def _save_input(self, tensor: Tensor, edge: Node | None) -> Saved | KeptArray:
        return python_nodes.save_input(tensor, edge)

    def _seal_outputs(self, outputs: Sequence[Any], constants: list[int]) -> None:
        tensors = python_nodes.tensors_in(outputs)
        for place in constants:
            python_nodes.make_constant(tensors[place])

        def seal(value: Any) -> Any:
            if not isinstance(value, _Output):
                return value
            if value.position in constants:
                return python_nodes.save_input(tensors[value.position], None)
            return python_nodes.save_output(tensors[value.position], value.position)

        self._saved, self._kept = map_leaves(seal, (self._saved, self._kept))

    def _restore(self, value: Any) -> Any:
        if isinstance(value, Saved):
            return python_nodes.restore(value, self, is_recording())
        if isinstance(value, KeptArray):
            self._lent.add(value)
            return value.borrow(self)
        return value

    def _backward(
        self, grads: tuple[Any, ...], wanted: list[bool], create_graph: bool
    ) -> list[Any]:
        given = [list(grad) if isinstance(grad, tuple) else grad for grad in grads]
        values = self._call_backward(given, wanted)
        for array in tuple(self._lent):  # another thread's backward may add to it
            array.settle(self)
        return self._for_graph(values, grads) if create_graph else values

    def _call_backward(self, grads: list[Any], wanted: list[bool]) -> list[Any]:
        """Call the user's backward, and give what it returns as one gradient for each edge."""
        raise NotImplementedError

    def _release(self) -> None:
        if self._saved or self._kept:
            self._saved = self._kept = None
            self._lent.clear()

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
        edges = [edge_of(grad) for grad in python_nodes.tensors_in(grads)]

        def mark(value: Any) -> Any:
            if value is None or (isinstance(value, Tensor) and not self._opaque):
                return value
            tensor = ops.core.asarray(value)
            if tensor.dtype.kind not in "fc":
                return tensor
            return python_nodes.with_history(tensor, self._raising_node(edges))

        marked: list[Any] = map_leaves(mark, values)
        return marked


def _only_tensors(method: str, values: Sequence[Any]) -> Sequence[Tensor]:
    for value in values:
        if not isinstance(value, Tensor):
            raise TypeError(f"{method} takes Tensors, got {describe(value)}")
    return values


def _not_twice(label: str) -> str:
    return (
        f"{label} can't be differentiated twice: its backward uses a value whose history is "
        "unknown. Save only inputs and outputs, as Tensors, and compute the rest in backward"
    )

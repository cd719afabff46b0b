"""Starting a backward pass: `backward` and `grad`."""

from collections.abc import Iterable
from typing import Any

from tdispatch._core.autograd import leaves
from tdispatch._core.autograd.engine import run_backward
from tdispatch._core.autograd.graph import Node
from tdispatch._core.autograd.python_nodes import CallbackNode
from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.base.context import GradMode
from tdispatch._core.base.keys import can_hold_gradient, device_for_data
from tdispatch._core.base.locking import locked
from tdispatch._core.base.messages import describe
from tdispatch._core.tensors.batched import any_level_runs, level_of, levels_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.gradient_devices import gradient_device, restricted
from tdispatch.errors import AutogradError
from tdispatch.library.namespaces import ops

Tensors = Tensor | Iterable[Tensor]


class _Constant(CallbackNode):
    """The history of a tensor that requires grad and depends on nothing.

    A leaf would not do: it can't be written, and a transform would take it for a variable.
    """

    __slots__ = ()

    def __init__(self) -> None:
        self._connect("materialize_grads", ())

    def _backward(self, *_: Any) -> list[Any]:
        return []

    def _release(self) -> None:
        pass


def backward(
    tensors: Tensors,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to the `.grad` of every leaf behind them, or of `inputs`.

    A tensor of more than one element needs its own gradient, in `grad_tensors`. If backward raises,
    no `.grad` has changed.
    """
    if inputs is None:
        found = _run(tensors, grad_tensors, None, retain_graph, create_graph)
    else:
        wanted = _as_list(inputs, "inputs")
        nodes = _nodes(wanted, "input")
        found = _run(tensors, grad_tensors, (wanted, nodes), retain_graph, create_graph)
        pairs = zip(wanted, nodes, strict=True)
        found = {leaves.grad_holder(x): found[node] for x, node in pairs if node in found}
    with GradMode(create_graph, force=True):
        leaves.accumulate(found)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` for each of `inputs`. No `.grad` changes.

    An input that the outputs don't depend on is an error, unless `allow_unused` gives None for it
    or `materialize_grads` gives zeros. With `create_graph`, those require grad.
    """
    wanted = _as_list(inputs, "inputs")
    nodes = _nodes(wanted, "input")
    found = _run(outputs, grad_outputs, (wanted, nodes), retain_graph, create_graph)
    grads: list[Tensor | None] = []
    given_out = set()
    for position, (x, node) in enumerate(zip(wanted, nodes, strict=True)):
        if node in given_out:
            with GradMode(create_graph, force=True):
                grads.append(ops.core.cast(found[node], x.dtype))
        elif node in found:
            given_out.add(node)
            grads.append(found[node])
        elif materialize_grads:
            zeros = [ops.core.zeros(x.shape, dtype=x.dtype, device=gradient_device(x.device))]
            if create_graph:
                _Constant()._attach(zeros, [])
            grads += zeros
        elif allow_unused:
            grads.append(None)
        else:
            raise AutogradError(
                f"the outputs do not depend on input {position}. "
                "Pass allow_unused=True to get None for it, or materialize_grads=True for zeros"
            )
    return tuple(grads)


def recorded_copy(value: Any) -> Any:
    """For a function that may write to its argument. Only a tensor is copied."""
    return ops.core.cast(value, value.dtype) if isinstance(value, Tensor) else value


def _run(
    outputs: Tensors,
    given: Any,
    inputs: tuple[list[Tensor], list[Node]] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> dict[Node, Tensor]:
    tensors = _as_list(outputs, "outputs")
    if given is None:
        given = [None] * len(tensors)
    elif not isinstance(given, list | tuple):
        given = [given]
    if len(given) != len(tensors):
        raise ValueError(
            f"got {len(given)} gradients for {len(tensors)} outputs. "
            "Each gradient is a tensor or an array, not a list"
        )
    roots = _nodes(tensors, "output")
    seeds = list(map(_seed, tensors, given))
    retain = create_graph if retain_graph is None else retain_graph
    wanted, targets = inputs or ([], [])
    if not (any_level_runs() and any(map(level_of, tensors + seeds + wanted))):
        return run_backward(roots, seeds, set(targets) if inputs else None, retain, create_graph)
    with locked():  # so that no child is forked with half a module
        from tdispatch.autograd import batched_passes

    ends = list(map(batched_passes.End.of, tensors))
    if inputs is None:
        return batched_passes.for_leaves(ends, seeds, retain, create_graph)
    levels = dict(zip(targets, map(levels_of, wanted), strict=True))
    return batched_passes.gradients(ends, seeds, levels, retain, create_graph)


def _as_list(values: Tensors, what: str) -> list[Tensor]:
    if isinstance(values, Tensor):
        return [values]
    several = isinstance(values, Iterable) and not hasattr(values, "shape")
    found: list[Any] = list(values) if several else [values]
    for value in found:
        if not isinstance(value, Tensor):
            raise TypeError(f"{what} must be Tensors, got {describe(value)}")
    if not found:
        raise ValueError(f"{what} is empty")
    return found


def _nodes(tensors: list[Tensor], what: str) -> list[Node]:
    nodes = []
    for position, tensor in enumerate(tensors):
        node = edge_of(tensor)
        if node is None:
            which = f"{what} {position}" if len(tensors) > 1 else f"the {what}"
            raise AutogradError(
                f"{which} does not require grad. Make the tensors to differentiate for with "
                "asarray(..., requires_grad=True), and compute from them outside no_grad"
            )
        nodes.append(node)
    return nodes


def _seed(output: Tensor, given: Any) -> Tensor:
    if given is None:
        if output.size != 1 or output.dtype.kind == "c":
            raise AutogradError(
                f"backward needs a real output of one element, and this is {describe(output)}. "
                "Sum it, or pass its gradient"
            )
        one = leaves.unit_gradient(output)
        return restricted(one.reshape(output.shape), output) if output.ndim else one
    seed: Tensor = given
    if not isinstance(given, Tensor):
        is_number = isinstance(given, int | float | complex)
        device = device_for_data(output.device) if is_number else None
        seed = ops.core.asarray(given, device=device, copy=True)
    if seed.shape != output.shape or not can_hold_gradient(seed.device, output.device):
        raise AutogradError(
            f"the gradient has shape {seed.shape} on {seed.device}, "
            f"for an output of shape {output.shape} on {output.device}"
        )
    if seed.dtype.kind == "c" and output.dtype.kind != "c":
        raise AutogradError(f"the gradient is {seed.dtype}, for a real output")
    return restricted(seed, output)

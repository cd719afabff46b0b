"""What every derivative starts from: one recorded run of a function, on inputs of its own."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from tdispatch._core.autograd import leaves
from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.base.context import GradMode, is_recording
from tdispatch._core.base.messages import describe
from tdispatch._core.base.observers import StandIn
from tdispatch._core.protocols import export
from tdispatch._core.tensors import batched
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import set_was_number, was_number
from tdispatch.autograd import host_values, passes
from tdispatch.autograd.gradient_devices import gradient_device
from tdispatch.autograd.passes import recorded_copy
from tdispatch.errors import AutogradError
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import is_vector, leaves_of, map_leaves, sequence_like

Function = Callable[..., Any]
Positions = int | Sequence[int]
_NUMBERS = (np.generic, int, float, complex)


class _Reads:
    """The values that `f` took out of tensors, by `.item()` and its kin."""

    def __init__(self) -> None:
        self.any = False
        self.items: dict[int, object] = {}  # the Python numbers that had a gradient, by id

    def note(self, tensor: Tensor, value: object) -> None:
        self.any = True
        if leaves.get_requires_grad(tensor):
            self.items |= {id(item): item for item in leaves_of(value)}

    def lose_gradient(self, returned: Any, output: Tensor) -> bool:
        """A constant is a fair answer where `f` read nothing, and so is an infinity or NaN."""
        if output.dtype.kind not in "fc":
            return False
        if edge_of(output) is not None:
            return any(id(item) in self.items for item in leaves_of(returned))
        if isinstance(returned, Tensor) and not self.items:
            return False  # as by `.detach()`, which says that it is meant
        values = batched.values_of(output)
        return output.device != "cpu" or bool(np.isfinite(export.on_host(values)).any())


class RecordedCall:
    """One recorded call of `f`, with fresh tensors for the arguments at `argnums`.

    `result` is what `as_result` makes of the returned value, and `outputs` are the tensors in that.
    """

    def __init__(
        self,
        f: Function,
        argnums: Positions,
        args: Any,
        kwargs: Any,
        as_result: Function,
        has_aux: bool = False,
    ) -> None:
        self.single = isinstance(argnums, int)
        positions = [argnums] if isinstance(argnums, int) else list(argnums)
        if not all(-len(args) <= position < len(args) for position in positions):
            raise TypeError(f"argnums is {argnums}, but the call has {len(args)} arguments")
        self.inputs: list[Tensor] = []
        self.numbers: set[int] = set()  # the ids of the inputs that stand for numbers
        self.got_tensors, self.was_recording = False, is_recording()
        self.aux: Any = None
        self.hosts, self.marks_results = host_values.current.get(), False
        self.stand_in: StandIn | None = None  # one of the floats, if `jit` is tracing them
        args = list(args)
        with GradMode(True, force=True):
            tracked = {i: self._track(args[i]) for i in {i % len(args) for i in positions}}
            self.tracked = [tracked[position % len(args)] for position in positions]
            returned, reads = self._run(f, args, kwargs, tracked)
            if has_aux:
                returned, self.aux = _split(f, returned)
            self.result = as_result(returned)
        pairs = [(returned, self.result)]
        if type(self.result) is not Tensor:
            pairs = list(zip(leaves_of(returned), leaves_of(self.result), strict=True))
            pairs = [pair for pair in pairs if type(pair[1]) is Tensor]
        self.outputs: list[Tensor] = [output for _, output in pairs]
        self.name = getattr(f, "__name__", "the function")
        self.loses_gradient = reads.any and any(reads.lose_gradient(*pair) for pair in pairs)
        # Whether `f` used anything with a gradient of its own to get, as under another transform.
        self.nested = self.was_recording and leaves.depends_on_others(self.outputs, self.inputs)

    def checked(self, stacklevel: int) -> Self:
        if self.loses_gradient:
            warnings.warn(
                f"{self.name} returned a value that has left its tensor, as by .item(), so its "
                "gradient is taken to be 0. Return the tensor itself",
                stacklevel=stacklevel,
            )
        return self

    def _run(
        self, f: Function, args: list[Any], kwargs: Any, tracked: dict[int, Any]
    ) -> tuple[Any, _Reads]:
        """`f` gets copies, which it may write."""
        numbers, reads = [], _Reads()

        def copied(x: Any) -> Any:
            given = batched.lent(x) if batched.level_of(x) else recorded_copy(x)
            if id(x) in self.numbers:
                numbers.append(given)
                set_was_number(given, True)
            return given

        try:
            for position, value in tracked.items():
                args[position] = map_leaves(copied, value)
            return export.with_reader(reads.note, lambda: f(*args, **kwargs)), reads
        finally:
            for given in numbers:
                set_was_number(given, False)

    def _track(self, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, dict):
            tracked = value.copy()
            for key, item in value.items():
                tracked[key] = self._track(item)
            return tracked
        if isinstance(value, list | tuple) and not is_vector(value):
            return sequence_like(value, map(self._track, value))
        self.note_given(value)
        x = ops.core.asarray(value)
        if x.dtype.kind not in "fc":
            raise AutogradError(f"can't differentiate with respect to {describe(x)}: use floats")
        if self.was_recording and edge_of(x) is not None:
            x = for_each_example(recorded_copy(x))
        elif batched.running_levels():
            x = as_variable(ops.core.asarray(leaves.detach(x), copy=True))
        else:
            x = ops.core.asarray(leaves.detach(x), requires_grad=True)
        if isinstance(value, _NUMBERS) or (isinstance(value, Tensor) and was_number(value)):
            self.numbers.add(id(x))
        self.inputs.append(x)
        return x

    def note_given(self, value: Any) -> None:
        """The results are ndarrays unless some argument is more than an ndarray or a number."""
        was_array = self.hosts is not None and self.hosts.stands_for_ndarray(value)
        self.got_tensors |= not (was_array or isinstance(value, host_values.KINDS))
        self.marks_results |= was_array
        for item in value if isinstance(value, list | tuple) else [value]:
            self.stand_in = item if isinstance(item, StandIn) else self.stand_in

    def gradient(self) -> tuple[Tensor, ...]:
        """Of a result that is one number."""
        if edge_of(self.result) is None:
            return tuple(
                ops.core.zeros_like(x, device=gradient_device(x.device)) for x in self.inputs
            )
        retain_graph = self.nested or self.aux is not None
        return passes.grad(
            self.result, self.inputs, None, retain_graph, self.nested, materialize_grads=True
        )

    def export(self, tensor: Any, keeps_graph: bool = False) -> Any:
        """Arrays in, arrays out, unless that would lose a gradient, an example or metadata."""
        if self.nested or keeps_graph or type(tensor) is not Tensor:
            return tensor
        tensor = leaves.detach(tensor)
        for level in batched.levels_of(tensor):
            if level not in batched.varying_levels(tensor):
                tensor = ops.core.copy(batched.absorbed(tensor, (level,))[0])
        if self.got_tensors or batched.level_of(tensor) or tensor.device.backend.mixes_with_cpu:
            return tensor
        tensor = ops.core.to_device(tensor, "cpu")
        is_traced = self.stand_in is not None and self.stand_in._is_traced()
        if self.stand_in is not None and is_traced and (tensor.shape, tensor.dtype) == ((), float):
            return self.stand_in._another(tensor)
        if self.hosts is not None and (is_traced or self.marks_results):
            return self.hosts.results.setdefault(id(tensor), tensor)
        return tensor.numpy() if tensor.ndim else tensor.numpy()[()]

    def export_aux(self) -> Any:
        """Its tensors keep their history only where an outer gradient may come through them."""
        return map_leaves(self._export_item, self.aux)

    def _export_item(self, item: Any) -> Any:
        if hasattr(type(item), "__dataclass_fields__"):
            # Making that class has imported these, and `import tdispatch` is spared them.
            from copy import copy
            from dataclasses import fields

            values = {field.name: getattr(item, field.name) for field in fields(item)}
            item = copy(item)
            for name, value in map_leaves(self._export_item, values).items():
                object.__setattr__(item, name, value)
        if not isinstance(item, Tensor):
            return item
        is_needed = self.was_recording and leaves.depends_on_others([item], [])
        return item if is_needed else self.export(leaves.detach(item))

    def arrange(self, values: Sequence[Tensor], keeps_graph: bool = False) -> Any:
        """One value for each input, nested as the arguments were."""
        by_input = {id(x): value for x, value in zip(self.inputs, values, strict=True)}

        def replace(item: Any) -> Any:
            return None if item is None else self.export(by_input[id(item)], keeps_graph)

        arranged = map_leaves(replace, tuple(self.tracked))
        return arranged[0] if self.single else arranged

    def finish(self) -> None:
        retire(self.inputs)


def for_each_example(x: Tensor) -> Tensor:
    """Under `vmap`, x is repeated for each example, so that each has a gradient of its own.

    That is so for every running level, since a function may bring any of them in by its closure.
    """
    levels = batched.running_levels()
    if not levels:
        return x
    levels = batched.merged(levels, batched.levels_of(x))
    uniform = set(levels) - batched.varying_levels(x)
    return batched.spread(batched.absorbed(x, levels), levels, uniform)


def as_variable(x: Tensor) -> Tensor:
    """A leaf on the memory of x, which nobody else holds."""
    return leaves.detach(for_each_example(x)).requires_grad_()


def retire(variables: list[Tensor]) -> None:
    """Or an outer transform would take them for parameters."""
    for x in variables:
        if leaves.get_grad_fn(x) is None:
            leaves.requires_grad_(batched.values_of(x), False)


def as_one_tensor(returned: Any) -> Any:
    try:
        output = ops.core.asarray(returned)
    except (TypeError, ValueError) as error:
        if isinstance(returned, tuple) and len(returned) == 2:
            error.add_note("The function returned a pair. For (value, aux), pass has_aux=True")
        raise
    if output.dtype.kind != "f":
        raise AutogradError(f"the function must return real floats, got {describe(output)}")
    return output


def _split(f: Function, returned: Any) -> tuple[Any, Any]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError(
            f"with has_aux=True, {getattr(f, '__name__', 'the function')} must return a pair "
            f"(value, aux), got {describe(returned)}"
        )
    return returned[0], returned[1]

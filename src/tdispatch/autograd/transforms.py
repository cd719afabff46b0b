"""Turning a function into another that gives its derivatives, as in JAX."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, Self

import numpy as np

from tdispatch._core.autograd import leaves
from tdispatch._core.autograd.view_history import edge_of
from tdispatch._core.base.context import GradMode, is_recording
from tdispatch._core.base.messages import describe
from tdispatch._core.base.observers import StandIn
from tdispatch._core.protocols import export
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd import host_values, passes
from tdispatch.autograd.passes import recorded_copy
from tdispatch.errors import AutogradError
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import leaves_of, map_leaves

Function = Callable[..., Any]
Positions = int | Sequence[int]
_HOST_VALUES = (np.ndarray, np.generic, int, float, complex, list, tuple)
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
        if not self.any:
            return False
        if edge_of(output) is not None:
            return any(id(item) in self.items for item in leaves_of(returned))
        if isinstance(returned, Tensor) and not self.items:
            return False  # as by `.detach()`, which says that it is meant
        return output.device != "cpu" or bool(np.isfinite(export.on_host(output)).any())


class _Call:
    """One recorded call of `f`, with fresh tensors for the arguments at `argnums`."""

    def __init__(
        self, f: Function, argnums: Positions, args: Any, kwargs: Any, has_aux: bool = False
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
            self.output = _as_output(returned)
        if self.output.dtype.kind != "f":
            raise AutogradError(
                f"the function must return real floats, got {describe(self.output)}"
            )
        self.name = getattr(f, "__name__", "the function")
        self.loses_gradient = reads.lose_gradient(returned, self.output)
        # Whether `f` used anything with a gradient of its own to get, as under another transform.
        self.nested = self.was_recording and leaves.depends_on_others(self.output, self.inputs)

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
            given = recorded_copy(x)
            if id(x) in self.numbers:
                numbers.append(given)
                leaves.set_was_number(given, True)
            return given

        try:
            for position, value in tracked.items():
                args[position] = map_leaves(copied, value)
            return export.with_reader(reads.note, lambda: f(*args, **kwargs)), reads
        finally:
            for given in numbers:
                leaves.set_was_number(given, False)

    def _track(self, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, dict):
            tracked = value.copy()
            for key, item in value.items():
                tracked[key] = self._track(item)
            return tracked
        if isinstance(value, list | tuple) and not _is_vector(value):
            rebuild = getattr(value, "_make", list if isinstance(value, list) else tuple)
            return rebuild(self._track(item) for item in value)
        was_array = self.hosts is not None and type(self.hosts.arrays.get(id(value))) is np.ndarray
        self.got_tensors |= not (was_array or isinstance(value, _HOST_VALUES))
        self.marks_results |= was_array
        for item in value if isinstance(value, list | tuple) else [value]:
            self.stand_in = item if isinstance(item, StandIn) else self.stand_in
        x = ops.core.asarray(value)
        if x.dtype.kind not in "fc":
            raise AutogradError(f"can't differentiate with respect to {describe(x)}: use floats")
        if not self.was_recording or edge_of(x) is None:
            x = ops.core.asarray(leaves.detach(x), requires_grad=True)
        else:
            x = recorded_copy(x)
        if isinstance(value, _NUMBERS) or (isinstance(value, Tensor) and leaves.was_number(value)):
            self.numbers.add(id(x))
        self.inputs.append(x)
        return x

    def gradients(self, seed: Tensor | None, retain_graph: bool) -> tuple[Tensor, ...]:
        if edge_of(self.output) is None:
            return tuple(ops.core.zeros_like(x) for x in self.inputs)
        retain_graph |= self.nested or self.aux is not None
        return passes.grad(
            self.output, self.inputs, seed, retain_graph, self.nested, materialize_grads=True
        )

    def export(self, tensor: Tensor) -> Any:
        """Arrays in, arrays out, unless a gradient would be lost by that."""
        if self.nested:
            return tensor
        tensor = leaves.detach(tensor)
        if self.got_tensors:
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
        if is_dataclass(item) and not isinstance(item, type):
            values = {field.name: getattr(item, field.name) for field in fields(item)}
            item = copy.copy(item)
            for name, value in map_leaves(self._export_item, values).items():
                object.__setattr__(item, name, value)
        if not isinstance(item, Tensor):
            return item
        is_needed = self.was_recording and leaves.depends_on_others(item, [])
        return item if is_needed else self.export(leaves.detach(item))

    def arrange(self, values: Sequence[Tensor]) -> Any:
        """One value for each input, nested as the arguments were."""
        by_input = {id(x): value for x, value in zip(self.inputs, values, strict=True)}

        def replace(item: Any) -> Any:
            return None if item is None else self.export(by_input[id(item)])

        arranged = map_leaves(replace, tuple(self.tracked))
        for x in self.inputs:  # or an outer transform would take it for a parameter
            if leaves.get_grad_fn(x) is None:
                leaves.requires_grad_(x, False)
        return arranged[0] if self.single else arranged


def _is_vector(items: Sequence[Any]) -> bool:
    """A plain list or tuple of numbers is one vector, as it is to SciPy."""
    is_plain = bool(items) and not hasattr(items, "_make")
    return is_plain and all(isinstance(item, int | float | complex | np.number) for item in items)


def _as_output(returned: Any) -> Any:
    try:
        return ops.core.asarray(returned)
    except (TypeError, ValueError) as error:
        if isinstance(returned, tuple) and len(returned) == 2:
            error.add_note("The function returned a pair. For (value, aux), pass has_aux=True")
        raise


def _split(f: Function, returned: Any) -> tuple[Any, Any]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError(
            f"with has_aux=True, {getattr(f, '__name__', 'the function')} must return a pair "
            f"(value, aux), got {describe(returned)}"
        )
    return returned[0], returned[1]


def _check_options(name: str, f: object, has_aux: object = False) -> None:
    if not callable(f):
        way_out = ". PyTorch's grad(outputs, inputs) is td.autograd.grad" * (name == "grad")
        raise TypeError(f"{name} needs a function, got {describe(f)}{way_out}")
    if type(has_aux) is not bool:
        raise TypeError(f"{name}: has_aux must be True or False, got {describe(has_aux)}")


def _of_number(name: str, *call_args: Any) -> tuple[_Call, Any]:
    """A call of a function that returns one number, and its gradient."""
    call = _Call(*call_args).checked(stacklevel=4)
    if call.output.size != 1:
        raise AutogradError(
            f"{name} needs a function that returns one number, got shape {call.output.shape}. "
            "Sum it, or use jacobian"
        )
    return call, call.arrange(call.gradients(None, retain_graph=False))


def value_and_grad(
    f: Function, argnums: Positions = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that returns `f`'s value, a real number, and its gradient for `argnums`.

    An argument may be a tensor, an array, a number, or lists, tuples and dicts of those. Given
    ndarrays it returns ndarrays, so it goes straight into `scipy.optimize.minimize(jac=True)`.
    With `has_aux`, `f` returns `(value, aux)`, and this returns `((value, aux), gradient)`.
    """
    _check_options("value_and_grad", f, has_aux)

    @wraps(f)
    def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call, gradient = _of_number("value_and_grad", f, argnums, args, kwargs, has_aux)
        value = call.export(call.output)
        return ((value, call.export_aux()) if has_aux else value), gradient

    return evaluate


def grad(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """`value_and_grad` without the value. With `has_aux` it returns `(gradient, aux)`."""
    _check_options("grad", f, has_aux)

    @wraps(f)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        call, gradient = _of_number("grad", f, argnums, args, kwargs, has_aux)
        return (gradient, call.export_aux()) if has_aux else gradient

    return evaluate


def jacobian(f: Function, argnums: Positions = 0) -> Function:
    """A function that returns the Jacobian of `f`, of shape `f(x).shape + x.shape`.

    It runs `f` once, and backward once for each element of the result. Arguments and results are
    as for `value_and_grad`, and the two nest: `jacobian(jacobian(f))` is the Hessian.
    """
    _check_options("jacobian", f)

    @wraps(f)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        call = _Call(f, argnums, args, kwargs).checked(stacklevel=3)
        output, rows = call.output, []
        for index in np.ndindex(output.shape):
            seed = ops.core.zeros_like(output)
            seed[index] = 1
            rows.append(call.gradients(seed, retain_graph=True))
        blocks = [
            ops.core.stack([row[i] for row in rows]).reshape(output.shape + x.shape)
            if rows
            else ops.core.zeros(output.shape + x.shape, dtype=x.dtype, device=x.device)
            for i, x in enumerate(call.inputs)
        ]
        return call.arrange(blocks)

    return evaluate

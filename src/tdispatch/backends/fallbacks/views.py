"""The views of a backend whose built-ins run by a user's fallback.

One function for all operators seldom knows which of its results are views, and a copy in the place
of one would lose writes. So the CPU's kernel says which they are, on zeros, and each is read again
and written back through the same fallback. None of the tensor's data goes to the host.
"""

from typing import Any

import numpy as np

from tdispatch._core.base.keys import KeySet
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.kernels.python_kernel import Amended
from tdispatch._core.tensors import replayed_views
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap, wrap_on
from tdispatch.backends.backend import Array
from tdispatch.backends.strided_zeros import zeros_with_strides
from tdispatch.library.operators import get_operator


def keeping_views(op: Operator, fallback: Kernel) -> Kernel:
    is_tensor = [argument.type.base == "Tensor" for argument in op.schema.arguments]
    if op.name.startswith("core::") and is_tensor[0] and not any(is_tensor[1:]):
        return Amended(fallback, _as_on_the_cpu)
    return fallback


def _as_on_the_cpu(keys: KeySet, op: Operator, arguments: list[Any], returned: Any) -> Any:
    base, *others = arguments
    if not isinstance(base, Tensor):
        return returned
    call = _Call(keys, op, others)
    strides, read_only = replayed_views.layout_of(base)
    zeros = zeros_with_strides(base.shape, base.dtype, strides)
    zeros.flags.writeable = not read_only
    probe, results = wrap(zeros), []
    for index, (result, model) in enumerate(zip(tensors_in([returned]), call(probe), strict=True)):
        is_joined = replayed_views.share_storage(result, base)
        if result.device == base.device and not (is_joined and _is_confirmed(result, base)):
            result = wrap_on(base.device, unwrap(result))
            if replayed_views.share_storage(model, probe):
                view = _View(call, index, base)
                replayed_views.make_replayed(result, base, view.read, view.write)
                layout, is_read_only = replayed_views.layout_of(model)
                replayed_views.set_layout(result, layout, is_read_only or model.dtype != base.dtype)
        results.append(result)
    return results[0] if isinstance(returned, Tensor) else results


def _is_confirmed(view: Tensor, base: Tensor) -> bool:
    return view is base or base.device.backend.can_tell_sharing


class _Call:
    """A call of a view operator, to be made again on another base."""

    def __init__(self, keys: KeySet, op: Operator, others: list[Any]) -> None:
        self.keys, self.op = keys, op
        given = list(zip(op.schema.arguments[1:], others, strict=True))
        self.args = [value for argument, value in given if not argument.kwarg_only]
        self.kwargs = {argument.name: value for argument, value in given if argument.kwarg_only}

    def __call__(self, base: Tensor) -> list[Tensor]:
        return tensors_in([self.op.redispatch(self.keys, base, *self.args, **self.kwargs)])


class _View:
    def __init__(self, call: _Call, index: int, base: Tensor) -> None:
        self.call, self.index, self.device = call, index, base.device

    def read(self, array: Array) -> Array:
        return unwrap(self.call(wrap_on(self.device, array))[self.index])

    def write(self, array: Array, value: Array) -> Array:
        base, keys = wrap_on(self.device, array), self.call.keys
        values, setitem = wrap_on(self.device, value), get_operator("core::setitem")
        if self.call.op.name == "core::getitem":
            setitem.redispatch(keys, base, *self.call.args, values)
        elif base.ndim == 0:
            setitem.redispatch(keys, base, ..., values)
        elif values.size:
            places = self.call(wrap(np.arange(base.size).reshape(base.shape)))[self.index]
            indices = [wrap(np.array(i)) for i in np.unravel_index(unwrap(places), base.shape)]
            get_operator("core::scatter_").redispatch(keys, base, indices, values)
        return unwrap(base)

"""Making tensors of other things, and changing their dtype or device."""

from typing import Any

import numpy as np

from tdispatch._core.autograd import leaves
from tdispatch._core.autograd.formulas import unchanged
from tdispatch._core.base.context import is_recording
from tdispatch._core.base.keys import Device, as_device
from tdispatch._core.base.messages import describe
from tdispatch._core.base.nested_lists import first_array, pinned
from tdispatch._core.base.observers import StandIn
from tdispatch._core.cpu import conversion as kernels
from tdispatch._core.kernels import composite_forwarding as forwarding
from tdispatch._core.tensors.copying import clone
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap
from tdispatch.backends import transfer as moving
from tdispatch.backends.discovery import find_backend
from tdispatch.library.registry import BROADCASTING
from tdispatch.library.trees import map_leaves
from tdispatch.operators._batching import Batch
from tdispatch.operators._declare import compiled, composite, core
from tdispatch.operators.interchange import can_share, from_array_interface

__all__ = ["array", "asarray", "astype"]

cast = compiled(
    "cast(Tensor x, ScalarType dtype) -> Tensor",
    "A copy of x with this dtype.",
    cpu=kernels.cast,
    portable=lambda xp, x, dtype: xp.cast(x, dtype),
    derivative={"x": unchanged},
    batching=BROADCASTING,
)
copy = compiled(
    "copy(Tensor x) -> Tensor",
    "A copy of x, in C order.",
    cpu=kernels.copy,
    portable=lambda xp, x: xp.asarray(x, copy=True),
    derivative={"x": unchanged},
    batching=BROADCASTING,
)


def _transfer_gradient(grad: Tensor, x_device: Device) -> Any:
    """A backend that mixes with the CPU may be lossy, so a gradient for it stays here."""
    stays = grad.device == "cpu" and x_device.backend.mixes_with_cpu
    return grad if stays else core.transfer(grad, x_device)


def _batched_transfer(batch: Batch, x: Tensor, device: Device) -> Any:
    """Metadata may be taken from all the values, as a scale is, so each example gets its own."""
    if device.backend.metadata is None or batch.is_uniform or not batch.size:
        return core.transfer(batch.of(x), device)
    return core.stack([core.transfer(example, device) for example in batch.of(x)])


@composite(
    "transfer(Tensor x, Device device) -> Tensor",
    derivative={"x": _transfer_gradient},
    batching=_batched_transfer,
)
def transfer(x: Tensor, device: Device) -> Tensor:
    """A copy of x on another device."""
    return moving.transfer(x, device)


@composite("to_device(Tensor(a) x, Device device, *, Any stream=None) -> Tensor(a)")
def to_device(x: Tensor, device: Device, *, stream: object) -> Any:
    """x on this device: x itself if it is there already, or else a copy."""
    if stream is not None:
        raise ValueError("core::to_device runs on the current stream: make yours current instead")
    return x if x.device is device else core.transfer(x, device)


@composite(
    "astype(Tensor(a) x, ScalarType dtype, *, bool copy=True, Device? device=None) -> Tensor(a)",
    keep_scalars=True,
    forward=forwarding.astype(cast),
)
def astype(x: Any, dtype: Any, *, copy: bool, device: Device | None) -> Any:
    """x with this dtype. Only with `copy=False` may the result be x itself."""
    return _converted(asarray(x), dtype, device, copy or None)


@composite(
    "asarray(Any obj, ScalarType? dtype=None, Device? device=None, bool? copy=None,"
    " bool requires_grad=False) -> Tensor",
    forward=forwarding.asarray(cast),
)
def asarray(
    obj: Any, dtype: Any, device: Device | None, copy: bool | None, requires_grad: bool
) -> Any:
    """A tensor from a tensor, an array, a number, a buffer, or nested lists of these.

    It shares an array's memory where it can; `copy=True` never does, and `copy=False` raises if it
    can't. Gradients flow through the tensors in `obj`. `requires_grad=True` makes a copy that does.
    """
    if requires_grad and copy is False:
        raise ValueError("core::asarray: requires_grad=True makes a copy, so copy can't be False")
    x, is_copy = (obj, False) if type(obj) is Tensor else _from_object(obj, dtype, device)
    if copy is False and (is_copy or _was_converted(obj, x)):
        raise ValueError(f"core::asarray: {describe(obj)} can't be shared, and copy is False")
    x = _converted(x, dtype, device, None if is_copy else requires_grad or copy)
    if requires_grad and not (x.requires_grad and is_recording()):
        leaves.requires_grad_(x)
    return x


@composite(
    "array(Any object, ScalarType? dtype=None, *, bool? copy=True, int ndmin=0,"
    " Device? device=None, bool requires_grad=False) -> Tensor",
    forward=forwarding.array(asarray),
)
def array(
    object: Any,
    dtype: Any,
    *,
    copy: bool | None,
    ndmin: int,
    device: Device | None,
    requires_grad: bool,
) -> Any:
    """`asarray` that copies by default, and has at least `ndmin` axes."""
    x = asarray(object, dtype, device, copy)
    if x.ndim < ndmin:
        x = x.reshape((1,) * (ndmin - x.ndim) + x.shape)
    return asarray(x, requires_grad=True) if requires_grad else x


def _converted(x: Tensor, dtype: Any, device: Device | None, copy: bool | None) -> Any:
    casts = dtype is not None and dtype != x.dtype
    moves = device is not None and device is not x.device
    if copy is False and (casts or moves):
        raise ValueError(
            f"core::asarray: a {x.dtype} tensor on {x.device} can't become {dtype or x.dtype} on "
            f"{device or x.device} without a copy, and copy is False"
        )
    # On the host first, since the other backend may lack the old dtype. Meta has them all.
    if casts and x.device == "cpu" and device != "meta":
        x, casts = cast(x, dtype), False
    elif copy and not (casts or moves):
        # A bare backend has no kernels, but its arrays can still be copied.
        is_bare = x.device.backend.xp is None and x.device != "cpu" and x.device != "meta"
        return clone(x) if is_bare and not x.requires_grad else cast(x, x.dtype)
    if moves:
        x = core.transfer(x, device)
    return cast(x, dtype) if casts else x


def _from_object(obj: Any, dtype: Any, device: Device | None) -> tuple[Tensor, bool]:
    """A tensor, and whether its memory is its own."""
    if isinstance(obj, StandIn):
        return obj._as_tensor(dtype), True
    if isinstance(obj, list | tuple):
        first = first_array(obj)
        if isinstance(first, StandIn) and dtype is not None and dtype.kind not in "fc":
            obj = map_leaves(lambda item: item._read() if isinstance(item, StandIn) else item, obj)
        elif first is not None:
            return _stacked(obj, dtype, device or _device_of(first), device is not None), True
    elif (shared := wrap(obj)) is not None:
        return shared, isinstance(obj, np.ndarray) and not can_share(obj)
    elif hasattr(obj, "__cuda_array_interface__"):
        return from_array_interface(obj), False
    if obj is None or isinstance(obj, str):
        raise TypeError(f"core::asarray can't make a tensor of {describe(obj)}")
    is_new = isinstance(obj, list | tuple | range | int | float | complex | np.generic)
    try:
        values = np.asarray(pinned(obj), dtype) if is_new else np.asanyarray(obj)
        is_new = is_new or (values.base is None and not hasattr(obj, "__array__"))
        return wrap(values), is_new or not can_share(values)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"core::asarray of {describe(obj)}: {error}") from None


def _was_converted(obj: Any, x: Tensor) -> bool:
    backend = x.device.backend
    if backend.normalize is None or obj is x:
        return False
    return not backend.shares_memory(unwrap(x), obj)


def _device_of(array: Any) -> Device:
    tensor = array if isinstance(array, Tensor) else wrap(array)
    return as_device(None) if tensor is None else tensor.device


def _stacked(obj: Any, dtype: Any, device: Device, moves: bool) -> Any:
    """Nested lists with arrays in them. A number there has its own dtype, as in NumPy."""
    if isinstance(obj, list | tuple) and first_array(obj) is not None:
        return core.stack([_stacked(item, dtype, device, moves) for item in obj])
    is_array = isinstance(obj, Tensor) or find_backend(obj) is not None
    return asarray(obj, dtype, device if moves or not is_array else None)

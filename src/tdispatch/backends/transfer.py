"""Moving a tensor's data to another device."""

from tdispatch._core.base.keys import Device
from tdispatch._core.protocols.export import on_host
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap, wrap_on
from tdispatch.library.namespaces import ops


def transfer(x: Tensor, device: Device) -> Tensor:
    """A copy on `device`, without history."""
    if device.type == "meta":
        empty: Tensor = ops.core.empty(x.shape, dtype=x.dtype, device=device)
        return empty
    backend = device.backend
    if backend is x.device.backend and backend.move is not None:
        return wrap_on(device, backend.on(device, backend.move, unwrap(x)))
    values = on_host(x)
    if (values.shape, values.dtype) != (x.shape, x.dtype):
        raise TypeError(
            f"to_host of {x.device.backend.name} gave shape {values.shape} and dtype "
            f"{values.dtype} for a tensor of shape {x.shape} and dtype {x.dtype}"
        )
    if device.type == "cpu":
        moved = wrap(values if x.device.backend.transfers_copy else values.copy())
    else:
        moved = wrap_on(device, backend.from_host(values, device))
    if (moved.shape, moved.dtype) != (x.shape, x.dtype):
        raise TypeError(
            f"from_host of {backend.name} gave shape {moved.shape} and dtype "
            f"{moved.dtype} for a tensor of shape {x.shape} and dtype {x.dtype}"
        )
    return moved

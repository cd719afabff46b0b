"""For composites: taking what a user gave as tensors, and writing a result to `out`."""

from collections.abc import Sequence

import numpy as np

from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import as_borrowed
from tdispatch.operators._declare import core


def as_tensors(values: Sequence[object]) -> list[Tensor]:
    """Tensors as they are. A number or a list gets its own dtype, and the tensors' device.

    An array becomes an operand as it would in a call: backward is safe from later writes to it.
    """
    found = tensors_in(values)
    if set(map(type, values)) == {Tensor}:
        return found
    device = found[0].device if found else None
    return [
        x if type(x) is Tensor else _as_operand(x, None if _has_device(x) else device)
        for x in values
    ]


def _as_operand(value: object, device: object) -> Tensor:
    tensor: Tensor = core.asarray(value, device=device)
    is_own = isinstance(value, list | tuple | int | float | complex)
    return tensor if is_own else as_borrowed(tensor)


def _has_device(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(tensors_in(value))
    return hasattr(value, "shape") and not isinstance(value, np.generic)


def written_to(out: Tensor, result: Tensor, name: str) -> Tensor:
    """`out`, which now holds `result`."""
    if out.shape != result.shape:
        raise ValueError(f"{name}: the result has shape {result.shape}, but 'out' has {out.shape}")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(
            f"{name}: the result is {result.dtype}, and can't be written to 'out', "
            f"which is {out.dtype}"
        )
    out[...] = result
    return out

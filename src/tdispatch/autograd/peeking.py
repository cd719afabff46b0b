"""Looking at values from within a formula or a transform, where that is possible and cheap."""

from tdispatch._core.protocols.export import can_peek
from tdispatch._core.tensors.batched import values_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.namespaces import ops


def peek_any(mask: Tensor) -> bool | None:
    """Whether it is true anywhere, in any example. Never on meta.

    None where looking would compute a lazy array or break a trace.
    """
    if mask.device.type == "meta":
        return False
    found = ops.core.any(values_of(mask))
    if mask.device.type == "cpu" or can_peek(found):
        return bool(found)
    return None

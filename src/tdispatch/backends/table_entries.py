"""A backend's part in filling the operators' tables. What a backend is stands in `backend`.

The registry's lock covers the late imports here, so that no child is forked with half a module.
"""

from typing import Any

from tdispatch._core.base.keys import Device
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.tensors.copying import clone
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.backends.backend import Backend
from tdispatch.library.kernels import registration_of
from tdispatch.library.registry import Registration
from tdispatch.library.sources import caller


class TableEntries:
    """See `registry.BackendEntries`."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.device_type = backend, backend.type

    def adapt(self, op: Operator, portable: Registration) -> Registration | None:
        if self.backend.xp is None:
            return _copying(op) if self.backend.mixes_with_cpu else None
        with locked():  # `explain` comes here without it
            from tdispatch.backends.array_api.adapter import adapt

        return adapt(self.backend, op, portable)

    def why_missing(self, op: Operator) -> str:
        if self.backend.xp is None:
            return ""
        with locked():  # the error is made in the call, long after the row
            from tdispatch.backends.array_api.adapter import why_missing

        return why_missing(self.backend, op)

    def way_out(self) -> str:
        return self.backend.way_out

    def unsharing(self, kernel: Kernel) -> Kernel:
        if not self.backend.mixes_with_cpu:
            return kernel
        from tdispatch._core.kernels.mixed_calls import Unsharing

        return Unsharing(kernel)

    def keeping_views(self, op: Operator, fallback: Kernel) -> Kernel:
        if self.backend.fallback or self.backend.array_type is None or self.backend.type == "cpu":
            return fallback
        from tdispatch.backends.fallbacks.views import keeping_views

        return keeping_views(op, fallback)

    def guarded(self, kernel: Kernel, device: Device) -> Kernel:
        if self.backend.guard is None:
            return kernel
        from tdispatch._core.adapter.wrappers import Guarded

        # Another backend's guard may do more than to make a device current.
        current = self.backend.generator and self.backend.current_device
        return Guarded(kernel, self.backend.guard, device.index or 0, current)


def _copying(op: Operator) -> Registration | None:
    """Autograd and the transforms copy tensors, and a way over the host would lose metadata."""
    if op.name not in ("core::copy", "core::cast"):
        return None
    return registration_of(copy_of_the_array, caller(), keep_scalars=True)


def copy_of_the_array(x: Tensor, dtype: Any = None) -> Any:
    return clone(x) if dtype is None or dtype == x.dtype else NotImplemented

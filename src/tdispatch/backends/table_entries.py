"""A backend's part in filling the operators' tables. What a backend is stands in `backend`.

The registry's lock covers the late imports here, so that no child is forked with half a module.
"""

from functools import partial

from tdispatch._core.base.keys import Device
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch.backends.backend import Backend
from tdispatch.library.registry import Registration


class TableEntries:
    """See `registry.BackendEntries`."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def adapt(self, op: Operator, portable: Registration) -> Registration | None:
        if self.backend.xp is None:
            return None
        with locked():  # `explain` comes here without it
            from tdispatch.backends.array_api.adapter import adapt

        return adapt(self.backend, op, portable)

    def why_missing(self, op: Operator) -> str:
        if self.backend.xp is None:
            return ""
        from tdispatch.backends.array_api.adapter import why_missing

        return why_missing(self.backend, op)

    def keeping_views(self, op: Operator, fallback: Kernel) -> Kernel:
        if self.backend.fallback or self.backend.array_type is None or self.backend.type == "cpu":
            return fallback
        from tdispatch.backends.fallbacks.views import keeping_views

        return keeping_views(op, fallback)

    def guarded(self, kernel: Kernel, device: Device) -> Kernel:
        if self.backend.guard is None:
            return kernel
        from tdispatch._core.adapter.portable_kernel import Guarded

        return Guarded(kernel, partial(self.backend.guard, device.index or 0))

"""`get_kernel`: an entry of a table as it stands, for the kernel that is about to shadow it."""

from tdispatch._core.base.keys import BACKEND_BIT, BATCHED_BIT, Device, all_layers
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Operator, Row
from tdispatch._core.kernels.held_kernel import Held
from tdispatch.errors import MissingKernelError, RegistrationError, VmapError
from tdispatch.library import keys
from tdispatch.library.entries import COMPOSITES, Entry, Resolver
from tdispatch.library.keys import AUTOGRAD, IMPLICIT
from tdispatch.library.rows import check_open, row_of


class HeldKernel(Held):
    """What `get_kernel` gives. `call_boxed(keyset, *args, **kwargs)` runs it."""

    def __init__(self, op: Operator, key: str) -> None:
        if key == keys.PORTABLE:
            raise RegistrationError(f"a kernel at {key} runs as a backend's: get it at that key")
        self._key, self._resolver = key, Resolver(op)
        self._layer = AUTOGRAD if key.startswith(AUTOGRAD) else None
        self._backend = key.removeprefix(AUTOGRAD) or None
        if key in all_layers() or key in COMPOSITES:
            self._layer, self._backend = key if key in all_layers() else None, None
        if key in COMPOSITES:  # as if the operator had no other kernel
            stacks = self._resolver.stacks
            self._resolver.stacks = {key: stacks[key]} if key in stacks else {}
        entry = self._entry(self._backend or "CPU")
        if entry.origin == "missing" or (key in COMPOSITES and entry.origin != key):
            raise MissingKernelError(f"{op.name} has no kernel for {key}, so there is none to get")
        self._name = entry.kernel.name if entry.kernel else entry.origin

    def __repr__(self) -> str:
        return f"<kernel {self._name} of {self._resolver.op.name} at {self._key}>"

    def _entry(self, backend: str) -> Entry:
        if self._layer is None:
            return self._resolver.at_backend(backend)
        return self._resolver.at_layer(self._layer, backend)

    def _entry_for(self, device: Device, variant: int) -> tuple[Row, int]:
        """No bit is given for a composite, which may stand at any layer."""
        with locked():
            backend = device.backend.name
            check_open(self._resolver.op, device)
            if self._backend not in (None, backend):
                raise ValueError(
                    f"{self!r} can't run a call on {device}. Get the kernel at that backend's key"
                )
            if self._layer not in (None, *all_layers()):
                raise RegistrationError(f"{self!r} can't run, since its key was closed")
            is_composite = self._entry(backend).origin == IMPLICIT
            if variant & BATCHED_BIT and not is_composite:
                raise VmapError(
                    f"{self!r} got a batched tensor, which has no memory of its own. Call the "
                    "operator, or pass that tensor as an argument of the kernel that calls this"
                )
            row = row_of(self._resolver_now(backend, is_composite), device, variant)
            if is_composite and (self._key == IMPLICIT or variant & BATCHED_BIT):
                return row, 0
            return row, BACKEND_BIT if self._layer is None else all_layers()[self._layer]

    def _resolver_now(self, backend: str, is_composite: bool) -> Resolver:
        """A layer's kernel hands its call on to those that are beneath it now."""
        then, now = self._resolver, Resolver(self._resolver.op)
        if self._layer is None or is_composite:
            then = then.without(())
            then.backends = now.backends
            return then
        return now.with_keys_of(then, (self._layer, self._layer + backend))

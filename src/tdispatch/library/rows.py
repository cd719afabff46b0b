"""From an operator's entries to the row of function pointers that calls run through."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile

from tdispatch._core.autograd.recording import NotDifferentiable
from tdispatch._core.autograd.writes_and_views import Viewing, Writing
from tdispatch._core.base.keys import BATCHED_BIT, TAPED_BIT, Device, all_layers
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Kernel, Operator, Row, Treatment
from tdispatch._core.kernels.declining import Declining, by_dtype
from tdispatch._core.kernels.python_kernel import MissingKernel
from tdispatch._core.layers.profiler import untimed
from tdispatch.errors import DeclinedError, RegistrationError
from tdispatch.library import registry
from tdispatch.library.entries import Entry, Resolver
from tdispatch.library.keys import AUTOGRAD, IMPLICIT
from tdispatch.library.missing_kernels import no_kernel_error
from tdispatch.library.registry import Registration
from tdispatch.schema.model import returns_views, writes
from tdispatch.schema.types import OPAQUE


def compute_row(op: Operator, device: Device, variant: int) -> Row:
    """`variant` has the bits of the two keys that choose a row: BATCHED and TAPED."""
    with locked():
        while True:  # building a kernel can load a built-in, which is itself a change
            version = registry.version
            check_open(op, device)
            row = row_of(Resolver(op), device, variant)
            if version == registry.version:
                op._set_row(device, row, variant)
                return row


def check_open(op: Operator, device: Device) -> None:
    registry.check_defined(op)
    if device.backend.closed:
        raise RegistrationError(
            f"{op.name}: this tensor's backend, {device.backend.name}, was closed"
        )


def row_of(resolver: Resolver, device: Device, variant: int) -> Row:
    builder = _Builder(resolver, device, variant)
    if not resolver.goes_by_dtype:
        return builder.row()
    return by_dtype(lambda dtype: builder.later(resolver.for_dtype(dtype)))


class _Builder:
    def __init__(self, resolver: Resolver, device: Device, variant: int) -> None:
        self.resolver, self.device, self.variant = resolver, device, variant
        self.op, self.backend = resolver.op, device.backend.name

    def row(self) -> Row:
        return self._batched_row() if self.variant & BATCHED_BIT else self._plain_row()

    def later(self, resolver: Resolver) -> Row:
        """The row with fewer kernels, for a call that has come to need it."""
        with locked():
            return untimed(_Builder(resolver, self.device, self.variant).row)

    def _batched_row(self) -> Row:
        """It ends at vmap's entry. A composite is no rule, so the layers above see it as ever."""
        from tdispatch.library.batching import entry_at_vmap

        entry = entry_at_vmap(self.resolver, self.backend)
        above = takewhile(lambda layer: layer[0] != AUTOGRAD, all_layers().items())
        entries = [(bit, self.resolver.at_layer(name, self.backend)) for name, bit in above]
        layers, built_in = [], []
        for bit, step in [*entries * (entry.origin == IMPLICIT), (BATCHED_BIT, entry)]:
            if (kernel := self._kernel(step)) is not None:
                layers.append((bit, kernel))
                built_in += [kernel] * _is_built_in(step)
        return Row(layers, Kernel(), built_in)

    def _plain_row(self) -> Row:
        op, resolver = self.op, self.resolver
        layers, built_in = [], []
        differentiable = True
        for layer, bit in all_layers().items():
            entry = resolver.at_layer(layer, self.backend)
            kernel = self._kernel(entry)
            if kernel is None and layer == AUTOGRAD:
                kernel, differentiable = NotDifferentiable(), False
            if kernel is not None:
                layers.append((bit, kernel))
                built_in += [kernel] * _is_built_in(entry)
        entry, of_backend = resolver.at_backend(self.backend), resolver.backends[self.backend]
        kernel = self._kernel(entry)
        if kernel is None:
            return Row(layers, MissingKernel(partial(no_kernel_error, resolver, self.backend)))
        # A composite's views are linked to their bases by the operators that it calls.
        if returns_views(op.schema) and differentiable and entry.origin != IMPLICIT:
            if entry.origin == "fallback":
                kernel = of_backend.keeping_views(op, kernel)
            kernel = Viewing(kernel)
        if writes(op.schema):
            kernel = Writing(kernel)
        if entry.origin != IMPLICIT:
            kernel = of_backend.unsharing(kernel)
        kernel = of_backend.guarded(kernel, self.device)
        treatment = resolver.treatment(entry)
        if self.variant & TAPED_BIT and treatment is not Treatment.THROUGH:
            from tdispatch._core.autograd.tapes import Taping

            layers.append((TAPED_BIT, Taping(repeats=treatment is not Treatment.USERS)))
            built_in.append(layers[-1][1])
        return Row(layers, kernel, built_in + [kernel] * _is_built_in(entry), treatment)

    def _kernel(self, entry: Entry) -> Kernel | None:
        registered = entry.kernel
        if registered is None or registered.build is None:
            return None
        try:
            kernel = registered.build(self.op)
        except RegistrationError as error:  # it came before its operator's schema, and does not fit
            return _raising(partial(RegistrationError, f"{error} (from {registered.source})"))
        if not registered.may_decline or _returns_anything(self.op):
            return kernel
        return Declining(kernel, lambda: self.later(self.resolver.without([registered])))


def last_resort(op: Operator, kernel: Registration) -> Kernel | None:
    """For a kernel that another one calls, and that so has nobody to pass a call on to."""
    if kernel.build is None:
        return None
    if not kernel.may_decline:
        return kernel.build(op)
    error = partial(DeclinedError, f"{op.name}: {kernel} declined the call, and no kernel is left")
    return Declining(kernel.build(op), partial(Row, [], _raising(error)))


def _raising(make_error: Callable[[], Exception]) -> Kernel:
    return MissingKernel(lambda _arguments: make_error())


def _is_built_in(entry: Entry) -> bool:
    return entry.kernel is not None and entry.kernel.built_in


def _returns_anything(op: Operator) -> bool:
    """Then NotImplemented is a result like any other."""
    returns = op.schema.returns
    return len(returns) == 1 and returns[0].type.removesuffix("?") in OPAQUE

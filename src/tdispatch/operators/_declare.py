"""How a built-in is declared: its schema, shape rule, kernels, derivative and batching rule.

- `elementwise`: a ufunc.
- `composite`: a function of other operators.
- `compiled`: one compiled kernel, which is its own shape rule.
- `primitive`: a shape rule in Python, and a kernel for the CPU.

Each stands for a few calls of `tdispatch.library`, which `declare` puts off until the operator is
first needed. That keeps `import tdispatch` quick.
"""

import sys
from collections.abc import Callable
from functools import partial
from types import EllipsisType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from tdispatch import library as registration
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.kernels.composite_forwarding import Forwarder
from tdispatch._core.kernels.numpy_backed import Explained
from tdispatch._core.kernels.resize_guard import resize_guarded
from tdispatch.backends.array_api.portable import Portable
from tdispatch.library import keys, registry
from tdispatch.library.journals import Journal
from tdispatch.library.kernels import registration_of
from tdispatch.library.operators import OverloadPacket, publish
from tdispatch.library.registry import BatchingRule, Registration
from tdispatch.library.sources import Source, source_of

Function = Callable[..., Any]
# A formula for each tensor argument, or None for an operator that is not differentiable.
Derivative = dict[str, Function | None] | None

# Every built-in by name. One family calls another's through this, whichever is imported first.
# Unlike `ops.core` it has no `__getattr__`, so the interpreter caches each look-up.
core: Any = ModuleType("core")
lib = registration.Library("core", "DEF")


class _Declaration(NamedTuple):
    register: Callable[[], None]
    place: Source
    module: dict[str, Any]  # its globals, which are new each time that the file is run


class _BuiltIn:
    """The deferred registration of a name's overloads and of its in-place form."""

    def __init__(self) -> None:
        self.pending: list[_Declaration] = []
        self.journal = Journal()  # its own, so that no failure around its loading undoes it

    def add(self, new: _Declaration) -> None:
        """A file whose import was interrupted is run again, and its second run alone counts."""
        self.pending = [
            old
            for old in self.pending
            if old.module is new.module or old.place.file != new.place.file
        ] + [new]

    def __call__(self) -> None:
        if self.pending:
            self.journal.undo()  # whatever an interrupted attempt has left
            self.journal.atomically(self._register)
            self.pending, self.journal = [], Journal()

    def _register(self) -> None:
        for declaration in self.pending:
            lib._on_behalf_of(declaration.place, declaration.register, self.journal)


def declare(
    name: str,
    doc: str | None,
    register: Callable[[], None],
    *,
    inplace: bool = False,
    stacklevel: int = 1,
) -> OverloadPacket:
    """Publish a name, and have `register` define it in `lib` when it is first needed.

    A function that declares on behalf of its caller passes `stacklevel=2`.
    """
    frame = sys._getframe(stacklevel)
    while frame.f_globals is globals() and frame.f_back is not None:
        frame = frame.f_back
    place = Source(frame.f_code.co_filename, frame.f_lineno)
    qualified = f"core::{name}"
    earlier = registry.deferred.get(qualified)  # another overload
    built_in = earlier if isinstance(earlier, _BuiltIn) else _BuiltIn()
    built_in.add(_Declaration(register, place, frame.f_globals))
    registry.deferred[qualified] = built_in
    packet = vars(core)[name] = publish(qualified)
    vars(packet).setdefault("__doc__", doc)
    if inplace:
        registry.deferred[f"{qualified}_"] = built_in
        writing = vars(core)[f"{name}_"] = publish(f"{qualified}_")
        writing.__doc__ = f"`{name}`, written to its first argument."
    return packet


def elementwise(name: str, ufunc: np.ufunc, doc: str, *, derivative: Derivative) -> OverloadPacket:
    """A ufunc as an operator, with its `out=` and in-place forms."""

    def register() -> None:
        op = registration.elementwise(f"core::{name}", ufunc, lib=lib)
        differentiate(op.default, derivative)

    return declare(name, doc, register, inplace=True)


def composite(
    schema: str,
    *,
    derivative: Derivative | EllipsisType = ...,
    batching: BatchingRule | None = None,
    keep_scalars: bool = False,
    forward: Forwarder | None = None,
    cpu: Kernel | None = None,
    written_parts: Function | None = None,
) -> Callable[[Function], OverloadPacket]:
    """Decorate a function that is written with other operators, and so runs on every backend.

    - `derivative` replaces the gradient of its steps, where that would be costly or unstable.
      It then needs `batching` too, so that `vmap` keeps that gradient.
    - With `keep_scalars` it gets Python's numbers as they came, not as 0-d tensors.
    - `forward` hands its common calls straight to the one operator that it would call.
    - `cpu` runs in its place on the CPU, and needs a `derivative`. `written_parts` is as for
      `compiled`.
    """

    def decorate(fn: Function) -> OverloadPacket:
        def register() -> None:
            op, kernel = define(schema), _on_tensors(fn, keep_scalars)
            op._written_parts = written_parts and partial(written_parts, op)
            if cpu is not None:
                lib.impl(op, resize_guarded(cpu), "CPU")
            if forward is not None:
                kernel = _wrapped(kernel, forward.before)
            if derivative is ...:
                lib.impl(op, kernel, keys.IMPLICIT)
            else:
                lib.impl(op, kernel, keys.EXPLICIT)
                differentiate(op, derivative, batching)

        return declare(_name_in(schema), fn.__doc__, register)

    return decorate


def compiled(
    schema: str,
    doc: str,
    *,
    cpu: Kernel,
    derivative: Derivative,
    batching: BatchingRule | None = None,
    portable: str | Function | None = None,
    promotes: tuple[str, ...] = (),
    inverse: Function | None = None,
    written_parts: Function | None = None,
) -> OverloadPacket:
    """An operator whose `cpu` kernel checks the arguments, and on meta gives the shapes alone.

    - `portable(xp, *arguments)` serves every Array API library, once the shapes are known. By
      default it is the standard's function of this name, such as "linalg.inv" for `linalg_inv`.
      It gets no Device argument. `promotes` and `inverse` are as for `Portable`.
    - `written_parts(op, *arguments)` gives views of the first argument that hold all it writes.
    - `batching` is its rule for `vmap`, if it takes a tensor. `_batching` has the common ones.
    """

    def register() -> None:
        op = _define_portable(schema, portable, promotes, inverse)
        op._written_parts = written_parts and partial(written_parts, op)
        lib.impl(op, resize_guarded(cpu), "CPU")
        lib.impl(op, resize_guarded(cpu), "Meta")
        differentiate(op, derivative, batching)

    return declare(_name_in(schema), doc, register)


def primitive(
    schema: str,
    doc: str,
    *,
    rule: Function | None,
    cpu: Function | Kernel,
    portable: Function,
    derivative: Derivative,
    batching: BatchingRule | None = None,
) -> OverloadPacket:
    """An operator whose `rule` checks the arguments and returns `TensorSpec`s.

    Only one whose result's shape depends on values has None. `cpu` takes ndarrays, or is compiled.
    If it refuses a call, `rule` says why. `portable` is as for `compiled`.
    """

    def register() -> None:
        op = _define_portable(schema, portable)
        on_cpu = _on_arrays(op, resize_guarded(cpu) if isinstance(cpu, Kernel) else cpu)
        if rule is not None:
            on_meta = _on_tensors(rule)
            lib.impl(op, on_meta, "Meta")
            on_cpu = _wrapped(on_cpu, lambda kernel: Explained(kernel, _built(on_meta, op)))
        lib.impl(op, on_cpu, "CPU")
        differentiate(op, derivative, batching)

    return declare(_name_in(schema), doc, register)


def define(schema: str) -> Operator:
    op = registry.operators[f"core::{lib.define(schema)}"]
    op._gives_tuple = [result.type for result in op.schema.returns] == ["Tensor[]"]
    return op


def differentiate(
    op: Operator, derivative: Derivative, batching: BatchingRule | None = None
) -> None:
    """Register its derivative and its batching rule. Autograd passes over one without formulas."""
    if batching is not None:
        registry.definition_of(op).batching = batching
    if derivative is not None:
        registration.register_derivative(op.name, lib=lib, **derivative)
        return
    for form in registry.forms_of(op) or [op]:
        lib.impl(form, registration.fallthrough_kernel, keys.AUTOGRAD)


def _define_portable(
    schema: str,
    fn: str | Function | None,
    promotes: tuple[str, ...] = (),
    inverse: Function | None = None,
) -> Operator:
    op, kernel = define(schema), Portable(fn or _standard_name(_name_in(schema)), promotes, inverse)
    source = source_of(fn) or lib._source()
    lib.impl(op, Registration(kernel.name, source, _never, fn=kernel), keys.PORTABLE)
    return op


def _on_tensors(fn: Function, keep_scalars: bool = False) -> Registration:
    return registration_of(fn, lib._source(), arrays=False, keep_scalars=keep_scalars)


def _on_arrays(op: Operator, fn: Any) -> Registration:
    kernel = registration_of(fn, lib._source(), arrays=True)
    if any(argument.name == "device" for argument in op.schema.arguments):
        with_device = registration_of(partial(_without_device, fn), kernel.source, arrays=True)
        return kernel._replace(build=with_device.build)
    return kernel


def _built(kernel: Registration, op: Operator) -> Kernel:
    assert kernel.build is not None
    return kernel.build(op)


def _wrapped(kernel: Registration, wrap: Callable[[Kernel], Kernel]) -> Registration:
    """Under the same name in the table."""
    return kernel._replace(build=lambda op: wrap(_built(kernel, op)))


def _without_device(fn: Function, /, *args: Any, device: object, **kwargs: Any) -> Any:
    return fn(*args, **kwargs)


def _name_in(schema: str) -> str:
    return schema.partition("(")[0].partition(".")[0]


def _standard_name(name: str) -> str:
    return name.replace("_", ".", 1) if name.startswith(("linalg_", "fft_")) else name


def _never(op: Operator) -> Kernel:
    raise AssertionError(f"the portable kernel of {op.name} is for the adapter to build")

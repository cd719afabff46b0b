"""How a built-in is declared: its schema, shape rule, kernels and derivative in one call.

Each function here stands for a few calls of `tdispatch.library`. They are put off until the
operator is first needed, which keeps `import tdispatch` quick.
"""

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from tdispatch import library as registration
from tdispatch._core.dispatch import Kernel
from tdispatch._core.python_kernel import Explained
from tdispatch._core.shortcuts import Shortcut
from tdispatch._core.steadying import steadied
from tdispatch.backends.portable import Portable
from tdispatch.library import keys, registry
from tdispatch.library.journals import Journal
from tdispatch.library.kernels import registration_of
from tdispatch.library.operators import Operator, OverloadPacket, publish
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
        outer = lib._journal, lib._place
        try:
            for declaration in self.pending:
                lib._journal, lib._place = self.journal, declaration.place
                declaration.register()
        finally:
            lib._journal, lib._place = outer


def declare(
    name: str, doc: str | None, register: Callable[[], None], *, inplace: bool = False
) -> OverloadPacket:
    """Publish a name, and have `register` define it in `lib` when it is first needed."""
    frame = sys._getframe(1)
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
    keep_scalars: bool = False,
    shortcut: Shortcut | None = None,
    target: OverloadPacket | None = None,
) -> Callable[[Function], OverloadPacket]:
    """Decorate a function that is written with other operators. It needs no kernel or derivative.

    With `keep_scalars` it gets Python's numbers as they came, not as 0-d tensors. A `shortcut`
    hands the common calls to the operator `target`, and the others to the function, numbers kept.
    """

    def decorate(fn: Function) -> OverloadPacket:
        def register() -> None:
            kernel = _on_tensors(fn, keep_scalars or shortcut is not None)
            lib.impl(
                define(schema), _after(shortcut, kernel, target, computes=False), keys.IMPLICIT
            )

        return declare(_name_in(schema), fn.__doc__, register)

    return decorate


def explicit(
    schema: str,
    *,
    derivative: Derivative,
    keep_scalars: bool = False,
    shortcut: Shortcut | None = None,
) -> Callable[[Function], OverloadPacket]:
    """Like `composite`, but differentiated by its own formula.

    That is for steps with a costly or an unstable gradient, or to let a `shortcut` compute.
    """

    def decorate(fn: Function) -> OverloadPacket:
        def register() -> None:
            op = define(schema)
            lib.impl(op, _after(shortcut, _on_tensors(fn, keep_scalars)), keys.EXPLICIT)
            differentiate(op, derivative)

        return declare(_name_in(schema), fn.__doc__, register)

    return decorate


def primitive(
    schema: str,
    doc: str,
    *,
    derivative: Derivative,
    kernel: str | Function | None = None,
    promotes: tuple[str, ...] = (),
    inverse: Function | None = None,
    rule: Function | None = None,
    cpu: Function | Kernel | None = None,
    shortcut: Shortcut | None = None,
    compiled: Kernel | None = None,
    written_parts: Function | None = None,
) -> OverloadPacket:
    """An operator that needs a kernel.

    - `kernel(xp, *arguments)` serves every Array API library. By default it is the standard's
      function of this name, such as "linalg.inv" for `linalg_inv`. It gets no Device argument.
      `promotes` and `inverse` are as for `Portable`.
    - `rule` checks the arguments and returns `TensorSpec`s. It is the Meta kernel, and runs before
      `kernel`. Only an operator whose result's shape depends on values has none.
    - `cpu` takes ndarrays, or is compiled; by default it is `kernel` on NumPy. If it refuses,
      `rule` says why.
    - `shortcut` is compiled, and takes the common calls off `rule` and `cpu`.
    - `compiled` is one kernel for both the CPU and meta, in place of `rule` and `cpu`.
    - `written_parts(op, *arguments)` gives views of the first argument that hold all it writes.
    """
    name = _name_in(schema)

    def register() -> None:
        op = define(schema)
        op._written_parts = written_parts and partial(written_parts, op)
        portable = Portable(kernel or _standard_name(name), promotes, inverse)
        source = source_of(kernel) or lib._source()
        lib.impl(
            op, registry.Registration(portable.name, source, _never, fn=portable), keys.PORTABLE
        )
        if compiled is not None:
            lib.impl(op, steadied(compiled), "CPU")
            lib.impl(op, steadied(compiled), "Meta")
        else:
            _register_in_python(op, cpu or portable.bound_to(np), rule, shortcut)
        differentiate(op, derivative)

    return declare(name, doc, register)


def define(schema: str) -> Operator:
    op = registry.operators[f"core::{lib.define(schema)}"]
    op._gives_tuple = [result.type for result in op.schema.returns] == ["Tensor[]"]
    return op


def differentiate(op: Operator, derivative: Derivative) -> None:
    if derivative is not None:
        registration.register_derivative(op, lib=lib, **derivative)
        return
    for form in op._forms or [op]:
        lib.impl(form, registration.fallthrough_kernel, keys.AUTOGRAD)


def _on_tensors(fn: Function, keep_scalars: bool = False) -> registry.Registration:
    return registration_of(fn, lib._source(), arrays=False, keep_scalars=keep_scalars)


def _after(
    shortcut: Shortcut | None,
    general: registry.Registration,
    target: OverloadPacket | None = None,
    computes: bool = True,
) -> registry.Registration:
    build = general.build
    if shortcut is None or build is None:
        return general
    if computes:
        return general._replace(build=lambda op: steadied(shortcut.before(build(op))))
    return general._replace(build=lambda op: shortcut.before(build(op), target))


def _register_in_python(
    op: Operator, fn: Any, rule: Function | None, shortcut: Shortcut | None
) -> None:
    fn = steadied(fn) if isinstance(fn, Kernel) else fn
    on_cpu = registration_of(fn, lib._source(), arrays=True)
    if any(argument.name == "device" for argument in op.schema.arguments):
        with_device = registration_of(partial(_without_device, fn), on_cpu.source, arrays=True)
        on_cpu = on_cpu._replace(build=with_device.build)
    if rule is not None:
        on_meta = _on_tensors(rule)
        lib.impl(op, _after(shortcut, on_meta), "Meta")
        assert on_cpu.build is not None
        assert on_meta.build is not None
        explained = Explained(on_cpu.build(op), on_meta.build(op))
        on_cpu = on_cpu._replace(build=lambda _op: explained)
    lib.impl(op, _after(shortcut, on_cpu), "CPU")


def _without_device(fn: Function, /, *args: Any, device: object, **kwargs: Any) -> Any:
    return fn(*args, **kwargs)


def _name_in(schema: str) -> str:
    return schema.partition("(")[0].partition(".")[0]


def _standard_name(name: str) -> str:
    return name.replace("_", ".", 1) if name.startswith(("linalg_", "fft_")) else name


def _never(op: Operator) -> Kernel:
    raise AssertionError(f"the portable kernel of {op.name} is for the adapter to build")

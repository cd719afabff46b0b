"""All that has been registered. Each change is made under one lock, and noted in a journal.

Tables are caches of this. A change drops the rows that it may touch, and the next call computes
them again under the same lock, so no call sees half of a change.
"""

from collections.abc import Callable, Iterator
from typing import Any, Final, Literal, NamedTuple, Protocol, Self

import numpy as np

from tdispatch._core.base.keys import Device
from tdispatch._core.base.locking import locked
from tdispatch._core.base.registry_changes import count_change
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.layers.profiler import untimed
from tdispatch.errors import RegistrationError
from tdispatch.library.journals import Journal
from tdispatch.library.sources import Source
from tdispatch.schema import Schema

BatchingRule = Callable[..., Any] | Literal["broadcasting"]
BROADCASTING: Final = "broadcasting"  # all its tensors broadcast together, element by element


class Registration(NamedTuple):
    """A kernel as it was registered. Its operator may not be defined yet."""

    name: str
    source: Source
    build: Callable[[Operator], Kernel] | None  # None for a fallthrough
    takes_arrays: bool = False
    fn: Any = None
    checks_schema: bool = False  # `build` may refuse, so it is tried when this is registered
    built_in: bool = False  # `add_kernel` sets it: a built-in's own kernel, and no user's
    dtypes: tuple[np.dtype[Any], ...] | None = None  # of the first tensor, if it takes only some
    declines: bool = False  # its kernel may return NotImplemented
    accepts: str = ""  # what it takes, where `dtypes` does not say it all

    @property
    def may_decline(self) -> bool:
        return self.declines and not self.built_in

    def takes(self, dtype: np.dtype[Any] | None) -> bool:
        return self.dtypes is None or (dtype is not None and dtype in self.dtypes)

    def __str__(self) -> str:
        return f"{self.name} ({self.source})"


class Registrar(Protocol):
    """A `Library`, as the modules that it is built on see it."""

    ns: str
    kind: str

    def define(self, schema: Schema) -> str: ...
    def impl(self, op_name: Any, fn: Any, dispatch_key: str) -> None: ...
    def _atomically(self, register: Callable[[], object]) -> None: ...
    def _on_behalf_of(self, place: Source, register: Callable[[], object]) -> None: ...
    def _source(self) -> Source: ...


class Forms:
    """Operators that share one shape rule, and at each key one kernel for the form `out`.

    `others` has the functional form, and then any in-place one. With `casts`, a written tensor may
    have another dtype where NumPy's `same_kind` allows.
    """

    def __init__(
        self, out: Operator, others: list[Operator], rule: Callable[..., Any], casts: bool = False
    ) -> None:
        self.out, self.others, self.rule, self.casts = out, others, rule, casts

    @property
    def functional(self) -> Operator:
        return self.others[0]

    def __iter__(self) -> Iterator[Operator]:
        return iter([*self.others, self.out])


class Definition:
    """What is known of an operator beyond its schema. It has `forms` if it is structured.

    `batching` is its own rule for `vmap`: BROADCASTING, or a function as `Batch` says.
    """

    def __init__(self, library: Registrar, source: Source) -> None:
        self.library, self.source = library, source
        self.forms: Forms | None = None
        self.batching: BatchingRule | None = None


class BackendEntries(Protocol):
    """A backend's part in filling a table."""

    device_type: str

    def adapt(self, op: Operator, portable: Registration) -> Registration | None:
        """This backend's kernel from one that is written for any Array API library."""

    def why_missing(self, op: Operator) -> str:
        """What to add to the error for an operator that has no kernel here."""

    def way_out(self) -> str:
        """What that error advises, if the backend has its own advice."""

    def keeping_views(self, op: Operator, fallback: Kernel) -> Kernel:
        """A fallback's kernel for an operator that makes views, which may come back as copies."""

    def unsharing(self, kernel: Kernel) -> Kernel:
        """`kernel`, whose new results share no memory with an operand on another device."""

    def guarded(self, kernel: Kernel, device: Device) -> Kernel:
        """`kernel`, run with this device as the library's current one."""


class Handle:
    """A registration that `close()` undoes. As a context manager it closes on the way out."""

    def __init__(self, register: Callable[[Journal], object]) -> None:
        self._journal = journal = Journal()
        journal.atomically(lambda: register(journal))

    def close(self) -> None:
        """Undo the registration. Closing again does nothing."""
        self._journal.undo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


version = 0  # counts the changes
operators: dict[str, Operator] = {}  # by name with overload
kernels: dict[str, dict[str, tuple[Registration, ...]]] = {}  # by operator and key; newest last
fallbacks: dict[str, Registration] = {}
backends: dict[str, BackendEntries] = {}
# What registers each built-in when it is first needed, by name without overload. A name
# such as "core::fft_*" stands for a whole family, whose module has yet to be imported.
# An entry stays until it has run to its end, so it must be able to start over.
deferred: dict[str, Callable[[], None]] = {}
loading: tuple[Callable[[], None], ...] = ()  # those that the lock's holder is in the middle of


def load(name: str) -> None:
    """Carry out the deferred registration of this operator, if there is one."""
    global loading
    with locked():
        name = name.partition(".")[0]
        for key in (f"{name.partition('_')[0]}_*", name):
            register, outer = deferred.get(key), loading
            if register is not None and register not in outer:
                try:
                    loading = (*outer, register)
                    untimed(register)
                    deferred.pop(key, None)
                finally:
                    loading = outer


def find(name: str) -> Operator | None:
    """The overload of this full name, also if it is a built-in that has yet to be loaded."""
    load(name)
    return operators.get(name)


def check_defined(op: Operator) -> None:
    load(op.name)  # in case that was interrupted
    if operators.get(op.name) is not op:
        again = ", and it was defined anew" * (op.name in operators)
        raise RegistrationError(
            f"this {op.name} is no longer defined: its library was closed{again}"
        )


def definition_of(op: Operator) -> Definition:
    """It is kept on the operator, so it goes with that object and not with its name."""
    definition: Definition = vars(op)["_definition"]
    return definition


def forms_of(op: Operator) -> Forms | None:
    return definition_of(op).forms


def load_families() -> None:
    """Have every built-in's name in `ops`."""
    with locked():
        for name in [name for name in deferred if name.endswith("*")]:
            load(name)


def all_operators() -> list[Operator]:
    """Every overload that is defined, by name."""
    with locked():
        load_families()
        for name in list(deferred):
            load(name)
        return [operators[name] for name in sorted(operators)]


def changed(name: str | None = None) -> None:
    """Drop one operator's rows, or every operator's."""
    global version
    version += 1
    if not loading:  # a built-in was there all along, for all that a caller can tell
        count_change()
    if name is None:
        for op in list(operators.values()):
            op._drop_rows()
    elif name in operators:
        operators[name]._drop_rows()


def add_kernel(name: str, key: str, registration: Registration, journal: Journal) -> None:
    def remove() -> None:
        stacks = kernels.get(name, {})
        if others := tuple(other for other in stacks.get(key, ()) if other is not registration):
            stacks[key] = others
        else:
            stacks.pop(key, None)
        if not stacks:
            kernels.pop(name, None)
        changed(name)

    with locked():
        load(name)
        # A copy of its own, to be found by: one may be registered twice.
        registration = registration._replace(built_in=bool(loading))
        journal.note(remove)
        stacks = kernels.setdefault(name, {})
        # A backend of ours may come after a user's kernels for its key, and must not shadow them.
        stack = (*stacks.get(key, ()), registration)
        stacks[key] = (
            tuple(sorted(stack, key=lambda other: not other.built_in)) if loading else stack
        )
        changed(name)


def add_fallback(key: str, registration: Registration, journal: Journal | None = None) -> None:
    """Without a journal, it is there for good."""

    def remove() -> None:
        if fallbacks.get(key) is registration:
            del fallbacks[key]
        changed()

    with locked():
        if key in fallbacks:
            raise RegistrationError(
                f"{key} already has a fallback, {fallbacks[key]}. Close that one first"
            )
        if journal is not None:
            journal.note(remove)
        fallbacks[key] = registration
        changed()

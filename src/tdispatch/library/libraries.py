"""`Library`: registrations that are undone together."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from typing import Any, Self

from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Operator
from tdispatch.errors import RegistrationError
from tdispatch.library import keys, registry
from tdispatch.library.journals import Journal
from tdispatch.library.kernels import Dtypes, registration_at
from tdispatch.library.operators import OverloadPacket, add_operator
from tdispatch.library.sources import Source, caller
from tdispatch.schema import Schema, parse_schema
from tdispatch.schema.model import has_tensors

_KINDS = ("DEF", "FRAGMENT", "IMPL")
_owners: dict[str, Source] = {}  # where each namespace's DEF library was made


class Library:
    """Operators and kernels in the namespace `ns`, which last until `close()`.

    `kind` is "DEF" (one for each namespace), "FRAGMENT" (any number, and they may define too) or
    "IMPL" (kernels only). `dispatch_key` is the default key of `impl` and `fallback`. As a
    context manager it closes on the way out.
    """

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if not isinstance(ns, str):
            raise TypeError(f"a namespace is a str, got {type(ns).__name__}")
        if not (ns.isidentifier() and ns.isascii()):
            raise ValueError(f"a namespace is ASCII letters, digits and _, got {ns!r}")
        if kind not in _KINDS:
            raise ValueError(f"a library's kind is one of {', '.join(_KINDS)}, got {kind!r}")
        if ns == "_" and kind != "IMPL":
            raise ValueError('the namespace "_" stands for all operators, so its kind is "IMPL"')
        self.ns, self.kind = ns, kind
        self.dispatch_key = dispatch_key and keys.canonical_key(dispatch_key)
        self._journal = Journal()
        self._closed = False
        self._place: Source | None = None  # set within `_on_behalf_of`
        if kind == "DEF":
            self._atomically(self._claim_namespace)

    def define(self, schema: str | Schema, alias_analysis: str = "", *, tags: object = ()) -> str:
        """Define an operator, and return its name without the namespace.

        `alias_analysis` and `tags` steer PyTorch's compilers, and are ignored.
        """
        if self.kind == "IMPL":
            raise RegistrationError(f'{self!r} can\'t define operators: use "DEF" or "FRAGMENT"')
        # A Schema that was put together by hand has passed none of the parser's checks.
        parsed = parse_schema(str(schema) if isinstance(schema, Schema) else schema)
        name = self._qualified(parsed.name)
        if not name.startswith(f"{self.ns}::"):
            raise RegistrationError(f"{self!r} can't define {name}, of another namespace")
        parsed = parsed._replace(name=name)
        self._atomically(
            lambda: add_operator(parsed, registry.Definition(self, self._source()), self._journal)
        )
        return parsed.full_name.partition("::")[2]

    def impl(
        self,
        op_name: str | Operator | OverloadPacket,
        fn: Any,
        dispatch_key: str = "",
        *,
        with_keyset: bool = False,
        allow_override: bool = True,
        arrays: bool | None = None,
        dtypes: Dtypes = None,
    ) -> None:
        """Register `fn` for one overload at a key or a device type; with none, as the catch-all.

        With `with_keyset`, `fn` gets the call's keys first. It gets the backend's arrays if it is
        annotated with an array type, or if `arrays` says so. The operator may be defined later.
        Calls whose first tensor has none of `dtypes`, and those for which `fn` returns
        NotImplemented, go to the kernel that it shadows.
        """
        name = self._overload_name(op_name)
        key = keys.canonical_key(dispatch_key or self.dispatch_key)
        registration = registration_at(key, fn, self._source(), arrays, with_keyset, dtypes=dtypes)

        def add() -> None:
            op = registry.find(name)
            stack = registry.kernels.get(name, {}).get(key)
            if stack and not allow_override:
                raise RegistrationError(
                    f"{name} already has a kernel for {key}, {stack[-1]}, and allow_override is off"
                )
            if op is not None and registration.checks_schema and registration.build:
                registration.build(op)
            if op is not None and registration.dtypes and not has_tensors(op.schema):
                raise RegistrationError(
                    f"dtypes= goes by the first tensor argument, and {op.schema} has none. "
                    "Have the kernel return NotImplemented for the calls that it does not take"
                )
            registry.add_kernel(name, key, registration, self._journal)

        self._atomically(add)

    def fallback(
        self,
        fn: Any,
        dispatch_key: str = "",
        *,
        with_keyset: bool = False,
        arrays: bool | None = None,
    ) -> None:
        """Register `fn(op, *args, **kwargs)` for every operator that has no kernel at a key.

        With `with_keyset` it is called as `fn(keyset, op, *args, **kwargs)`.
        """
        if self.ns != "_":
            raise RegistrationError('a fallback is for all operators: use Library("_", "IMPL")')
        if not (dispatch_key or self.dispatch_key):
            raise RegistrationError("a fallback needs a key, such as a backend's name")
        key = keys.canonical_key(dispatch_key or self.dispatch_key)
        if key in keys.ALIASES and key != keys.AUTOGRAD:
            raise RegistrationError(f"the alias key {key} can't have a fallback")
        registration = registration_at(key, fn, self._source(), arrays, with_keyset, with_op=True)
        self._atomically(lambda: registry.add_fallback(key, registration, self._journal))

    def load_yaml(self, path: str | PathLike[str], kernels: object, strict: bool = True) -> None:
        """Define and register what a file in the format of `native_functions.yaml` declares.

        `kernels` is a module or a mapping with the names under `dispatch:`, and with the shape rule
        of each structured operator as `<op>_<overload>_meta` or `<op>_meta`. Unless `strict`, those
        that it lacks are left out. After an error, nothing of the file is registered.
        """
        with locked():  # so that no child is forked with half a module
            from tdispatch.library.yaml import loading

        loading.load(self, path, kernels, strict)

    def close(self) -> None:
        """Undo all that this library registered. What it overrode is back."""
        with locked():
            self._closed = True
            self._journal.undo()

    _destroy = close  # PyTorch's name for it

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Library({self.ns!r}, {self.kind!r})"

    def _atomically(self, register: Callable[[], object]) -> None:
        """Registrations that calls see together, or after an error or Ctrl-C not at all."""
        with locked():
            if self._closed:
                raise RegistrationError(f"{self!r} was closed: make a new one")
            self._journal.atomically(register)

    def _on_behalf_of(
        self, place: Source, register: Callable[[], object], journal: Journal | None = None
    ) -> None:
        """What `register` registers was written at `place`, and is undone by `journal` if given.

        Call it under the lock.
        """
        outer = self._place, self._journal
        try:
            self._place, self._journal = place, journal or self._journal
            register()
        finally:
            self._place, self._journal = outer

    def _source(self) -> Source:
        return self._place or caller()

    def _claim_namespace(self) -> None:
        source = self._source()

        def release() -> None:
            if _owners.get(self.ns) is source:
                del _owners[self.ns]

        if self.ns in _owners:
            raise RegistrationError(
                f"the namespace {self.ns} already has a DEF library, made at {_owners[self.ns]}. "
                'Close that one, or use "FRAGMENT"'
            )
        self._journal.note(release)
        _owners[self.ns] = source

    def _qualified(self, name: str) -> str:
        if "::" not in name and self.ns == "_":
            raise RegistrationError(f"{name!r} needs its namespace here, as in 'core::{name}'")
        return name if "::" in name else f"{self.ns}::{name}"

    def _overload_name(self, op: object) -> str:
        return overload_name(self._qualified(op) if isinstance(op, str) else op)


def library_for(name: str, lib: object) -> Library:
    """The library in which to define an operator: the one that was given, or else a new one."""
    if lib is None:
        return Library(name.partition("::")[0], "FRAGMENT")
    if not isinstance(lib, Library):
        raise TypeError(f"lib= expects a Library, got {type(lib).__name__}")
    return lib


def overload_name(op: object) -> str:
    """The full name of the one overload that an operator or a name stands for."""
    if isinstance(op, OverloadPacket):
        op = op._main()
    if isinstance(op, Operator):
        registry.check_defined(op)
        return op.name
    if not isinstance(op, str):
        raise TypeError(f"expected an operator or its name, got {type(op).__name__}")
    space, _, rest = op.partition("::")
    if not all(part.isidentifier() for part in (space, *rest.split(".", 1))):
        raise RegistrationError(
            f"an operator is named 'namespace::name' or 'namespace::name.overload', got {op!r}"
        )
    return op.removesuffix(".default")

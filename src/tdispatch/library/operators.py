"""The operator objects that users hold and call."""

import sys
from collections.abc import Callable
from inspect import Parameter, Signature
from keyword import iskeyword
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

from tdispatch._core.base.keys import Device
from tdispatch._core.base.locking import locked
from tdispatch._core.calls import dispatch
from tdispatch._core.layers.profiler import untimed
from tdispatch.errors import RegistrationError, did_you_mean
from tdispatch.library import registry
from tdispatch.library.journals import Journal
from tdispatch.library.namespaces import namespace, ops, unknown_operator
from tdispatch.library.rows import compute_row
from tdispatch.schema import Schema
from tdispatch.schema.types import default_value

if TYPE_CHECKING:
    from tdispatch.library.tables import Table

# The functions of these names are an operator's methods too: `library` sets them on the class.
REGISTRARS = (
    "register_kernel", "register_fake", "register_autograd", "register_derivative", "register_vmap",
)  # fmt: skip
# What a packet takes from its main overload, unless it has an overload of that name.
_DELEGATED = ("schema", "table", "call_boxed", "redispatch", *REGISTRARS)

# Whoever holds a packet reaches what is defined under its name later, too.
_packets: "WeakValueDictionary[str, OverloadPacket]" = WeakValueDictionary()
# A built-in whose registration starts over stays the same object: another thread may be calling it.
_built_ins: dict[str, "Operator"] = {}


@dispatch.use_vectorcall
class Operator(dispatch.Operator):
    """One overload of an operator: a schema and its table."""

    def __init_subclass__(cls) -> None:
        # A subclass's `__del__` would be handed the remains of an operator that failed to be made.
        raise TypeError("operators can't be subclassed: define one with tdispatch.library")

    def table(self) -> "Table":
        """Which kernel runs at each key, and why."""
        with locked():
            from tdispatch.library.tables import Table

            registry.check_defined(self)
            return Table(self)

    def _compute_row(self, device: Device, variant: int = 0) -> dispatch.Row:
        return untimed(compute_row, self, device, variant)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        raise AttributeError(f"operator {self.name} has no attribute {name!r}")

    @property
    def __signature__(self) -> Signature:
        return Signature(_parameters(self.schema))

    def __get__(self, _instance: object, _owner: object = None) -> Self:
        return self  # by which `help` knows a function

    def __reduce__(self) -> tuple[Any, ...]:
        registry.check_defined(self)
        return get_operator, (f"{self.schema.name}.{self.schema.overload_name or 'default'}",)

    def __repr__(self) -> str:
        return f"<operator {self.schema}>"

    def __str__(self) -> str:
        return self.name


@dispatch.use_vectorcall
class OverloadPacket(dispatch.Packet):
    """All the overloads of one name. A call runs the first one defined that binds."""

    def _load(self) -> None:
        registry.load(self._name)

    def _main(self) -> Operator:
        """The default overload, or else the first."""
        self._load()
        overloads: tuple[Operator, ...] = self._overloads
        if not overloads:
            raise RegistrationError(f"{self._name} is not defined: its library was closed")
        return next((op for op in overloads if not op.schema.overload_name), overloads[0])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._load()
        if name in vars(self):
            return vars(self)[name]
        if name == "name":
            return self._name
        if name in _DELEGATED:
            return getattr(self._main(), name)
        names = [op.schema.overload_name or "default" for op in self._overloads]
        if name == "overloads":
            return lambda: names
        raise AttributeError(
            f"{self._name} has no overload {name!r}.{did_you_mean(name, names)} "
            + (f"It has {', '.join(names)}" if names else "Its library was closed")
        )

    def __dir__(self) -> list[str]:
        self._load()
        return list({*super().__dir__(), "name", "overloads", *_DELEGATED})

    @property
    def __signature__(self) -> Signature:
        main = self._main()
        parameters = _parameters(main.schema)
        forms = registry.forms_of(main)
        if forms is not None and forms.out.schema.name == self._name:
            outs = _parameters(forms.out.schema)[len(parameters) :]
            parameters += [out.replace(default=None) for out in outs]
        return Signature(parameters)

    def __get__(self, _instance: object, _owner: object = None) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return get_operator, (self._name,)

    def __repr__(self) -> str:
        return f"<operator {self._name}>"

    def __str__(self) -> str:
        return self._name


def _parameters(schema: Schema) -> list[Parameter]:
    return [
        Parameter(
            _python_name(argument.name, schema),
            Parameter.KEYWORD_ONLY if argument.kwarg_only else Parameter.POSITIONAL_OR_KEYWORD,
            default=default_value(argument) if argument.has_default else Parameter.empty,
        )
        for argument in schema.arguments
    ]


def _python_name(name: str, schema: Schema) -> str:
    """A call takes the argument `from` as `from_` too."""
    if iskeyword(name):
        while any(argument.name == name for argument in schema.arguments):
            name += "_"
    return name


def _packet(name: str) -> OverloadPacket:
    packet = _packets.get(name)
    if packet is None:
        space, _, short = name.partition("::")
        packet = OverloadPacket(name)
        vars(packet).update(__name__=short, __qualname__=short, __module__=f"tdispatch.ops.{space}")
        _packets[name] = packet
    return packet


def publish(name: str) -> OverloadPacket:
    """The packet of this name, which `tdispatch.ops` has from now on. Call it under the lock."""
    space, _, short = name.partition("::")
    packet = _packet(name)
    module = vars(ops).get(space) or namespace(space)
    vars(module)[short] = packet
    sys.modules[module.__name__] = module  # by which `help` and `import` find its operators
    return packet


def add_operator(schema: Schema, definition: registry.Definition, journal: Journal) -> None:
    """Call it within `journal.atomically`."""
    space, _, short = schema.name.partition("::")
    attribute = schema.overload_name or "default"
    if schema.overload_name == "default" or attribute in _PACKET_ATTRIBUTES:
        raise RegistrationError(f"{schema.full_name}: the overload name {attribute!r} is reserved")
    if space.startswith("__") or short in _MODULE_ATTRIBUTES:
        raise RegistrationError(f"{schema.name}: Python reserves this name")
    op = Operator(schema)
    if registry.loading:
        op = _built_ins.setdefault(op.name, op)
    vars(op).update(_definition=definition, __name__=short, __qualname__=short, __doc__=str(schema))
    op.__module__ = f"tdispatch.ops.{space}"

    def remove() -> None:
        if registry.operators.get(op.name, op) is not op:
            return
        registry.changed(op.name)
        registry.operators.pop(op.name, None)
        vars(packet).pop(attribute, None)
        packet._overloads = tuple(other for other in packet._overloads if other is not op)
        if not packet._overloads and schema.name not in registry.deferred:
            vars(namespace(space)).pop(short, None)
            vars(packet).pop("__doc__", None)

    if first := registry.find(op.name):
        raise RegistrationError(
            f"{op.name} is already defined, at {registry.definition_of(first).source}, as "
            f"{first.schema}. Give this one an overload name, or close the Library that has the "
            "first"
        )
    packet = _packet(schema.name)
    journal.note(remove)
    publish(schema.name)
    registry.operators[op.name] = vars(packet)[attribute] = op
    packet._overloads = (*packet._overloads, op)
    vars(packet).setdefault("__doc__", str(schema))


_PACKET_ATTRIBUTES = {*dir(OverloadPacket), "__name__", "__qualname__"}
_MODULE_ATTRIBUTES = {*dir(ModuleType), *dir(ModuleType("")), "__getattr__", "__all__", "__path__"}


def get_operator(name: str) -> Any:
    """The operator of this name: "img::blur" for all its overloads, "img::blur.out" for one.

    A pickled operator is a call to this function.
    """
    if not isinstance(name, str):
        raise TypeError(f"an operator is named by a str, got {type(name).__name__}")
    with locked():
        registry.load(name)
        packet = _packets.get(name)
        found: Any = packet if packet and packet._overloads else None
        found = found or registry.operators.get(name.removesuffix(".default"))
    if found is None:
        raise RegistrationError(f"{unknown_operator(name)} Import the module that defines it first")
    return found


get_operator.__module__ = "tdispatch.library"  # pickles hold public names only

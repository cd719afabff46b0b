"""What a schema is made of. Every part is immutable and prints back to its text.

They are named tuples, since making three dataclasses would take a tenth of the import's time.
"""

import enum
from typing import NamedTuple


class _Absent(enum.Enum):
    NO_DEFAULT = enum.auto()


NO_DEFAULT = _Absent.NO_DEFAULT

ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_QUOTED = str.maketrans({'"': '\\"', "\\": "\\\\"} | {c: f"\\{e}" for e, c in ESCAPES.items()})


class Symbol(str):
    """A default that is spelled as a bare name, such as ``Mean`` or ``contiguous_format``."""

    __slots__ = ()


class Type(str):
    """A type, as its canonical text without alias annotation: ``Tensor?[]``, ``int[2]``."""

    __slots__ = ()

    @property
    def base(self) -> str:
        """The name under all the ``?`` and ``[]``."""
        return self.partition("[")[0].rstrip("?")

    @property
    def is_optional(self) -> bool:
        return self.endswith("?")

    @property
    def is_list(self) -> bool:
        return self.endswith("]")

    @property
    def element(self) -> "Type":
        """What an optional or a list holds."""
        return Type(self[:-1] if self.is_optional else self[: self.rindex("[")])

    @property
    def size(self) -> int | None:
        """The ``N`` of a list ``T[N]``."""
        digits = self[self.rindex("[") + 1 : -1] if self.is_list else ""
        return int(digits) if digits else None


class AliasInfo(NamedTuple):
    """The annotation in ``Tensor(a!)`` or ``Tensor(a -> *)``: which memory a value shares."""

    before_set: tuple[str, ...]
    after_set: tuple[str, ...] = ()
    is_write: bool = False
    on_list: bool = False  # Tensor[](a), where Tensor(a)[] speaks of the elements

    def __str__(self) -> str:
        if not self.before_set:
            return "!"
        after = f" -> {'|'.join(self.after_set)}" if self.after_set else ""
        return f"({'|'.join(self.before_set)}{'!' * self.is_write}{after})"


class Argument(NamedTuple):
    """An argument or a result. A result's name may be empty."""

    name: str
    type: Type
    default: object = NO_DEFAULT
    kwarg_only: bool = False
    alias_info: AliasInfo | None = None

    def _identity(self) -> tuple[object, ...]:
        """Defaults compare as text, so that nan equals nan and 1 differs from True."""
        return self.name, self.type, format_default(self.default), self.kwarg_only, self.alias_info

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Argument) and self._identity() == other._identity()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._identity())

    @property
    def has_default(self) -> bool:
        return self.default is not NO_DEFAULT

    @property
    def is_write(self) -> bool:
        return self.alias_info is not None and self.alias_info.is_write

    @property
    def is_out(self) -> bool:
        return self.kwarg_only and self.is_write

    def __str__(self) -> str:
        text = str(self.type)
        if self.alias_info is not None:
            at = len(text.rstrip("?") if self.alias_info.on_list else self.type.base)
            text = f"{text[:at]}{self.alias_info}{text[at:]}"
        default = f"={format_default(self.default)}" if self.has_default else ""
        return f"{text} {self.name}{default}" if self.name else text


class Schema(NamedTuple):
    """An operator's name, arguments and results. ``parse_schema(str(s)) == s``."""

    name: str
    overload_name: str
    arguments: tuple[Argument, ...]
    returns: tuple[Argument, ...]

    @property
    def full_name(self) -> str:
        """The name with its overload: ``img::blur.out``."""
        return f"{self.name}.{self.overload_name}" if self.overload_name else self.name

    def aliased_argument(self, result: Argument) -> int | None:
        """The position of the argument whose memory ``result`` is declared to share."""
        if result.alias_info is None:
            return None
        for position, argument in enumerate(self.arguments):
            info = argument.alias_info
            if info is not None and set(info.before_set) & set(result.alias_info.before_set):
                return position
        return None

    def __str__(self) -> str:
        parts = [str(argument) for argument in self.arguments]
        positional = sum(not argument.kwarg_only for argument in self.arguments)
        if positional < len(parts):
            parts.insert(positional, "*")
        returns = ", ".join(map(str, self.returns))
        if len(self.returns) != 1:
            returns = f"({returns})"
        return f"{self.full_name}({', '.join(parts)}) -> {returns}"


def has_tensors(schema: Schema) -> bool:
    return any(argument.type.base == "Tensor" for argument in schema.arguments)


def out_names(schema: Schema) -> list[str]:
    return [argument.name for argument in schema.arguments if argument.is_out]


def writes(schema: Schema) -> bool:
    return any(argument.is_write for argument in schema.arguments)


def returns_views(schema: Schema) -> bool:
    return any(result.alias_info and not result.is_write for result in schema.returns)


def format_default(value: object) -> str:
    """A default as a schema spells it."""
    if isinstance(value, Symbol):
        return str(value)
    if isinstance(value, str):
        return f'"{value.translate(_QUOTED)}"'
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(format_default, value))}]"
    return repr(value)

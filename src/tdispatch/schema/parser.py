"""Text to `Schema`, by recursive descent. Errors put a caret under their column."""

import re
from collections.abc import Callable
from typing import NoReturn, TypeVar

from tdispatch.errors import SchemaError, did_you_mean
from tdispatch.schema.model import ESCAPES, NO_DEFAULT, AliasInfo, Argument, Schema, Symbol, Type
from tdispatch.schema.types import BASE_TYPES, takes_default

MAX_LENGTH = 16_384
MAX_NESTING = 8
MAX_ARGUMENTS = 64  # and results: a call keeps one bit for each in a 64-bit mask
MAX_LIST_SIZE = 1024

_REAL = r"(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?:inf|nan)(?=j?\b))"
_TOKEN = rf"""(?sxa)
    \s*(?:
      (?P<number> \([-+]?{_REAL}[-+]{_REAL}j\) | [-+]?{_REAL}j? )
    | (?P<name> [A-Za-z_]\w* )
    | (?P<string> "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' )
    | (?P<mark> -> | :: | \S )
    | (?P<end> \Z )
    )"""
_CONSTANTS = {"None": None, "True": True, "False": False}

_T = TypeVar("_T")


def parse_schema(text: str) -> Schema:
    """Parse ``"ns::name.overload(Tensor x, int r=1) -> Tensor"``, or raise `SchemaError`."""
    if not isinstance(text, str):
        raise TypeError(f"parse_schema expects a str, got {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise SchemaError(f"a schema has at most {MAX_LENGTH} characters, this one {len(text)}")
    return _Parser(text).schema()


def _point_at(text: str, offset: int) -> str:
    """The line of ``text`` that holds ``offset``, cut to fit a screen, with a caret under it."""
    before = text[:offset].rpartition("\n")[2].expandtabs(4)
    after = text[offset:].partition("\n")[0].rstrip()
    before = before if len(before) <= 70 else "..." + before[-67:]
    after = after if len(after) <= 60 else after[:57] + "..."
    return f"  {before}{after}\n  {' ' * len(before)}^"


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = re.finditer(_TOKEN, text)
        self.kind = self.token = ""
        self.offset = 0
        self.advance()

    def advance(self) -> str:
        """Move to the next token, and return the one that was passed."""
        passed = self.token
        if self.kind != "end":
            match = next(self.tokens)
            self.kind = match.lastgroup or ""
            self.token, self.offset = match[self.kind], match.start(self.kind)
        return passed

    def fail(self, problem: str, offset: int | None = None) -> NoReturn:
        where = _point_at(self.text, self.offset if offset is None else offset)
        raise SchemaError(f"{problem}\n{where}")

    def unexpected(self, wanted: str) -> NoReturn:
        found = "the end" if self.kind == "end" else repr(self.token[:30])
        self.fail(f"expected {wanted}, found {found}")

    def accept(self, token: str) -> bool:
        found = self.token == token
        if found:
            self.advance()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.unexpected(repr(token))

    def at_name(self) -> bool:
        return self.kind == "name" or (self.kind == "number" and self.token.isalpha())

    def name(self, wanted: str) -> str:
        if not self.at_name():
            self.unexpected(wanted)
        return self.advance()

    def items(self, item: Callable[[], _T], closer: str) -> list[_T]:
        """Items between commas, up to and past ``closer``."""
        found: list[_T] = []
        while not self.accept(closer):
            if found and not self.accept(","):
                self.unexpected(f"',' or {closer!r}")
            found.append(item())
        return found

    def schema(self) -> Schema:
        name, overload = self.name("an operator name"), ""
        if self.accept("::"):
            name += "::" + self.name("an operator name")
        if self.accept("."):
            if self.token == "default":
                self.fail("'default' is the overload without a name: leave '.default' out")
            overload = self.name("an overload name")
        schema = Schema(name, overload, self.arguments(), ())
        self.expect("->")
        returns = self.returns(schema)
        if self.kind != "end":
            self.unexpected("the end of the schema")
        return schema._replace(returns=returns)

    def arguments(self) -> tuple[Argument, ...]:
        found: list[Argument] = []
        star: int | None = None

        def one() -> None:
            nonlocal star
            if self.token == "*" and star is None:
                star = self.offset
                self.advance()
            else:
                found.append(self.argument(found, kwarg_only=star is not None))

        self.expect("(")
        self.items(one, ")")
        if star is not None and not (found and found[-1].kwarg_only):
            self.fail("'*' must be followed by an argument", star)
        return tuple(found)

    def argument(self, earlier: list[Argument], *, kwarg_only: bool) -> Argument:
        type_, alias = self.annotated_type()
        start = self.offset
        name = self.name("an argument name")
        self.check_room(earlier, name, "argument", start)
        default: object = NO_DEFAULT
        if self.accept("="):
            start = self.offset
            default = self.literal(depth=0)
            if not takes_default(type_, default):
                self.fail(f"the default of '{name}' does not fit its type, {type_}", start)
        elif not kwarg_only and earlier and earlier[-1].has_default:
            self.fail(f"'{name}' follows a default: give it one too, or put it after '*'", start)
        return Argument(name, type_, default, kwarg_only, alias)

    def check_room(self, earlier: list[Argument], name: str, what: str, start: int) -> None:
        if len(earlier) == MAX_ARGUMENTS:
            self.fail(f"a schema has at most {MAX_ARGUMENTS} {what}s", start)
        if name and any(other.name == name for other in earlier):
            self.fail(f"{what} '{name}' is repeated", start)

    def returns(self, schema: Schema) -> tuple[Argument, ...]:
        found: list[Argument] = []

        def one() -> None:
            start = self.offset
            type_, alias = self.annotated_type()
            name = self.advance() if self.at_name() else ""
            self.check_room(found, name, "result", start)
            found.append(Argument(name, type_, alias_info=alias))
            if alias is not None and alias.before_set != ("*",):
                position = schema.aliased_argument(found[-1])
                if position is None:
                    self.fail(f"no argument has the alias {alias} of this result", start)
                if alias.is_write and not schema.arguments[position].is_write:
                    self.fail("this result is marked as written, but its argument is not", start)

        if self.accept("("):
            self.items(one, ")")
        elif not self.accept("void"):
            one()
        return tuple(found)

    def annotated_type(self) -> tuple[Type, AliasInfo | None]:
        start = self.offset
        text = self.name("a type")
        if text not in BASE_TYPES:
            self.fail(f"unknown type {text[:30]!r}.{did_you_mean(text, BASE_TYPES)}", start)
        alias = None
        while True:
            if text.count("[") > MAX_NESTING:
                self.fail(f"lists nest at most {MAX_NESTING} deep")
            if not text.endswith("?") and self.accept("?"):
                text += "?"
            elif self.accept("["):
                text += f"[{self.list_size()}]"
            elif alias is None and self.token in ("(", "!"):
                alias = self.alias(on_list="[" in text)
            else:
                return Type(text), alias

    def list_size(self) -> str:
        size = ""
        if self.kind == "number":
            if not (self.token.isdigit() and 0 < float(self.token) <= MAX_LIST_SIZE):
                self.fail(f"a list's size is a whole number from 1 to {MAX_LIST_SIZE}")
            size = self.advance().lstrip("0")
        self.expect("]")
        return size

    def alias(self, *, on_list: bool) -> AliasInfo:
        if self.advance() == "!":
            return AliasInfo((), is_write=True, on_list=on_list)
        before = self.alias_set()
        is_write = self.accept("!")
        after = self.alias_set() if self.accept("->") else ()
        self.expect(")")
        return AliasInfo(before, after, is_write, on_list)

    def alias_set(self) -> tuple[str, ...]:
        names: list[str] = []
        while not names or self.accept("|"):
            names.append("*" if self.accept("*") else self.name("an alias name"))
        return tuple(names)

    def literal(self, depth: int) -> object:
        if self.token == "[":
            if depth == MAX_NESTING:
                self.fail(f"lists nest at most {MAX_NESTING} deep")
            self.advance()
            return tuple(self.items(lambda: self.literal(depth + 1), "]"))
        if self.kind == "name":
            name = self.advance()
            return _CONSTANTS.get(name, Symbol(name))
        if self.kind == "string":
            return self.string()
        if self.kind != "number":
            self.unexpected("a default value")
        if "j" in self.token:
            return complex(self.advance())
        if not self.token.lstrip("+-").isdigit():
            return float(self.advance())
        if len(self.token) > 21:
            self.fail("this integer is too large for a default")
        return int(self.advance())

    def string(self) -> str:
        def unescape(match: re.Match[str]) -> str:
            if match[1] not in ESCAPES and match[1] not in "\\'\"":
                self.fail(f"unknown escape {match[0]!r}", self.offset + 1 + match.start())
            return ESCAPES.get(match[1], match[1])

        value = re.sub(r"(?s)\\(.)", unescape, self.token[1:-1])
        self.advance()
        return value

"""A YAML file as text, lists and mappings that know their lines, read within stated limits.

PyYAML only parses. Its own composer recurses without a bound and lets a repeated key replace the
first, and its constructor guesses types: a kernel named `on` would be True.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import Any, NamedTuple

from tdispatch._core.base.locking import locked
from tdispatch.errors import RegistrationError

MAX_BYTES = 16 * 2**20
MAX_NESTING = 16
MAX_NODES = 1_000_000  # with each alias counted as all that it stands for
MAX_CHARACTERS = MAX_BYTES  # of all the values, counted in the same way

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, with which it begins
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_TAGS = (None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "bool", "seq", "map")))
_FALSE_SPACES = {"\t": "tabs", "\N{NO-BREAK SPACE}": "no-break spaces"}
_UNDECODED = "\N{REPLACEMENT CHARACTER}"


class Node(NamedTuple):
    line: int
    value: str | list[Node] | Pairs


class Pairs(tuple[tuple[Node, Node], ...]):
    """A mapping as it was written: a key may repeat, or be a merge (`<<`)."""

    __slots__ = ()


def refusal(path: str, line: int, problem: str) -> RegistrationError:
    return RegistrationError(f"{path}:{line}: {problem}")


def read_documents(path: str) -> list[Node]:
    try:
        with locked():  # so that no child is forked with half a module
            import yaml
    except ImportError as error:
        raise ImportError(
            "load_yaml needs PyYAML. Install it with: pip install PyYAML", name="yaml"
        ) from error
    text = _read_text(path)
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        raise refusal(
            path,
            text.count("\n", 0, found.start()) + 1,
            f"YAML can't hold the character {found[0]!r}. Save the file as UTF-8 text",
        )
    events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        return _Composer(path, yaml, events).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(filter(None, (error.context, error.problem)))
        line = mark.line + 1 if mark else 1
        nearby = "".join(text.split("\n", line)[max(line - 2, 0) : line])
        for blank, name in _FALSE_SPACES.items():
            if blank in nearby:
                problem += f". Use plain spaces, not {name}"
        raise refusal(path, line, f"this is not YAML: {problem}") from None


def _read_text(path: str) -> str:
    """Bytes of another encoding do no harm in a comment, so only a value refuses them."""
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise refusal(path, 1, f"a file has at most {MAX_BYTES:,} bytes. Split this one")
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8-sig")
    return data.decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")


class _Composer:
    def __init__(self, path: str, yaml: Any, events: Iterator[Any]) -> None:
        self.path, self.yaml, self.events = path, yaml, events
        self.nodes = self.characters = 0
        self.deepest = 0  # that the node being read has reached
        # Each finished anchor's node, with its own nodes, characters and depth.
        self.anchors: dict[str, tuple[Node, int, int, int]] = {}

    def documents(self) -> list[Node]:
        starts = (event for event in self.events if isinstance(event, self.yaml.NodeEvent))
        return [self.node(event, 0) for event in starts]

    def node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, self.yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise refusal(self.path, line, f"no anchor &{event.anchor[:40]} ends before this")
            node, nodes, characters, height = self.anchors[event.anchor]
            self.count(line, nodes, characters, depth + height)
            return node
        if event.tag not in _TAGS:
            raise refusal(self.path, line, f"a declaration has no use for the tag {event.tag[:60]}")
        nodes, characters, deepest, self.deepest = self.nodes, self.characters, self.deepest, depth
        node = Node(line, self.value(event, line, depth))
        if event.anchor is not None:
            size = (self.nodes - nodes, self.characters - characters, self.deepest - depth)
            self.anchors[event.anchor] = (node, *size)
        self.deepest = max(self.deepest, deepest)
        return node

    def value(self, event: Any, line: int, depth: int) -> str | list[Node] | Pairs:
        if isinstance(event, self.yaml.ScalarEvent):
            text: str = event.value
            if _UNDECODED in text:
                raise refusal(self.path, line, "this is not UTF-8. Save the file as UTF-8 text")
            self.count(line, 1, len(text), depth)
            return text
        self.count(line, 1, 0, depth + 1)
        items = []
        while not isinstance(inner := next(self.events), self.yaml.CollectionEndEvent):
            items.append(self.node(inner, depth + 1))
        if isinstance(event, self.yaml.SequenceStartEvent):
            return items
        return Pairs(zip(items[::2], items[1::2], strict=True))

    def count(self, line: int, nodes: int, characters: int, depth: int) -> None:
        self.nodes += nodes
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if depth > MAX_NESTING:
            raise refusal(self.path, line, f"lists and mappings nest at most {MAX_NESTING} deep")
        if self.nodes > MAX_NODES or self.characters > MAX_CHARACTERS:
            raise refusal(
                self.path,
                line,
                f"a file has at most {MAX_NODES:,} values and {MAX_CHARACTERS:,} characters, "
                "once its aliases are expanded. Split this one",
            )

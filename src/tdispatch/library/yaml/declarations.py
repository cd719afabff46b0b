"""The entries of a file in the format of `native_functions.yaml`, each checked by itself."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from tdispatch.errors import RegistrationError, SchemaError, did_you_mean
from tdispatch.library import keys
from tdispatch.library.yaml.nodes import Node, Pairs, read_documents, refusal
from tdispatch.schema import Schema, parse_schema

_FIELDS = ("func", "dispatch", "structured", "structured_delegate")
# These only steer PyTorch's generator of C++, or once did.
_IGNORED_FIELDS = (
    *("variants", "tags", "python_module", "category_override", "autogen", "precomputed"),
    *("device_check", "device_guard", "structured_inherits", "ufunc_inner_loop"),
    *("cpp_no_default_args", "manual_cpp_binding", "manual_kernel_registration"),
    *("use_const_ref_for_mutable_tensors", "use_c10_dispatcher", "exclude_from_c10_dispatcher"),
    *("named_guard", "matches_jit_signature", "requires_tensor", "supports_named_tensor"),
)
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "no", "n", "off", "0"), False),
}
_NAME = r"(?:\w+::)*\w+(?:\.\w+)?"


class Named(NamedTuple):
    """The name of a kernel or an operator, and the line that has it."""

    name: str
    line: int


@dataclass(frozen=True)
class Declaration:
    path: str
    line: int
    schema: Schema  # with its namespace
    dispatch: dict[str, Named] | None  # by canonical key
    structured: bool
    delegate: Named | None

    def refusal(self, problem: str, line: int | None = None) -> RegistrationError:
        return refusal(self.path, line or self.line, f"{self.schema.full_name}: {problem}")


def read_declarations(path: str, namespace: str) -> list[Declaration]:
    found = []
    for document in read_documents(path):
        if isinstance(document.value, list):
            found += [_Entry(path, namespace, node).declaration() for node in document.value]
        elif document.value != "":
            raise refusal(
                path,
                document.line,
                f"expected a list of declarations that begin '- func:', got {_describe(document)}",
            )
    return found


def _describe(node: Node) -> str:
    if isinstance(node.value, str):
        return repr(node.value[:60]) if node.value else "nothing"
    return "a list" if isinstance(node.value, list) else "a mapping"


def _operator_in(node: Node) -> str:
    """The name that an entry seems to declare, for a message about what else is wrong with it."""
    for key, value in node.value if isinstance(node.value, Pairs) else ():
        if key.value == "func" and isinstance(value.value, str):
            match = re.match(_NAME, value.value[:200].lstrip())
            return match[0] if match else ""
    return ""


class _Entry:
    def __init__(self, path: str, namespace: str, node: Node) -> None:
        self.path, self.namespace, self.node = path, namespace, node
        self.name = _operator_in(node) and self.qualified(_operator_in(node))

    def qualified(self, name: str) -> str:
        return name if "::" in name else f"{self.namespace}::{name}"

    def refusal(self, line: int, problem: str) -> RegistrationError:
        return refusal(self.path, line, f"{self.name}: {problem}" if self.name else problem)

    def unexpected(self, node: Node, wanted: str) -> RegistrationError:
        return self.refusal(node.line, f"expected {wanted}, got {_describe(node)}")

    def declaration(self) -> Declaration:
        fields = self.mapping(self.node, "a declaration, as in '- func: neg(Tensor x) -> Tensor'")
        for field, (line, _) in fields.items():
            if field not in _FIELDS and field not in _IGNORED_FIELDS:
                hint = did_you_mean(field[:60], (*_FIELDS, *_IGNORED_FIELDS))
                raise self.refusal(line, f"unknown field {field[:60]!r}.{hint}")
        values = {field: value for field, (_, value) in fields.items()}
        if "func" not in values:
            raise self.refusal(self.node.line, "a declaration needs 'func', with its schema")
        schema = self.schema(values["func"])
        self.name = schema.full_name
        dispatch, structured, delegate = map(values.get, _FIELDS[1:])
        return Declaration(
            self.path,
            values["func"].line,
            schema,
            dispatch and self.dispatch(dispatch),
            structured is not None and self.boolean(structured, "structured"),
            delegate and self.delegate(delegate),
        )

    def mapping(self, node: Node, wanted: str) -> dict[str, tuple[int, Node]]:
        """Each key's line and value. Its own keys win over those that `<<` merges in."""
        if not isinstance(node.value, Pairs):
            raise self.unexpected(node, wanted)
        found: dict[str, tuple[int, Node]] = {}
        for key, value in node.value:
            name = self.text(key, "a name before the ':'")
            if name in found:
                raise self.refusal(key.line, f"{name[:60]!r} is already on line {found[name][0]}")
            found[name] = (key.line, value)
        if "<<" in found:
            merged = found.pop("<<")[1]
            for other in merged.value if isinstance(merged.value, list) else [merged]:
                for name, item in self.mapping(other, "a mapping to merge").items():
                    found.setdefault(name, item)
        return found

    def text(self, node: Node, wanted: str) -> str:
        if not isinstance(node.value, str) or not node.value.strip():
            raise self.unexpected(node, wanted)
        return node.value.strip()

    def named(self, node: Node, wanted: str) -> Named:
        name = self.text(node, wanted)
        if len(name) > 1000 or not re.fullmatch(_NAME, name):
            raise self.unexpected(node, wanted)
        return Named(name, node.line)

    def boolean(self, node: Node, field: str) -> bool:
        wanted = f"True or False for {field!r}"
        value = _BOOLEANS.get(self.text(node, wanted).lower())
        if value is None:
            raise self.unexpected(node, wanted)
        return value

    def schema(self, node: Node) -> Schema:
        try:
            schema = parse_schema(self.text(node, "a schema for 'func'"))
        except SchemaError as error:
            raise self.refusal(node.line, str(error)) from None
        return schema._replace(name=self.qualified(schema.name))

    def delegate(self, node: Node) -> Named:
        name, line = self.named(node, "the name of an out form for 'structured_delegate'")
        return Named(self.qualified(name), line)

    def dispatch(self, node: Node) -> dict[str, Named]:
        found: dict[str, Named] = {}
        rows = self.mapping(node, "keys and kernels under 'dispatch', as in 'CPU: neg_cpu'")
        for listed, (line, value) in rows.items():
            kernel = self.named(value, f"the name of a kernel for {listed[:60]}")
            for key in [self.key(name.strip(), line) for name in listed.split(",")]:
                if key in found:
                    raise self.refusal(line, f"{key} has a kernel on line {found[key].line} too")
                found[key] = kernel
        return found

    def key(self, name: str, line: int) -> str:
        if not name.isidentifier() or len(name) > 200:  # "" would be the catch-all
            raise self.refusal(line, f"expected keys between commas, got {name[:60]!r}")
        try:
            return keys.canonical_key(name)
        except RegistrationError as error:
            raise self.refusal(line, str(error)) from None

"""The stubs that tell a type checker each operator's signature, from its schemas."""

import inspect
import subprocess
import sys
from pathlib import Path

import tdispatch as td
from tdispatch import operators
from tdispatch.library.operators import OverloadPacket
from tdispatch.operators import constants, data_types, inspection

PACKAGE = Path(__file__).parents[2] / "src" / "tdispatch"
STUBS = {
    operators: PACKAGE / "operators" / "_signatures.pyi",
    td.fft: PACKAGE / "fft.pyi",
    td.linalg: PACKAGE / "linalg.pyi",
    td.special: PACKAGE / "special.pyi",
    td.stats: PACKAGE / "stats.pyi",
}
# `tdispatch` shows a type checker these families as they are. They have no operators.
PLAIN = {*constants.__all__, *data_types.__all__, *inspection.__all__}
HEAD = """# The operators' schemas, as a type checker reads them. `make interface` writes this file.

from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsFloat, SupportsIndex

from numpy.typing import DTypeLike

from tdispatch._core.base.keys import Device
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.static_types import Ints, Number, Operand, operator
"""
ANNOTATIONS = {
    "Any": "Any",
    "Device": "Device | str",
    "Scalar": "Number",
    "ScalarType": "DTypeLike",
    "SymInt[1]": "Ints",
    "SymInt[2]": "Ints",
    "SymInt[]": "Ints",
    "Tensor": "Operand",
    "Tensor[]": "Sequence[Operand]",
    "bool": "bool",
    "float": "SupportsFloat",
    "float[]": "Sequence[float]",
    "int": "SupportsIndex",
    "int[1]": "Ints",
    "int[1][]": "Sequence[Ints]",
    "str": "str",
}
RESULTS = {"Tensor": "Tensor", "Tensor[]": "tuple[Tensor, ...]", "bool": "bool"}


def schemas_of(op):
    return [getattr(op, overload).schema for overload in op.overloads()]


def annotation_of(op, position, parameter):
    """The union of what the overloads take in this place."""
    types = []
    for schema in schemas_of(op):
        for place, argument in enumerate(schema.arguments):
            same = argument.name == parameter.name if argument.kwarg_only else place == position
            if same and argument.kwarg_only == (parameter.kind is parameter.KEYWORD_ONLY):
                types.append(argument.type)
    names = [ANNOTATIONS[name.removesuffix("?")] for name in types]
    names += ["None"] * any(name.endswith("?") for name in types)
    return "Any" if "Any" in names else " | ".join(dict.fromkeys(names))


def parameters_of(op):
    parts = []
    for position, parameter in enumerate(inspect.signature(op).parameters.values()):
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        if parameter.name != "out":
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            parts.append(f"{parameter.name}: {annotation_of(op, position, parameter)}{default}")
    if "out" in op.overloads():
        parts += ["*"] * ("*" not in parts) + ["out: Tensor | None=None"]
    return ", ".join(parts)


def declaration(name, op):
    """Several results come as a class of their own."""
    results, returned, text = op.schema.returns, f"_{name.title().replace('_', '')}Result", ""
    if len(results) == 1:
        returned = RESULTS[results[0].type]
    else:
        fields = "".join(f"    {result.name}: {RESULTS[result.type]}\n" for result in results)
        text = f"class {returned}(NamedTuple):\n{fields}"
    return f"{text}@operator\ndef {name}({parameters_of(op)}) -> {returned}: ...\n"


def home_of(module, name):
    """The module to take an export from, or None for an operator that is to be declared here."""
    value = getattr(module, name)
    if isinstance(value, OverloadPacket):
        is_own = module is operators or getattr(operators, name, None) is not value
        return None if is_own else "tdispatch.operators._signatures"
    return value.__module__


def stub_for(module):
    names = sorted(set(module.__all__) - PLAIN)
    homes = {name: home_of(module, name) for name in names}
    text = HEAD + "".join(f"from {home} import {n} as {n}\n" for n, home in homes.items() if home)
    text += "".join(declaration(n, getattr(module, n)) for n, home in homes.items() if not home)
    for step in (["check", "--fix-only"], ["format"]):  # the first drops the unused imports
        command = [sys.executable, "-m", "ruff", *step, "-q", "--stdin-filename", STUBS[module]]
        text = subprocess.check_output(command, input=text, encoding="utf-8")
    return text

"""What a type checker is told agrees with the schemas and the exports, and serves a user."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import tdispatch as td
from tdispatch.library.operators import OverloadPacket

PACKAGE = Path(td.__file__).parent
STUBS = {
    td: "operators/_signatures.pyi",
    td.fft: "fft.pyi",
    td.linalg: "linalg.pyi",
    td.special: "special.pyi",
}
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


def signature_of(op):
    """As the stub must have it, but for the name of a class of results."""
    parts = []
    for position, parameter in enumerate(inspect.signature(op).parameters.values()):
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        if parameter.name != "out":
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            parts.append(f"{parameter.name}: {annotation_of(op, position, parameter)}{default}")
    if "out" in op.overloads():
        parts += ["*"] * ("*" not in parts) + ["out: Tensor | None=None"]
    results = op.schema.returns
    if len(results) == 1:
        return f"({', '.join(parts)}) -> {RESULTS[results[0].type]}"
    return f"({', '.join(parts)}) -> {[f'{result.name}: {result.type}' for result in results]}"


def declared_in(stub):
    """The signature of each operator that a stub declares or takes from the main one."""
    found, classes, shared = {}, {}, {}
    for node in ast.parse((PACKAGE / stub).read_text(encoding="utf-8")).body:
        match node:
            case ast.ClassDef(name, body=fields):
                classes[name] = [ast.unparse(field) for field in fields]
            case ast.FunctionDef(name, decorator_list=[ast.Name("operator")]):
                result = ast.unparse(node.returns)
                text = f"({ast.unparse(node.args)}) -> {classes.get(result, result)}"
                (shared if name.startswith("_") else found)[name] = text
            case ast.Assign([ast.Name(name)], ast.Name(alike)):
                found[name] = shared[alike]
            case ast.ImportFrom("tdispatch.operators._signatures", names):
                main = declared_in(STUBS[td])
                found |= {alias.asname: main[alias.name] for alias in names}
    return found


@pytest.mark.parametrize("module", STUBS, ids=lambda module: module.__name__)
def test_each_operator_is_declared_as_its_schemas_say(module):
    exports = {name: getattr(module, name) for name in module.__all__}
    operators = {name: op for name, op in exports.items() if isinstance(op, OverloadPacket)}
    assert declared_in(STUBS[module]) == {name: signature_of(op) for name, op in operators.items()}


def test_mypy_accepts_a_users_program_and_knows_every_export(tmp_path):
    modules = [*STUBS, td.autograd, td.backends, td.library]
    lines = [f"from {module.__name__} import {', '.join(module.__all__)}" for module in modules]
    for number, line in enumerate(lines):
        (tmp_path / f"exports_{number}.py").write_text(line, encoding="utf-8")
    program = Path(__file__).with_name("typed_program.py")
    cache = Path(__file__).parents[2] / ".mypy_cache" / "user"
    command = ["-m", "mypy", "--strict", "--cache-dir", cache, program, *tmp_path.glob("*.py")]
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    subprocess.run([sys.executable, "-W", "error", program], check=True)

"""The public names, their signatures and every built-in's schema are pinned in a text file.

A line there is a promise: once released it may not change or go. To add lines, run
`python tests/test_public_interface.py`, and read the diff.
"""

import ast
import inspect
from pathlib import Path
from types import GetSetDescriptorType, ModuleType

import pytest

import tdispatch as td
from tdispatch.library import registry
from tdispatch.library.operators import OverloadPacket

PINNED = Path(__file__).parent / "stored" / "public_interface.txt"
MODULES = [td, td.autograd, td.backends, td.fft, td.library, td.linalg, td.special]
PROTOCOLS = {td: ["__array_api_version__", "__array_namespace_info__", "__version__"]}
# Its methods are the adapter's. Users give it fields, through `register_backend`.
CONSTRUCTOR_ONLY = [td.backends.Backend]


def exports(module):
    return {name: getattr(module, name) for name in [*module.__all__, *PROTOCOLS.get(module, ())]}


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "tdispatch"


def members(cls):
    if not is_ours(cls) or issubclass(cls, Exception) or cls in CONSTRUCTOR_ONLY:
        return {}
    return {name: getattr(cls, name) for name in dir(cls) if not name.startswith("_")}


def signature_of(fn):
    """Without annotations, which may be refined."""
    parameters = []
    for parameter in inspect.signature(fn).parameters.values():
        default = ... if inspect.isfunction(parameter.default) else parameter.default
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def described(value):
    if isinstance(value, OverloadPacket):
        return f" is {value.name}"
    if isinstance(value, type) and issubclass(value, Exception) and is_ours(value):
        return f", a subclass of {value.__base__.__name__}"
    if isinstance(value, type):
        return signature_of(value) if inspect.isfunction(value.__init__) else ", a class"
    return signature_of(value) if callable(value) else ""


def tensor_in_the_stub():
    """Many methods show ndarray's signatures, which vary with NumPy. The stub has our own."""
    stub = ast.parse(Path(td.__file__).with_name("_core").joinpath("tensor.pyi").read_text("utf-8"))
    (cls,) = [node for node in stub.body if getattr(node, "name", "") == "Tensor"]
    found = {}
    for node in cls.body:
        if isinstance(node, ast.AnnAssign):
            found[node.target.id] = ""
        elif isinstance(node, ast.FunctionDef):
            for argument in ast.walk(node.args):
                argument.annotation = None
            found[node.name] = "" if node.decorator_list else f"({ast.unparse(node.args)})"
    return found


def interface():
    lines = []
    for module in MODULES:
        lines += ["", f"# {module.__name__}"]
        for name, value in sorted(exports(module).items()):
            lines.append(name + described(value))
            if value is td.Tensor:
                lines += [f"    .{key}{text}" for key, text in sorted(tensor_in_the_stub().items())]
            elif isinstance(value, type):
                lines += [f"    .{key}{described(item)}" for key, item in members(value).items()]
    schemas = [str(op.schema) for op in registry.all_operators()]
    lines += ["", "# Schemas", *sorted(text for text in schemas if text.startswith("core::"))]
    return lines[1:]


def test_names_signatures_and_schemas_are_as_pinned():
    pinned, found = PINNED.read_text(encoding="utf-8").splitlines(), interface()
    assert [line for line in pinned if line not in found] == [], "changed or gone"
    assert found == pinned, "new: run this file to pin it"


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_a_namespace_holds_only_its_exports_and_its_own_submodules(module):
    others = {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_") and name not in module.__all__
    }
    for name, value in others.items():
        assert isinstance(value, ModuleType), name
        assert value.__name__ == f"{module.__name__}.{name}"


def test_the_tensors_stub_names_what_a_tensor_has():
    declared = set(tensor_in_the_stub())
    assert {name for name in declared if name[0] != "_"} == set(members(td.Tensor))
    assert declared - set(dir(td.Tensor)) <= {"__buffer__"}  # a name only since Python 3.12


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_public_name_has_a_docstring(module):
    missing = [] if module.__doc__ else [module.__name__]
    for name, value in exports(module).items():
        if isinstance(value, OverloadPacket) and value.__doc__ == str(value.schema):
            missing.append(name)  # which is what an operator without one shows
        elif (callable(value) or isinstance(value, ModuleType)) and not value.__doc__:
            missing.append(name)
        for key, member in members(value).items() if isinstance(value, type) else ():
            is_field = member is None or isinstance(member, GetSetDescriptorType)
            if not (member.__doc__ and member is not None):
                missing += [] if is_field and f"`{key}" in value.__doc__ else [f"{name}.{key}"]
    assert missing == []


if __name__ == "__main__":
    PINNED.write_text("\n".join(interface()) + "\n", encoding="utf-8")

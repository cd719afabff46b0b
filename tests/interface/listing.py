"""The public names, their signatures and every built-in's schema, as lines of text.

A pinned line is a promise: once released it may not change or go.
"""

import ast
import inspect
from pathlib import Path

import tdispatch as td
from tdispatch.library import registry
from tdispatch.library.operators import OverloadPacket

PINNED = Path(__file__).parents[1] / "stored" / "public_interface.txt"
MODULES = [td, td.autograd, td.backends, td.fft, td.library, td.linalg, td.special, td.stats]
MODULES += [td.sparse]
PROTOCOLS = {td: ["__array_api_version__", "__array_namespace_info__", "__version__"]}
# Its methods are the adapter's. Users give it fields, through `register_backend`.
CONSTRUCTOR_ONLY = [td.backends.Backend]


def exports(module):
    return {name: getattr(module, name) for name in [*module.__all__, *PROTOCOLS.get(module, ())]}


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "tdispatch"


def members(cls):
    is_error = isinstance(cls, type) and issubclass(cls, Exception)
    if not is_ours(cls) or is_error or cls in CONSTRUCTOR_ONLY:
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
    stub = ast.parse((Path(td.__file__).parent / "_core/tensors/tensor.pyi").read_text("utf-8"))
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
            elif isinstance(value, type) or module is td.stats:
                lines += [f"    .{key}{described(item)}" for key, item in members(value).items()]
    schemas = [str(op.schema) for op in registry.all_operators()]
    lines += ["", "# Schemas", *sorted(text for text in schemas if text.startswith("core::"))]
    return lines[1:]


def pinned():
    return PINNED.read_text(encoding="utf-8").splitlines()


def broken_promises(found):
    return [line for line in pinned() if line not in found]

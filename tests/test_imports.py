"""What imports what: between our packages and modules, and of other libraries."""

import ast
import re
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from tdispatch._core.base import upcalls

PACKAGE = Path(__file__).parents[1] / "src" / "tdispatch"  # an installed copy has no .pyx
CORE = [
    *("base", "threads", "tensors", "calls", "kernels", "autograd"),
    *("layers", "loops", "cpu", "adapter", "protocols", "jit"),
]
# A package imports only from those before it.
ORDER = [
    *("errors", "schema", *(f"_core.{name}" for name in CORE)),
    *("library", "autograd", "backends", "operators", "fft", "linalg", "special", "stats"),
    *("numpy", "sparse", "vector_math", "tracing", "testing", "tools", "_moved", "_spellings"),
]
# What `import_module` loads by a computed name.
BY_NAME = {
    "tdispatch.autograd": r"tdispatch\.autograd\.\w+",
    "tdispatch.backends.discovery": r"tdispatch\.backends\.(cuda|dask|jax|sparse)",
    "tdispatch.operators._lazy_families": r"tdispatch\.operators\.(fft|linalg|special|stats)",
    "tdispatch.operators.tensor.numpy_calls": r"tdispatch\.operators\.numpy_functions",
    "tdispatch.testing.cases": r"tdispatch\.testing\.samples\.\w+",
}


def names_imported_by(path):
    """Dotted names, from any depth of the code: under `if TYPE_CHECKING` and in functions too."""
    text = path.read_text(encoding="utf-8")
    if path.suffix in (".pyx", ".pxd"):
        statements = re.findall(r"(?m)^ *((?:from [\w.]+ )?c?import (?:\([^)]*\)|.*))", text)
        text = "\n".join(statements).replace("cimport ", "import ")
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_within(module, package):
    return f"{module}.".startswith(f"{package}.")


def import_graph(package):
    """For each module, with its stub and its .pxd, the modules of ours that it needs."""
    files = {}
    for path in package.rglob("*"):
        if path.suffix in (".py", ".pyi", ".pyx", ".pxd"):
            parts = path.relative_to(package.parent).with_suffix("").parts
            files.setdefault(".".join(parts).removesuffix(".__init__"), []).append(path)
    graph = {module: set() for module in files}
    for module, paths in files.items():
        names = [name for path in paths for name in names_imported_by(path)]
        names += [other for other in files if re.fullmatch(BY_NAME.get(module, ""), other)]
        for name in names:
            along = sorted(other for other in files if is_within(name, other))
            # A package is imported on the way to its modules, unless we are in it already.
            graph[module] |= {other for other in along if not is_within(module, other)}
            graph[module] |= set(along[-1:]) - {module}
    return graph


@pytest.fixture(scope="module")
def graph():
    return import_graph(PACKAGE)


def rank(module):
    ranks = [i for i, name in enumerate(ORDER) if is_within(module, f"tdispatch.{name}")]
    return ranks[0] if ranks else None


def test_every_module_is_in_a_package_that_has_a_place_in_the_order(graph):
    outside = {module.removeprefix("tdispatch") for module in graph if rank(module) is None}
    assert outside == {"", ".__main__", "._core", ".include.tdispatch_abi"}


def test_a_package_imports_only_from_those_before_it(graph):
    ranked = {module: rank(module) for module in graph if rank(module) is not None}
    edges = [(module, other) for module in ranked for other in graph[module] if other in ranked]
    assert ("tdispatch._core.calls.bind", "tdispatch._core.tensors.tensor") in edges
    assert ("tdispatch.library.operators", "tdispatch.library.tables") in edges
    assert [(module, other) for module, other in edges if ranked[other] > ranked[module]] == []


def test_no_modules_import_each_other_in_a_circle(graph):
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("second.py", "if TYPE_CHECKING:\n    from small.first import First"),
        ("second.py", "def late():\n    from small import first"),
        ("second.pyi", "import small.first"),
        ("second.pxd", "from small.first cimport (\n    First,\n)"),
    ],
)
def test_a_circle_is_found_however_it_is_spelled(tmp_path, name, text):
    (package := tmp_path / "small").mkdir()
    (package / "first.py").write_text("from small.second import Second")
    (package / name).write_text(text)
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(package)).prepare()


def test_the_tests_mirror_the_core():
    folders = {path.parent.name for path in Path(__file__).parent.glob("core/*/test_*.py")}
    assert folders == set(CORE)


def test_an_upcall_that_is_left_out_is_an_error():
    with pytest.raises(TypeError, match="missing or unknown: as_kernel, asarray, "):
        upcalls.bind(find_device=str)
    assert upcalls.find_device("cpu") == "cpu"


def test_importing_tdispatch_imports_no_library_but_numpy():
    program = (
        "import sys, numpy; before = set(sys.modules); import tdispatch; "
        "print(*set(sys.modules) - before)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    packages = {name.partition(".")[0] for name in done.stdout.split()} - sys.stdlib_module_names
    assert {name for name in packages if "cython" not in name} <= {"tdispatch", "numpy"}
    assert "tdispatch" in packages


@pytest.mark.parametrize(
    "first_use",
    [
        "td.linalg.det",
        "td.ops.core.linalg_det",
        "td.library.get_operator('core::linalg_det')",
        "__import__('tdispatch.linalg', fromlist=['det']).det",
        "getattr(td.linalg, next(name for name in dir(td.linalg) if name == 'det'))",
        "np.linalg.det",
    ],
)
def test_an_extension_is_imported_by_whatever_first_needs_it(first_use):
    program = (
        "import sys, numpy as np, tdispatch as td\n"
        "assert 'tdispatch.operators.linalg' not in sys.modules\n"
        f"found = {first_use}(2 * td.eye(2))\n"
        "assert isinstance(found, td.Tensor) and round(found.item()) == 4\n"
        "assert td.linalg.det is td.ops.core.linalg_det"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_autograds_later_names_are_there_however_they_are_asked_for():
    program = (
        "import sys, tdispatch as td\n"
        "assert 'tdispatch.autograd.function' not in sys.modules\n"
        "assert {'function', *td.autograd.__all__} <= set(dir(td.autograd))\n"
        "assert td.autograd.function.once_differentiable is td.autograd.once_differentiable\n"
        "from tdispatch.autograd import *\n"
        "assert jacobian(td.sin)(0.0) == 1 and not hasattr(td.autograd, 'hessian_')"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

"""What imports what: between our packages, and of other libraries."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src" / "tdispatch"  # an installed copy has no .pyx
# A package imports only from those before it.
ORDER = [
    "errors",
    "schema",
    "_core",
    "library",
    "autograd",
    "backends",
    "operators",
    "fft",
    "linalg",
    "special",
    "testing",
    "tools",
]


def imported_by(path):
    """The packages of ours that a file imports, at any depth of its code."""
    text = path.read_text(encoding="utf-8")
    if path.suffix in (".pyx", ".pxd"):
        return set(re.findall(r"(?m)^\s*(?:from|c?import) tdispatch(?:\.| c?import )(\w+)", text))
    names = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("tdispatch.")}


def test_a_package_imports_only_from_those_before_it():
    files = [path for suffix in ("py", "pyx", "pxd") for path in PACKAGE.rglob(f"*.{suffix}")]
    wrong = []
    for path in files:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if own not in ("__init__", "__main__", "include"):
            later = ORDER[ORDER.index(own) + 1 :]
            wrong += [f"{path} imports {name}" for name in imported_by(path) if name in later]
    assert {"errors", "schema"} <= imported_by(PACKAGE / "_core" / "bind.pyx")
    assert not wrong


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

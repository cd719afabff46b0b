"""What a type checker is told agrees with the schemas and the exports, and serves a user."""

import subprocess
import sys
from pathlib import Path

import pytest
from interface.stubs import STUBS, stub_for

import tdispatch as td


@pytest.mark.parametrize("module", STUBS, ids=lambda module: module.__name__)
def test_each_operator_is_declared_as_its_schemas_say(module):
    assert STUBS[module].read_text(encoding="utf-8") == stub_for(module), "run `make interface`"


def test_mypy_accepts_a_users_program_and_knows_every_export(tmp_path):
    modules = [td, td.fft, td.linalg, td.special, td.stats, td.autograd, td.backends, td.library]
    lines = [f"from {module.__name__} import {', '.join(module.__all__)}" for module in modules]
    for number, line in enumerate(lines):
        (tmp_path / f"exports_{number}.py").write_text(line, encoding="utf-8")
    program = Path(__file__).with_name("typed_program.py")
    cache = Path(__file__).parents[2] / ".mypy_cache" / "user"
    command = ["-m", "mypy", "--strict", "--cache-dir", cache, program, *tmp_path.glob("*.py")]
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    subprocess.run([sys.executable, "-W", "error", program], check=True)

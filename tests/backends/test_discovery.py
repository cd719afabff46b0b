"""Each test has a process of its own, in which nothing has been loaded yet."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "backend_package"
PRELUDE = """
import sys
sys.modules.update(dict.fromkeys(["cupy", "dask", "jax"]))  # as if they were not installed
import tdispatch as td

def refusal(device):
    try:
        td.zeros(1, device=device)
    except ValueError as error:
        return str(error)
"""


def python(folder, *arguments):
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    command, env = [sys.executable, *arguments], os.environ | {"PYTHONPATH": path}
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run(folder, code):
    python(folder, "-W", "error", "-c", PRELUDE + dedent(code))


def announce(folder, name, entry_points, source=""):
    info = folder / f"{name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[tdispatch.backends]\n{entry_points}\n")
    (folder / f"{name}.py").write_text(source)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The example package, installed offline beside plug-ins that are broken in several ways."""
    folder = tmp_path_factory.mktemp("site")
    source = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("source") / "package")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    python(folder, "-m", "pip", "install", *offline, "--target", str(folder), str(source))
    announce(folder, "crashes", "crashes = crashes:register", "raise OSError('no driver')")
    announce(folder, "exits", "exits = exits:register", "raise SystemExit(3)")
    announce(folder, "idle", "idle = idle")
    announce(folder, "garbled", "this is no entry point")
    return folder


def test_an_installed_backend_is_used_without_being_imported(site):
    run(
        site,
        """
        import warnings
        assert "tdispatch_packed" not in sys.modules
        x = td.zeros(10_000, device="packed")
        assert len(x.copy().array.data) < 1000
        warnings.simplefilter("ignore")
        w = td.asarray([1.0, 2.0], device="packed", requires_grad=True)
        td.sum(w * w).backward()
        assert (w.grad.device, w.grad.tolist()) == ("packed", [2, 4])
        """,
    )


def test_a_backend_loads_when_its_array_is_first_met(site):
    run(
        site,
        """
        import numpy, tdispatch_packed
        assert td.asarray(tdispatch_packed.pack(numpy.ones(2))).device == "packed"
        """,
    )


def test_a_broken_plug_in_says_why_and_harms_no_other(site):
    run(
        site,
        """
        assert "OSError: no driver" in refusal("crashes")
        assert "SystemExit" in refusal("exits")
        assert "registered no backend" in refusal("idle")
        assert "'packed'?" in refusal("pakced")
        assert td.backends.available() == ["cpu", "meta", "sparse", "packed"]
        """,
    )


def test_a_missing_library_is_named_with_what_to_install(tmp_path):
    run(
        tmp_path,
        """
        assert "CuPy: pip install cupy-cuda12x" in refusal("cuda")
        assert "pip install 'dask[array]' array-api-compat" in refusal("dask")
        assert "pip install jax" in refusal("jax")
        """,
    )


def test_importing_loads_no_backend(site):
    loaded = python(site, "-c", "import sys, tdispatch; print(*sys.modules)").split()
    assert not {"cupy", "dask", "jax", "tdispatch_packed", "importlib.metadata"} & set(loaded)


def test_its_author_runs_the_conformance_suite_with_one_command(site):
    only = ["--only", "copy", "zeros", "add", "reshape", "--seeds", "2"]
    report = python(site, "-m", "tdispatch.testing", "packed", *only)
    assert "packed: 4 passed, 0 refused, 0 failed" in report

"""Installs the last commit as strangers would, each way into an empty environment, and uses it.

`make test-install` runs this. It needs git, a package index, GCC, Clang, and Python 3.11 to 3.14 on
the PATH or in pyenv. Each route is a full build: CFLAGS=-O0 shortens them.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from functools import partial
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
METADATA = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
BUILD_TOOLS = METADATA["build-system"]["requires"]
LARGEST_WHEEL = 5_000_000  # bytes


class Environment:
    """A new virtual environment, whose commands can't see the checkout."""

    def __init__(self, version, folder, compiler="gcc"):
        self.folder, self.compiler = folder, compiler
        subprocess.run([find_python(version), "-m", "venv", "--clear", folder], check=True)

    def run(self, program, *arguments, cwd=None):
        print("+", self.folder.name, program, *arguments, flush=True)
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.folder / "bin" / program, *arguments]
        subprocess.run(
            command, cwd=cwd or self.folder, env=variables | {"CC": self.compiler}, check=True
        )

    def pip(self, command, *arguments):
        self.run("pip", command, "-q", "--disable-pip-version-check", *arguments)

    def use(self, source):
        """What a new user does first, with nothing installed but tdispatch and NumPy."""
        self.run("python", source / "examples" / "demo.py")
        self.run("tdispatch", "bench", "--rounds", "1")

    def test(self, source, *pins):
        self.pip("install", *METADATA["project"]["optional-dependencies"]["dev"], *pins)
        self.run("python", "-c", "import numpy; print('NumPy', numpy.__version__)")
        self.run(
            "pytest", "-q", "-p", "no:benchmark", "-n", "auto", "--dist", "loadfile", cwd=source
        )


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for found in [
        shutil.which(f"python{version}"),
        *pyenv.glob(f"versions/{version}.*/bin/python"),
    ]:
        # pyenv puts a command on the PATH for versions that it then refuses to run.
        if found and subprocess.run([found, "-V"], capture_output=True).returncode == 0:
            return found
    sys.exit(f"Python {version} is neither on the PATH nor in {pyenv}")


def oldest(requirements):
    return [requirement.replace(">=", "==") for requirement in requirements]


def make_sdist(work):
    """The sdist, and the folder that it unpacks to."""
    subprocess.run(["git", "clone", "-q", CHECKOUT, work / "clone"], check=True)
    builder = Environment("3.11", work / "sdist-builder")
    builder.pip("install", "build")
    builder.run("python", "-m", "build", "-q", "--sdist", "--outdir", work, work / "clone")
    (sdist,) = work.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        archive.extractall(work, filter="data")
    return sdist, work / sdist.name.removesuffix(".tar.gz")


def check_wheel(wheel, source):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    src = source / "src"
    wanted = {
        "tdispatch/py.typed",
        "tdispatch/include/tdispatch.h",
        "tdispatch/include/tdispatch_abi.pxd",
        *(
            path.relative_to(src).as_posix()
            for suffix in ("py", "pyi", "cuh")
            for path in src.rglob(f"*.{suffix}")
        ),
    }
    others = {name for name in names if not name.endswith(".so") and ".dist-info/" not in name}
    assert others == wanted, f"missing or unwanted: {sorted(others ^ wanted)}"
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)
    print(f"{wheel.name}: {wheel.stat().st_size:,} bytes", flush=True)
    assert wheel.stat().st_size < LARGEST_WHEEL


def from_git(work, _sdist, source):
    user = Environment("3.11", work / "git")
    user.pip("install", f"git+{CHECKOUT.as_uri()}")
    user.use(source)


def from_wheel(work, sdist, source):
    """Built by the oldest tools against the newest NumPy, and run on the oldest."""
    builder = Environment("3.12", work / "wheel-builder")
    builder.pip("install", "numpy", *oldest(tool for tool in BUILD_TOOLS if "numpy" not in tool))
    builder.pip("wheel", "--no-build-isolation", "--no-deps", "--no-cache-dir", "-w", work, sdist)
    (wheel,) = work.glob("*.whl")
    check_wheel(wheel, source)
    user, pins = Environment("3.12", work / "wheel"), oldest(METADATA["project"]["dependencies"])
    user.pip("install", wheel, *pins)
    user.use(source)
    user.test(source, *pins)


def from_sdist(version, compiler, work, sdist, source):
    user = Environment(version, work / f"{version}-{compiler}", compiler)
    user.pip("install", "--no-cache-dir", sdist)
    built = next(user.folder.rglob("tdispatch/_core/calls/dispatch.*.so"))
    assert (b"clang version" in built.read_bytes()) == (compiler == "clang"), "built by another"
    user.use(source)
    user.test(source)


ROUTES = {
    "git": from_git,
    "wheel": from_wheel,
    "clang": partial(from_sdist, "3.13", "clang"),
    "sdist": partial(from_sdist, "3.14", "gcc"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=ROUTES, action="append", help="take this route alone")
    options = parser.parse_args()
    work = Path(tempfile.mkdtemp(prefix="tdispatch-"))
    sdist, source = make_sdist(work)
    failed = []
    for name in options.only or ROUTES:
        try:
            ROUTES[name](work, sdist, source)
        except (AssertionError, subprocess.CalledProcessError) as error:
            print(f"{name}: {error}", flush=True)
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}. The environments are kept in {work}")
    shutil.rmtree(work)
    print("Every route passed.")


if __name__ == "__main__":
    main()

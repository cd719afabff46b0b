"""Builds every .pyx under src/ into an extension module. The metadata is in pyproject.toml."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("src/tdispatch/_core")
INCLUDE = "src/tdispatch/include"
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
JOBS = min(CORES, 16)
# These come after CFLAGS on the command line, so it is repeated to have the last word. It also
# displaces Python's own flags, of which two are needed.
CFLAGS = shlex.split(os.environ.get("CFLAGS", ""))
OWN_FLAGS = ["-fwrapv", "-DNDEBUG", *CFLAGS] if CFLAGS else []
FLAGS = [] if sys.platform == "win32" else ["-O2", "-g0", "-fvisibility=hidden", *OWN_FLAGS]
# Every call runs through these.
HOT = [
    "adapter/elementwise",
    "adapter/portable_kernel",
    "adapter/wrappers",
    "autograd/engine",
    "autograd/formulas",
    "autograd/recording",
    "autograd/writes_and_views",
    "calls/dispatch",
    "cpu/basic_indexing",
    "cpu/elementwise",
    "jit/replay",
    "jit/replayer",
    "kernels/c_kernel",
    "kernels/python_kernel",
    "protocols/slots",
    "tensors/tensor",
]
# They get each of these that the compiler takes without a warning.
HOT_FLAGS = [
    ["-fno-plt"],
    ["-falign-functions=64"],  # or a change elsewhere moves a call's time by up to a tenth
    # Their helpers' error paths would count as a reason not to inline: for GCC, and for Clang.
    ["--param=max-inline-insns-single=900", "--param=large-stack-frame=4096"],
    ["-mllvm", "-inlinehint-threshold=3000"],
    ["--param=inline-unit-growth=200"],  # or GCC's budget for a module can end before the hot path
]


def extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts[1:]),
        [str(source)],
        include_dirs=[numpy.get_include(), INCLUDE],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ],
        extra_compile_args=FLAGS,
        depends=["setup.py"],  # Cython adds the headers that this module names
    )


def with_includes(paths: list[str]) -> list[str]:
    """These files, and the headers of ours that those among them include, to any depth."""
    found = list(paths)
    for header in (Path(path) for path in found if path.endswith(".h")):
        for name in re.findall(r'^#include "(.+)"', header.read_text("utf-8"), re.MULTILINE):
            included = os.path.normpath(header.parent / name)
            if included not in found and os.path.exists(included):
                found.append(included)
    return found


class BuildExtensions(build_ext):
    """Runs Cython only when something is to be compiled, so an sdist needs none and holds no C."""

    def run(self) -> None:
        self.remove_orphans(Path("src" if self.inplace else self.build_lib))
        # A wheel is stripped. A build in place keeps its symbols, for debuggers and profilers.
        wants_symbols = self.inplace or any(flag[:2] == "-g" and flag != "-g0" for flag in FLAGS)
        if sys.platform == "linux" and not wants_symbols:
            for module in self.extensions:
                module.extra_link_args = [*module.extra_link_args, "-s"]
        super().run()

    def build_extensions(self) -> None:
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            include_path=["src", INCLUDE],
            nthreads=JOBS,
            compiler_directives={"language_level": 3, "auto_pickle": False, "cdivision": True},
        )
        by_name = {module.name: module for module in translated}
        for module in self.extensions:
            found = by_name[module.name]
            module.sources, module.depends = found.sources, with_includes(found.depends)
            module.include_dirs = found.include_dirs
        hot_flags = [flag for flags in HOT_FLAGS if self.takes(flags) for flag in flags]
        modules = {module.name: module for module in self.extensions}
        for path in HOT:  # a KeyError here: that file has moved
            module = modules[f"tdispatch._core.{path.replace('/', '.')}"]
            module.extra_compile_args = FLAGS + hot_flags
        super().build_extensions()

    def takes(self, flags: list[str]) -> bool:
        if self.compiler.compiler_type != "unix":
            return False
        from_stdin = ["-xc", "-c", "-o", os.devnull, "-"]
        command = [*self.compiler.compiler_so, *flags, "-Werror", *from_stdin]
        return subprocess.run(command, input=b"int x;", capture_output=True).returncode == 0

    def remove_orphans(self, root: Path) -> None:
        """A module whose source is gone would still be imported, and before a .py of its name."""
        for built in [*root.rglob("*.so"), *root.rglob("*.pyd")]:
            name = built.name.partition(".")[0]
            if not Path("src", built.parent.relative_to(root), f"{name}.pyx").exists():
                built.unlink()


if __name__ == "__main__":
    setup(
        ext_modules=[extension(source) for source in sorted(CORE.rglob("*.pyx"))],
        cmdclass={"build_ext": BuildExtensions},
        options={"build_ext": {"parallel": JOBS}},
    )

"""Builds every .pyx under src/ into an extension module. The metadata is in pyproject.toml."""

import os
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("src/tdispatch/_core")
JOBS = min(os.cpu_count() or 1, 8)
FLAGS = [] if sys.platform == "win32" else ["-O2", "-g0", "-fvisibility=hidden"]
# Every call runs through these. GCC takes their helpers' error paths for a reason not to inline.
HOT = (
    "aliasing",
    "dispatch",
    "elementwise",
    "engine",
    "formulas",
    "python_kernel",
    "recording",
    "slicing",
    "slots",
    "tensor",
)
HOT_FLAGS = (
    ["-fno-plt", "--param=max-inline-insns-single=900", "--param=large-stack-frame=4096"]
    if sys.platform == "linux"
    else []
)


def extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts[1:]),
        [str(source)],
        include_dirs=[numpy.get_include(), str(CORE)],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ],
        extra_compile_args=FLAGS + HOT_FLAGS * (source.stem in HOT),
        depends=[str(header) for header in CORE.rglob("*.h")],
    )


if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            [extension(source) for source in sorted(CORE.rglob("*.pyx"))],
            build_dir="build/cython",
            include_path=["src"],
            nthreads=JOBS,
            compiler_directives={"language_level": 3, "auto_pickle": False, "cdivision": True},
        ),
        options={"build_ext": {"parallel": JOBS}},
    )

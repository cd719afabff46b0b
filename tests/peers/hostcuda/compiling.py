"""Compiling CUDA C++ for the host."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from importlib.metadata import packages_distributions, version
from pathlib import Path

SHIM = Path(__file__).with_name("shim.h")
_FLAGS = (
    *(
        "-std=c++17",
        "-O0",
        "-pipe",
        "-fPIC",
        "-w",
        "-fpermissive",
        "-fvisibility=hidden",
        "-fno-gnu-unique",
    ),
    *("-fsigned-char", "-fwrapv", "-fno-strict-aliasing"),  # what device code takes for granted
)
_BARRIER = re.compile(r"__sync(threads|warp)|__shfl")
_HEADERS = re.compile(r'#include "shim.h"\n(#include <cupy/[\w./]+>\n)*')
_EXTERN_SHARED = re.compile(r"extern\s+__shared__\s+([^;]+?)\s+(\w+)\s*\[\s*\]\s*;")


class CompileError(RuntimeError):
    """The host compiler rejected a kernel."""


@functools.cache
def _toolchain() -> bytes:
    """What a compiled library depends on, besides its source and options."""
    compiler = subprocess.check_output(["g++", "--version"])
    return compiler + version(packages_distributions()["cupy"][0]).encode() + SHIM.read_bytes()


def _compiled(source: str, options: Sequence[str], language: Sequence[str], suffix: str) -> Path:
    """Where g++'s output for `source` is in the disk cache."""
    cache = Path(os.environ.get("HOSTCUDA_CACHE") or Path.home() / ".cache" / "hostcuda")
    key = hashlib.sha256(_toolchain() + repr((_FLAGS, options, source)).encode()).hexdigest()
    target = cache.absolute() / f"{key[:32]}{suffix}"
    if not target.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            given, output = Path(scratch, "in"), Path(scratch, "out")
            given.write_text(source)
            command = ["g++", *_FLAGS, *options, f"-I{SHIM.parent}", *language, given, "-o", output]
            result = subprocess.run(command, text=True, capture_output=True)
            if result.returncode:
                raise CompileError(result.stderr)
            output.replace(target)  # atomic, so processes can share the cache
    return target


def build(source: str, options: Sequence[str] = ()) -> ctypes.PyDLL:
    """Compile and load `source`. Calls into the result hold the GIL."""
    if headers := _HEADERS.match(source):  # nearly all of the work, and the same for most kernels
        precompiled = _compiled(headers[0], options, ["-xc++-header"], ".h.gch")
        source, options = (
            source[headers.end() :],
            [*options, f"-include{precompiled.with_suffix('')}"],
        )
    return ctypes.PyDLL(str(_compiled(source, options, ["-shared", "-xc++"], ".so")))


class Kernel:
    """One `__global__` function, compiled for the host."""

    def __init__(self, name: str, source: str, options: Sequence[str]) -> None:
        source = _EXTERN_SHARED.sub(r"\n#define \2 ((\1*)hostcuda::dynamic_shared)\n", source)
        library = build(f'#include "shim.h"\n{source}\nHOSTCUDA_EXPORT({name})\n', options)
        library.hostcuda_kinds.restype = ctypes.c_char_p
        library.hostcuda_launch.argtypes = [ctypes.c_void_p] * 4
        library.hostcuda_launch.restype = None
        self.name = name
        self.has_barriers = bool(_BARRIER.search(source))
        self.launch = library.hostcuda_launch
        self._kinds: str = library.hostcuda_kinds().decode()

    def pointers(self, args: int) -> list[int]:
        """The addresses of the arrays among the arguments of a launch."""
        values = ctypes.cast(args, ctypes.POINTER(ctypes.POINTER(ctypes.c_size_t)))
        return [values[i][0] for i, kind in enumerate(self._kinds) if kind == "p"]

"""Compiling CUDA C++ for the host."""

import ctypes
import functools
import hashlib
import itertools
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import packages_distributions, version
from pathlib import Path

from .machine import Span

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

# For the host, CuPy's copy of SciPy's xsf takes std::complex, where on a GPU it takes Thrust's.
_XSF_ON_THRUST = {
    "#include <cupy/xsf/digamma.h>": """namespace xsf {
      template <class T> ::complex<T> digamma(::complex<T> z) {
        const std::complex<T> found = digamma((std::complex<T>&)z);
        return {found.real(), found.imag()}; } }""",
    "#include <cupy/xsf/sici.h>": """namespace xsf {
      template <class T> void sici(::complex<T> z, ::complex<T>& si, ::complex<T>& ci) {
        sici((std::complex<T>&)z, (std::complex<T>&)si, (std::complex<T>&)ci); } }""",
}


class CompileError(RuntimeError):
    """The host compiler rejected a kernel."""


@functools.cache
def _toolchain() -> bytes:
    """What a compiled library depends on, besides its source and options."""
    compiler = subprocess.check_output(["g++", "--version"])
    return compiler + version(packages_distributions()["cupy"][0]).encode() + SHIM.read_bytes()


def compiled(source: str, options: Sequence[str], language: Sequence[str], suffix: str) -> Path:
    """Where g++'s output for `source` is in the disk cache."""
    cache = Path(os.environ.get("HOSTCUDA_CACHE") or Path.home() / ".cache" / "hostcuda")
    key = hashlib.sha256(_toolchain() + repr((_FLAGS, options, source)).encode()).hexdigest()
    target = cache.absolute() / f"{key[:32]}{suffix}"
    if not target.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            given, output = Path(scratch, "in"), Path(scratch, "out")
            given.write_text(source)
            command = ["g++", *_FLAGS, *options, f"-I{SHIM.parent}", *language, given]
            command += ["-o", output, *["-lgcc"] * (suffix == ".so")]
            result = subprocess.run(command, text=True, capture_output=True)
            if result.returncode:
                raise CompileError(result.stderr)
            output.replace(target)  # atomic, so processes can share the cache
    return target


def build(source: str, options: Sequence[str] = ()) -> ctypes.PyDLL:
    """Compile and load `source`. Calls into the result hold the GIL."""
    if headers := _HEADERS.match(source):  # nearly all of the work, and the same for most kernels
        precompiled = compiled(headers[0], options, ["-xc++-header"], ".h.gch")
        source, options = (
            source[headers.end() :],
            [*options, f"-include{precompiled.with_suffix('')}"],
        )
    ctypes.CDLL(
        "libstdc++.so.6", ctypes.RTLD_GLOBAL
    )  # to link each with it would take a fifth more
    return ctypes.PyDLL(
        str(compiled(source, options, ["-shared", "-nodefaultlibs", "-xc++"], ".so"))
    )


def note_source(source: str, options: Sequence[str], names: Sequence[str]) -> None:
    """Keep what NVRTC would have been given in $HOSTCUDA_SOURCES, if that names a folder."""
    if folder := os.environ.get("HOSTCUDA_SOURCES"):
        own = [option for option in options if not option.startswith("-I")]
        text = json.dumps({"source": source, "options": own, "names": list(names)})
        Path(folder, f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.json").write_text(text)


class _Parameter(ctypes.Structure):
    """See `hostcuda::Parameter` in shim.h."""

    _fields_ = [(name, ctypes.c_int) for name in ("size", "itemsize", "ndim", "writes")]


class Kernel:
    """One `__global__` function, compiled for the host."""

    def __init__(self, name: str, source: str, options: Sequence[str]) -> None:
        self.name, self.has_barriers = name, bool(_BARRIER.search(source))
        source = _EXTERN_SHARED.sub(r"\n#define \2 ((\1*)hostcuda::dynamic_shared)\n", source)
        for include, overloads in _XSF_ON_THRUST.items():
            source = source.replace(include, f"{include}\n{overloads}\n")
        library = build(f'#include "shim.h"\n{source}\nHOSTCUDA_EXPORT({name})\n', options)
        library.hostcuda_launch.argtypes = [ctypes.c_void_p] * 4
        library.hostcuda_launch.restype = None
        library.hostcuda_parameters.restype = ctypes.POINTER(_Parameter)
        described = library.hostcuda_parameters()
        self._parameters = list(itertools.takewhile(lambda one: one.size, described))
        self.launch, self.parameter_bytes = library.hostcuda_launch, 0
        # A parameter's own `const` is no part of a function's type, so only the text has it.
        signature = re.search(rf"__global__[^;{{]*\b{re.escape(name)}\s*\([^{{]*", source)
        constants = iter(re.findall(r"(const\s+)?CArray<", signature[0] if signature else ""))
        for parameter in self._parameters:
            self.parameter_bytes += parameter.size
            if parameter.ndim >= 0 and next(constants, ""):
                parameter.writes = False

    def spans(self, args: int) -> Iterator[Span]:
        """The memory among the arguments of a launch. Of a bare pointer, one element is known."""
        values = ctypes.cast(args, ctypes.POINTER(ctypes.POINTER(ctypes.c_ssize_t)))
        for value, parameter in zip(values, self._parameters, strict=False):
            ndim = parameter.ndim
            if parameter.itemsize and value[0] and (ndim < 0 or value[1]):
                axes = zip(value[2 : 2 + ndim], value[2 + ndim : 2 + 2 * ndim], strict=True)
                reaches = [(size - 1) * stride for size, stride in axes]
                low = value[0] + sum(reach for reach in reaches if reach < 0)
                yield low, low + sum(map(abs, reaches)) + parameter.itemsize, parameter.writes

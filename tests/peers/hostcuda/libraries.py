"""cuBLAS, cuSOLVER and cuFFT: shared libraries of those names, whose functions call Python.

So all of CuPy's own code around them runs, and works on what they have computed. A function that
is missing here, or that raises, prints why and returns a failure, which CuPy raises as its own.
"""

import ctypes
import inspect
import itertools
import re
import subprocess
import traceback
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NewType

import numpy as np

from .compiling import compiled
from .machine import Machine

Long = NewType("Long", int)  # a pointer or an int64_t. A plain `int` parameter has 32 bits.
Matrix = np.ndarray[Any, Any]

_FILES = {"cublas": "libcublas.so.13", "cusolverDn": "libcusolver.so.12", "cufft": "libcufft.so.12"}
_USERS = ("cupy/cuda/cufft.*.so", "cupyx/_cusolver.*.so", "cupy_backends/cuda/libs/cu[bs]*.so")
_LOOKED_UP = ("cusolverDnXgeev", "cusolverDnXgeev_bufferSize")  # by name, once it has loaded
_MOST_ARGUMENTS = 24
_FAILURE = 7  # each library has an error of this number
_LETTERS = {"S": "float32", "D": "float64", "C": "complex64", "Z": "complex128"}
DATA_TYPES = {0: "float32", 1: "float64", 2: "float16", 4: "complex64", 5: "complex128"}

_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_int64))
_alive: list[object] = []


def store(pointer: int, value: int, kind: Any = ctypes.c_int) -> None:
    """Give a result through a pointer to the host's memory."""
    kind.from_address(pointer).value = value


def on_host(pointer: int, dtype: Any, shape: tuple[int, ...], strides: Any = None) -> Matrix:
    return np.ndarray(shape, dtype, (ctypes.c_char * (1 << 40)).from_address(pointer), 0, strides)


class Library:
    """Its methods are named as the functions are, without the prefix and the dtype's letter.

    They take what those do, after the dtype if there was a letter. A parameter whose name starts
    with `_` has no effect here.
    """

    handle_type: Any = ctypes.c_size_t

    def __init__(self, machine: Machine) -> None:
        self.machine, self._numbers = machine, itertools.count(1)
        self._places: dict[int, tuple[int, int]] = {}  # of each handle: its device and its stream

    def call(self, name: str, words: Any) -> None:
        self._name, self._stream = name, None
        name = re.sub(f"^({'|'.join(_FILES)})|_v2$", "", name)
        lettered = not hasattr(self, name) and name[0] in _LETTERS
        method = getattr(self, name[lettered:])
        kinds = [p.annotation for p in inspect.signature(method).parameters.values()][lettered:]
        values = [
            word if kind is Long else ctypes.c_int(word).value
            for word, kind in zip(words, kinds, strict=False)
        ]
        with np.errstate(all="ignore"):
            method(*[np.dtype(_LETTERS.get(name[0]))] * lettered, *values)

    def Create(self, result: Long) -> None:
        handle = next(self._numbers)
        self._places[handle] = self.machine.current_device, 0
        store(result, handle, self.handle_type)

    def ignore(self) -> None:
        """For a setting that has no effect here."""

    def SetStream(self, handle: int, stream: Long) -> None:
        self._places[handle] = self._places[handle][0], stream

    def begin(self, handle: int) -> None:
        """The call's work goes to its handle's stream."""
        device, stream = self._places[handle]
        assert device == self.machine.current_device, f"the handle is one of device {device}"
        self._stream = self.machine.launch(self._name, stream)
        self.machine.library_calls[self._name] += 1

    def vector(self, pointer: int, dtype: Any, count: int, writes: bool = False) -> Matrix:
        return self.matrix(pointer, dtype, count, 1, max(count, 1), writes)[:, 0]

    def matrix(
        self, pointer: int, dtype: Any, rows: int, columns: int, leading: int, writes: bool = False
    ) -> Matrix:
        """The device's memory, column after column."""
        assert min(rows, columns) >= 0, f"a matrix is {rows} x {columns}"
        assert leading >= max(rows, 1), f"{rows} rows have a leading dimension of {leading}"
        if not rows * columns:
            return np.empty((rows, columns), dtype)
        size = np.dtype(dtype).itemsize
        end = pointer + size * (rows + leading * (columns - 1))
        self.machine.use(self._name, self._stream, pointer, end, writes)
        return on_host(pointer, dtype, (rows, columns), (size, size * leading))

    def pointers(self, pointer: int, count: int) -> list[int]:
        return self.vector(pointer, np.int64, count).tolist()


def load(libraries: dict[str, Library]) -> None:
    """By prefix. CuPy then finds these in place of NVIDIA's."""
    from cuda import pathfinder

    found, look_up = {}, pathfinder.load_nvidia_dynamic_lib
    pathfinder.load_nvidia_dynamic_lib = lambda name: found.get(name) or look_up(name)
    packages = Path(find_spec("cupy").origin).parents[1]
    users = [path for pattern in _USERS for path in packages.glob(pattern)]
    needed = subprocess.check_output(["nm", "-D", "--undefined-only", *sorted(users)], text=True)
    for prefix, library in libraries.items():
        file = _FILES[prefix]
        names = {*re.findall(rf"(\w+)@{re.escape(file)}", needed)}
        names |= {name for name in _LOOKED_UP if name.startswith(prefix)}
        options = ["-shared", f"-Wl,-soname,{file},--default-symver", "-xc++"]
        loaded = ctypes.CDLL(str(compiled(_source(sorted(names)), (), options, ".so")))
        _alive.append(callback := _Callback(_reporting(library)))
        loaded.bind(callback)
        found[prefix.removesuffix("Dn")] = SimpleNamespace(_handle_uint=loaded._handle)


def _reporting(library: Library) -> Callable[[bytes, Any], int]:
    def call(name: bytes, words: Any) -> int:
        try:
            library.call(name.decode(), words)
        except Exception:
            traceback.print_exc()
            return _FAILURE
        return 0

    return call


def _source(names: list[str]) -> str:
    """Every argument is an integer or a pointer, so each function can take them all as words."""
    words = ", ".join(f"a{i}" for i in range(_MOST_ARGUMENTS))
    parameters = words.replace("a", "long a")
    body = f"{{ long words[] = {{{words}}}; return call(#f, words); }}"
    return "\n".join(
        [
            '#define API extern "C" __attribute__((visibility("default")))',
            "static int (*call)(const char*, long*);",
            "API void bind(decltype(call) given) { call = given; }",
            f"#define F(f) API int f({parameters}) {body}",
            # These may come when Python has ended, and have nothing to do.
            *(f"API int {name}() {{ return 0; }}" for name in names if "Destroy" in name),
            *(f"F({name})" for name in names if "Destroy" not in name),
        ]
    )

"""The cases that register something first. Each undoes that through `cleanup`."""

from contextlib import ExitStack
from typing import Any

import numpy as np

import tdispatch as td
from tdispatch._core.calls import timing_probes
from tdispatch.tools.bench.libraries import OURS, Library
from tdispatch.tools.bench.timing import Loop, loop_of

_SPACE = "tdispatch_bench"
_CROWD = 10_000


def _nothing(x: Any) -> None:
    pass


def _library(cleanup: ExitStack, library: Library = OURS) -> Any:
    made = library.xp.library.Library(_SPACE, "FRAGMENT")
    cleanup.callback(getattr(made, "close", None) or made._destroy)
    return made


def _with_kernels(libraries: list[Library]) -> list[Library]:
    return [library for library in libraries if library.name in (OURS.name, "PyTorch")]


def _call(op: Any, library: Library = OURS) -> Loop:
    return loop_of("op(x)", {"op": op, "x": library.asarray(np.ones(8))})


def python_kernel(libraries: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    loops = {"direct": _call(_nothing)}
    for library in _with_kernels(libraries):
        lib = _library(cleanup, library)
        lib.define("nothing(Tensor x) -> ()")
        lib.impl("nothing", _nothing, "CPU")
        loops[library.name] = _call(getattr(library.xp.ops, _SPACE).nothing, library)
    return loops


def custom_op(libraries: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    loops = {"direct": _call(_nothing)}
    for library in _with_kernels(libraries):
        options = {"lib": _library(cleanup)} if library is OURS else {}
        define = library.xp.library.custom_op
        op = define(
            f"{_SPACE}::custom", _nothing, mutates_args=(), schema="(Tensor x) -> ()", **options
        )
        loops[library.name] = _call(op, library)
    return loops


def native_kernel(_libraries: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    lib = _library(cleanup)
    lib.define("native(Tensor x) -> ()")
    lib.impl("native", td.library.native(timing_probes.EMPTY_KERNEL, "(Tensor) -> ()"), "CPU")
    return {"direct": _call(_nothing), OURS.name: _call(getattr(td.ops, _SPACE).native)}


def crowded(_libraries: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    """Not interleaved, of course: the time with few operators is taken first."""
    loop = loop_of("a + a", {"a": td.ones(8)})
    before = min(loop(20_000) for _ in range(40)) / 20_000
    lib = _library(cleanup)
    for i in range(_CROWD):
        lib.impl(lib.define(f"filler{i}(Tensor x) -> ()"), _nothing, "CPU")
    return {"with few": lambda number: number * before, OURS.name: loop}


def adapter(_libraries: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    """NumPy as the adapted library, through a subclass, since ndarray itself is the CPU's."""

    class Adapted(np.ndarray):
        pass

    cleanup.enter_context(td.register_backend("Adapted", array_type=Adapted, xp=np))
    array = np.ones(8).view(Adapted)
    return {
        OURS.name: loop_of("a + a", {"a": td.asarray(array)}),
        "without": loop_of("a + a", {"a": array}),
        "300 ns": lambda number: number * 300e-9,
    }

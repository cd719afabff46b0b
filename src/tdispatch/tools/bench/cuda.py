"""The cases of `tdispatch bench --device cuda`, beside CuPy and PyTorch.

A call returns before the GPU has done its work. So one group times the host alone, on arrays so
small that the GPU keeps up, and the other waits for the device.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import cupy

import tdispatch as td
from tdispatch.tools.bench.cases import Case
from tdispatch.tools.bench.libraries import OURS, Library
from tdispatch.tools.bench.operands import operands
from tdispatch.tools.bench.timing import Loop, loop_of

CUPY = "CuPy"
_HOST, _DEVICE = "cuda, host time without waiting", "cuda, 4,194,304 elements, waiting for the GPU"
_TEN_STEPS = "ten steps, ours under jit"


def installed(peers: bool = True) -> list[Library]:
    found = [
        OURS._replace(asarray=partial(td.asarray, device="cuda")),
        Library(CUPY, cupy.__version__, cupy, cupy.asarray),
    ]
    if peers and find_spec("torch") and (torch := import_module("torch")).cuda.is_available():
        found.append(
            Library("PyTorch", torch.__version__, torch, partial(torch.tensor, device="cuda"))
        )
    return found


def device_name() -> str:
    runtime = cupy.cuda.runtime
    name: bytes = runtime.getDeviceProperties(runtime.getDevice())["name"]
    return name.decode()


def _ten_steps(xp: Any) -> Callable[..., Any]:
    def steps(a: Any, b: Any, c: Any) -> Any:
        z = xp.sin(a * b + c) * 0.5
        return xp.sqrt((z - a) * (z + 2.0) / b + c)

    return td.jit(steps, strict=True) if xp is td else steps


def _on_the_gpu(inner: Loop, waits: bool) -> Loop:
    """Each turn begins with nothing queued, whichever library queued it."""

    def loop(number: int) -> float:
        cupy.cuda.runtime.deviceSynchronize()
        seconds, start = inner(number), time.perf_counter()
        cupy.cuda.runtime.deviceSynchronize()
        return seconds + (time.perf_counter() - start) * waits

    return loop


def _loops(text: str, group: str, libraries: list[Library], _cleanup: ExitStack) -> dict[str, Loop]:
    statement, loops = "steps(a, b, c)" if text == _TEN_STEPS else text, {}
    for library in libraries:
        names = operands(library, statement, 8 if group == _HOST else 1 << 22)
        names |= {"xp": library.xp, "steps": _ten_steps(library.xp)}
        loop = loops[library.name] = _on_the_gpu(loop_of(statement, names), group == _DEVICE)
        loop(3)  # kernels are compiled, and `jit` has traced
    return loops


_SIMPLE = ("a + b", "a * 2.0", "xp.sin(a)", "a < b", "a + i", "m + r", "a += b", "a.sum()")
_TARGETS: dict[str, dict[str, float | None]] = {
    _HOST: {
        **dict.fromkeys(_SIMPLE, 1.2),
        **dict.fromkeys(("xp.where(mask, m, r)", "xp.where(mask, m, 0.0)", "a[i]"), 1.5),
        **dict.fromkeys(("m.T + 1.0", "a[i] = b", "a[1:5]")),
        _TEN_STEPS: 0.3,
    },
    _DEVICE: dict.fromkeys(
        (
            *("a + b", "m.T + 1.0", "xp.where(mask, m, r)", "a.sum()", "xp.sum(m, axis=0)"),
            *("a[i]", "a[i] = b", "m @ m", _TEN_STEPS),
        )
    ),
}
CASES = [
    Case(group, text.replace("xp.", ""), partial(_loops, text, group), target, CUPY)
    for group, targets in _TARGETS.items()
    for text, target in targets.items()
]

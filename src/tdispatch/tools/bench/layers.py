"""One call's cost, layer by layer."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tdispatch._core.autograd import leaves
from tdispatch._core.base.context import GradMode
from tdispatch._core.base.keys import Device
from tdispatch._core.calls import timing_probes
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.tensors.copying import clone
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import wait_for
from tdispatch.backends import discovery
from tdispatch.backends.registration import by_type
from tdispatch.library.namespaces import ops
from tdispatch.library.registry import forms_of
from tdispatch.library.text import Grid, duration
from tdispatch.library.trees import map_leaves
from tdispatch.schema.model import writes
from tdispatch.tools.bench.timing import Loop, best_times, loop_of
from tdispatch.tools.modes import DispatchMode
from tdispatch.tools.overloads import select_overload
from tdispatch.tools.profiler import profile, what_is_timed


class Layers(Grid):
    """`seconds` has the cost of each layer. The first four make up the call."""

    def __init__(self, title: str, seconds: dict[str, float]) -> None:
        self.seconds, call = seconds, seconds["the whole call"]
        rows = [(name, duration(value), f"{value / call:.0%}") for name, value in seconds.items()]
        super().__init__(title, ("layer", "time", "of the call"), rows, right=(1, 2))


def measure_layers(
    op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], rounds: int = 60
) -> Layers:
    args, kwargs = map_leaves(_copy, (args, kwargs))
    overload, values, keyset = select_overload(op, args, kwargs)
    if forms_of(overload) and "out" in kwargs and kwargs["out"] is None:
        del kwargs["out"]
    given = tensors_in(values)
    backend = next(one for one in by_type.values() if one.name == list(keyset)[-1])
    devices = [x.device for x in given] + [x for x in values if isinstance(x, Device)]
    device = next((d for d in devices if d.backend is backend), None) or backend.device()
    twin = timing_probes.empty_twin(overload, device)
    make_loop = _call if backend.synchronize is None else _waiting_call
    plain = make_loop(overload, args, kwargs)
    loops = {
        "plain": plain,
        "empty": _call(twin, args, kwargs),
        "binding": _timed(lambda n: timing_probes.repeat_binding(overload, args, kwargs, n)),
        "look-up": _timed(lambda n: timing_probes.repeat_look_up(twin, args, kwargs, n)),
        "a mode": _within(DispatchMode, plain),
        "the profiler": _within(partial(profile, wait=False), plain),
        "boxing": make_loop(overload.call_boxed, (list(values),), {}),
    }
    if not writes(overload.schema) and any(x.dtype.kind in "fc" for x in given):
        recorded = make_loop(overload, *map_leaves(_requiring_grad, (args, kwargs)))
        loops["autograd"] = _within(lambda: GradMode(True), recorded)
    with warnings.catch_warnings(action="ignore"):  # a write that is repeated may well overflow
        best = best_times(loops, rounds)
    seconds = {
        "Python's call": max(best["empty"] - best["binding"] - best["look-up"], 0),
        "binding": best["binding"],
        "keys and look-up": best["look-up"],
        "kernel": max(best["plain"] - best["empty"], 0),
        "the whole call": best["plain"],
    }
    extras = [name for name in ("autograd", "a mode", "the profiler", "boxing") if name in best]
    seconds |= {f"added by {name}": max(best[name] - best["plain"], 0) for name in extras}
    shapes = " ".join(str(x.shape) for x in given[:4]) + " ..." * (len(given) > 4)
    title = f"{overload.name} on {device} {shapes}".rstrip()
    return Layers("; ".join(filter(None, (title, what_is_timed(backend, True)))), seconds)


def _copy(x: Any) -> Any:
    """Of the same type, since binding an array costs more than binding a Tensor."""
    if isinstance(x, Tensor):
        return clone(x)
    if isinstance(x, np.ndarray):
        return x.copy(order="K")
    return ops.core.asarray(x, copy=True).array if discovery.find_backend(x) else x


def _requiring_grad(x: Any) -> Any:
    is_inexact = isinstance(x, Tensor) and x.dtype.kind in "fc"
    return leaves.requires_grad_(clone(x)) if is_inexact else x


def _call(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Loop:
    """Written out as a script would write it, without * and **."""
    names = {f"arg{i}": value for i, value in enumerate((*args, *kwargs.values()))}
    keywords = [""] * len(args) + [f"{name}=" for name in kwargs]
    listed = ", ".join(keyword + name for keyword, name in zip(keywords, names, strict=True))
    return loop_of(f"op({listed})", {"op": op, **names})


def _waiting_call(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Loop:
    """The calls follow each other as in a script, and the last one is waited for."""
    others = _call(op, args, kwargs)

    def finish() -> None:
        wait_for(tensors_in([op(*args, **kwargs), args, list(kwargs.values())]))

    def loop(number: int) -> float:
        finish()
        seconds, start = others(number - 1), time.perf_counter()
        finish()
        return seconds + time.perf_counter() - start

    return loop


def _timed(repeat: Callable[[int], None]) -> Loop:
    def loop(number: int) -> float:
        start = time.perf_counter()
        repeat(number)
        return time.perf_counter() - start

    return loop


def _within(make_scope: Callable[[], Any], inner: Loop) -> Loop:
    def loop(number: int) -> float:
        with make_scope():
            return inner(number)

    return loop

"""The loops of the cases for `jit`. JAX's are those of `jax.jit`, with `lax.scan` for a loop."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import tdispatch as td
from tdispatch.tools.bench import scanned_scripts, scripts
from tdispatch.tools.bench.libraries import NUMPY, OURS, Library
from tdispatch.tools.bench.timing import Loop, loop_of

Function = Callable[..., Any]
JAX, PLAIN, TENTH = "JAX", "plain", "a tenth"


def jit_of(library: Library) -> Function | None:
    if library is OURS:
        return partial(td.jit, strict=True)
    return import_module("jax").jit if library.name == JAX else None


def gradient_of(script: Function, library: Library) -> Function:
    """A new function each time, so that nothing has compiled it yet."""
    if library is OURS:
        return td.grad(lambda *arrays: script(td, *arrays))
    jax, scanned = import_module("jax"), getattr(scanned_scripts, script.__name__)
    gradient: Function = jax.grad(lambda *arrays: scanned(jax, *arrays))
    return gradient


def _loop(statement: str, script: Function, library: Library, **names: Any) -> Loop:
    arrays = list(map(library.asarray, scripts.arrays_for(script)))
    return loop_of(statement, {"arrays": arrays, **names})


def _plain(script: Function) -> Loop:
    return _loop("run(*arrays)", script, OURS, run=gradient_of(script, OURS))


def addition(libraries: list[Library], _cleanup: ExitStack) -> dict[str, Loop]:
    loops = {NUMPY.name: loop_of("a + b", {"a": np.ones(8), "b": np.ones(8)})}
    for library in libraries:
        if jit := jit_of(library):
            names = {name: library.asarray(np.ones(8)) for name in "ab"}
            loops[library.name] = loop_of("add(a, b)", names | {"add": jit(lambda a, b: a + b)})
    return loops


def replays(script: Function, libraries: list[Library], _cleanup: ExitStack) -> dict[str, Loop]:
    return {
        library.name: _loop("run(*arrays)", script, library, run=jit(gradient_of(script, library)))
        for library in libraries
        if (jit := jit_of(library))
    }


def replay_and_plain(script: Function, _: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    return replays(script, [OURS], cleanup) | {PLAIN: _plain(script)}


def first_calls(script: Function, libraries: list[Library], _: ExitStack) -> dict[str, Loop]:
    """Three, since `td.jit` traces in the first two."""
    statement = "run = jit(make()); run(*arrays); run(*arrays); run(*arrays)"
    return {
        library.name: _loop(
            statement, script, library, jit=jit, make=partial(gradient_of, script, library)
        )
        for library in libraries
        if (jit := jit_of(library))
    }


def tracing(script: Function, _libraries: list[Library], _cleanup: ExitStack) -> dict[str, Loop]:
    """A first call, which searches and traces but runs no pass."""
    run = gradient_of(script, OURS)
    first = _loop("jit(run)(*arrays)", script, OURS, jit=td.jit, run=run)
    return {OURS.name: first, PLAIN: _plain(script)}


def growth(_libraries: list[Library], _cleanup: ExitStack) -> dict[str, Loop]:
    """Two traced runs and the passes, for ten times the steps."""

    def chains(count: int, z: Any, b: Any) -> Any:
        return sum(scripts.chain(td, z + start, b) for start in range(count))

    statement = "run = jit(make); run(*arrays); run(*arrays)"
    return {
        name: _loop(
            statement, scripts.chain, OURS, jit=td.jit, make=td.grad(partial(chains, count))
        )
        for name, count in ((OURS.name, 100), (TENTH, 10))
    }

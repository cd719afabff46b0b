"""The peers at their best, beside the cases that time them call by call and on one thread."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from tdispatch.tools.bench.libraries import OURS, Library, use_threads
from tdispatch.tools.bench.timing import Loop, loop_of

JITTED, THREADED = "jax.jit", "PyTorch, all cores"


def added_to(
    loops: dict[str, Loop],
    libraries: list[Library],
    for_jax: Callable[[Library], tuple[Callable[..., Any], Iterable[Any]]],
) -> dict[str, Loop]:
    """`for_jax` gives the function to compile, and its arguments."""
    for library in libraries:
        if library.name == "PyTorch" and library.name in loops:
            loops[THREADED] = _on_all_cores(library, loops[library.name])
        elif library.name == "JAX" and library.name in loops:
            loops[JITTED] = _compiled(*for_jax(library))
    return loops


def _on_all_cores(library: Library, loop: Loop) -> Loop:
    def threaded(number: int) -> float:
        with ExitStack() as cleanup:
            use_threads(library, OURS.xp.get_num_threads(), cleanup)
            return loop(number)

    return threaded


def _compiled(function: Callable[..., Any], arguments: Iterable[Any]) -> Loop:
    return loop_of(
        "run(*arrays)", {"run": import_module("jax").jit(function), "arrays": [*arguments]}
    )

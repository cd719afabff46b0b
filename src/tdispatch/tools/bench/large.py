"""The cases of large arrays, in which every library may use all cores.

Two things would make a library's time depend on who ran before it:

- Idle workers spin before they sleep, OpenMP's for about 10 ms, and so take a core from the next
  library. Each turn therefore opens with `WARM_UP` seconds of calls that don't count. Unlike a
  pause, those also leave the library's own workers awake and its own data in the caches.
- A result costs page faults if glibc maps it afresh, and none if it reuses freed memory. Which it
  does depends on what the process has freed so far, so `_let_malloc_reuse` settles that first.
"""

from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tdispatch.tools.bench.jitted import JAX, jit_of
from tdispatch.tools.bench.libraries import OURS, Library, use_threads
from tdispatch.tools.bench.operands import operands
from tdispatch.tools.bench.timing import Loop, loop_of

GROUP = "large"
WARM_UP = 0.02
_TORCH, _NUMEXPR = "PyTorch", "numexpr"


class Row(NamedTuple):
    """JAX runs `source` under `jax.jit`, and numexpr evaluates it, whatever we run it `under`."""

    source: str
    size: int
    target: float = 1.05
    under: str = ""  # "jit" or "fast_math"
    title: str = ""  # for a source that is too long, or says too little
    spellings: Mapping[str, str | None] = {}  # a library's own, or None if it has none

    @property
    def name(self) -> str:
        size = f"{self.size:.0e}".replace("e+0", "e")
        words = (self.source.replace("xp.", ""), self.under, size)
        return self.title or ", ".join(filter(None, words))

    def source_for(self, library: Library) -> str | None:
        source = self.source
        if library.name == _NUMEXPR:
            source = f"xp.evaluate({source.replace('xp.', '')!r})"
        return None if library.name == "autograd" else self.spellings.get(library.name, source)


def _in_numexpr(arguments: str) -> dict[str, str]:
    return {_NUMEXPR: f"xp.evaluate({arguments})"}


_FUSED = "2*a + 3*b - a*b*c"
_SHIFTED = {
    "n": "m[:-2, 1:-1]",
    "s": "m[2:, 1:-1]",
    "w": "m[1:-1, :-2]",
    "e": "m[1:-1, 2:]",
    "c": "m[1:-1, 1:-1]",
}
_VIEWS = ", ".join(f"{name}={view}" for name, view in _SHIFTED.items())
_SCATTER_ADDS = {
    OURS.name: "xp.ops.core.scatter_add_(pos, [j], d)",
    _TORCH: "pos.index_add_(0, j, d)",
    JAX: "pos.at[j].add(d)",
    _NUMEXPR: None,
}
_EAGER_ONLY = {JAX: None, _NUMEXPR: None}  # a write, or a shape that depends on values

ROWS = [
    Row("a + b", 10**6, 0.75),
    Row("a + b", 10**7, 0.55),
    *(Row(source, 10**6) for source in ("a * 2.0", "m + r", "a < b", "a * b + a", "xp.sin(a)")),
    Row("xp.exp(a)", 10**6, 0.6),
    Row("a.sum()", 10**6, spellings=_in_numexpr("'sum(a)'")),
    Row("a.sum()", 10**7, 0.6, spellings=_in_numexpr("'sum(a)'")),
    Row("xp.sum(m, axis=0)", 10**6),
    Row("xp.exp(a)", 10**6, 0.25, "fast_math"),
    Row("xp.sin(a)", 10**6, 0.15, "fast_math"),
    Row("xp.log(a)", 10**4, 0.35, "fast_math"),
    Row(_FUSED, 10**6, 0.35, "jit"),
    Row(_FUSED, 10**7, 0.25, "jit"),
    Row("((a - b) ** 2).sum()", 10**6, under="jit", spellings=_in_numexpr("'sum((a - b) ** 2)'")),
    Row(
        "{n} + {s} + {w} + {e} - 4 * {c}".format_map(_SHIFTED),
        2048**2,
        under="jit",
        title="stencil, jit, 2048 x 2048",
        spellings=_in_numexpr(f"'n + s + w + e - 4 * c', dict({_VIEWS})"),
    ),
    Row("pos[j]", 10**6, spellings={_NUMEXPR: None}),
    Row("xp.add.at(pos, j, d)", 10**6, spellings=_SCATTER_ADDS),
    Row("(d * d).sum(axis=1)", 10**6, spellings=_in_numexpr("'sum(d * d, axis=1)'")),
    Row("Z[mask]", 10**6, spellings=_EAGER_ONLY),
    Row("Z[mask] = 2.0", 10**6, spellings=_EAGER_ONLY),
    Row("Z ** 2", 10**6),
    Row("a[lo:hi]", 1_000, title="a[lo:hi], with 0-d bounds", spellings=_EAGER_ONLY),
    Row(
        "for k in range(100): n = i[k]; i[k] = n // 2 if n % 2 == 0 else 3 * n + 1",
        1_000,
        title="a loop over single integers",
        spellings=_EAGER_ONLY,
    ),
]


def loops(row: Row, libraries: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    _let_malloc_reuse()
    cleanup.callback(OURS.xp.empty_cache)
    for library in libraries:
        if library.name in (_TORCH, _NUMEXPR):  # XLA takes all cores unasked
            use_threads(library, OURS.xp.get_num_threads(), cleanup)
    return {library.name: _loop(row, library) for library in libraries if row.source_for(library)}


def statement_of(row: Row, library: Library) -> tuple[str, dict[str, Any]]:
    """What to time, and the names that it needs."""
    source, arrays = row.source_for(library), operands(library, row.source, row.size)
    assert source is not None
    jit = jit_of(library)
    if jit is None or (library is OURS and row.under != "jit"):
        return source, arrays | {"xp": library.xp}
    listed = ", ".join(arrays)
    run = jit(eval(f"lambda {listed}: {source}", {"xp": library.xp}))
    return f"run({listed})" + ".block_until_ready()" * (library.name == JAX), arrays | {"run": run}


def _loop(row: Row, library: Library) -> Loop:
    """The operands are made in its first call, so that to list a case's loops costs nothing."""
    made = cache(lambda: loop_of(*statement_of(row, library)))
    scope = library.xp.fast_math if library is OURS and row.under == "fast_math" else nullcontext

    def loop(number: int) -> float:
        with scope():
            return made()(number)

    return loop


def _let_malloc_reuse() -> None:
    """glibc reuses blocks up to the size of the largest mapped one that it has freed.

    That stops at 32 MiB, so anything larger is mapped each time, as in any user's program.
    """
    np.empty(31 * 2**20, np.uint8)

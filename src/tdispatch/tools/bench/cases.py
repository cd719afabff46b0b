"""The one list of cases that `tdispatch bench` and `benchmarks/` run."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import tdispatch as td
from tdispatch.tools.bench import (
    at_best,
    jitted,
    large,
    linalg,
    open_kernels,
    own_operators,
    scanned_scripts,
    scripts,
    transforms,
)
from tdispatch.tools.bench.libraries import NUMPY, OURS, Library, use_threads
from tdispatch.tools.bench.operands import operands
from tdispatch.tools.bench.timing import Loop, loop_of


class Case(NamedTuple):
    """`loops(libraries, cleanup)` gives what to time, by name.

    The ratio is tdispatch's time, less that of "without" if there is one, to the `peer`'s.
    """

    group: str
    name: str
    loops: Callable[[list[Library], ExitStack], dict[str, Loop]]
    target: float | None
    peer: str = NUMPY.name
    warm_up: float = 0  # seconds, before each turn
    peak_bytes: Callable[[], int] | None = None  # measures ours, where memory is the point

    def ratio(self, seconds: dict[str, float]) -> float | None:
        if self.peer not in seconds:
            return None
        return (seconds[OURS.name] - seconds.get("without", 0)) / seconds[self.peer]


_SPECIALISTS = ("autograd", "numexpr")  # timed only for gradients, and only on large arrays


def _statement_loops(
    statement: str, size: int, libraries: list[Library], _cleanup: ExitStack
) -> dict[str, Loop]:
    loops, writes = {}, re.search(r"\] = |\+=", statement)
    for library in libraries:
        is_refused = library.name == "JAX" and writes  # its arrays are immutable
        if library.name not in _SPECIALISTS and not is_refused:
            names = operands(library, statement, size)
            loops[library.name] = loop_of(statement, names | {"xp": library.xp})

    def for_jax(library: Library) -> tuple[Any, Any]:
        arrays = operands(library, statement, size)
        return eval(f"lambda {', '.join(arrays)}: {statement}", {"xp": library.xp}), arrays.values()

    return at_best.added_to(loops, libraries, for_jax)


def _statements(group: str, size: int, targets: dict[str, float | None]) -> list[Case]:
    return [
        Case(group, text.replace("xp.", ""), partial(_statement_loops, text, size), target)
        for text, target in targets.items()
    ]


def _script_loops(
    script: Callable[..., Any], with_gradient: bool, libraries: list[Library], _cleanup: ExitStack
) -> dict[str, Loop]:
    loops = {}
    for library in libraries:
        if library.gradient if with_gradient else library.name not in _SPECIALISTS:
            run = (
                library.gradient(script)
                if with_gradient and library.gradient
                else partial(script, library.xp)
            )
            arrays = list(map(library.asarray, scripts.arrays_for(script)))
            loops[library.name] = loop_of("run(*arrays)", {"run": run, "arrays": arrays})

    def for_jax(library: Library) -> tuple[Any, Any]:
        scanned = partial(getattr(scanned_scripts, script.__name__), import_module("jax"))
        run = jitted.gradient_of(script, library) if with_gradient else scanned
        return run, map(library.asarray, scripts.arrays_for(script))

    return at_best.added_to(loops, libraries, for_jax)


def _recorded_loops(libraries: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    loops = _statement_loops("a + b", 8, [NUMPY], cleanup)
    for library in libraries:
        if library.name in (OURS.name, "PyTorch"):
            names = operands(library, "a + b", 8)
            loops[library.name] = loop_of("a + b", names | {"a": names["a"].requires_grad_()})
    return loops


def _scope_loops(
    make_scope: Callable[[], Any], _libraries: list[Library], cleanup: ExitStack
) -> dict[str, Loop]:
    plain = _statement_loops("a + b", 8, [OURS, NUMPY], cleanup)

    def within(number: int) -> float:
        with make_scope():
            return plain[OURS.name](number)

    return {OURS.name: within, "without": plain[OURS.name], NUMPY.name: plain[NUMPY.name]}


def _row_loops(_libraries: list[Library], _cleanup: ExitStack) -> dict[str, Loop]:
    def fill_rows(count: int) -> None:
        rate, rows = td.asarray(1e-4, requires_grad=True), td.ones((count, 8))
        for i in range(count - 1):
            rows[i + 1] = rows[i] + rate * rows[i]
        rows.sum().backward()

    sizes = {OURS.name: 10_000, "1,000": 1_000}
    return {name: loop_of("run(n)", {"run": fill_rows, "n": n}) for name, n in sizes.items()}


def _upsampling_loops(libraries: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    use_threads(OURS, 1, cleanup)  # as PyTorch does
    images = np.random.default_rng(0).standard_normal((8, 16, 64, 64), dtype=np.float32)
    loops = {}
    for library in libraries:
        if library.name in (OURS.name, "PyTorch"):
            op = (td if library is OURS else library.xp.ops.aten).upsample_nearest2d
            loops[library.name] = loop_of(
                "op(x, (128, 128))", {"op": op, "x": library.asarray(images)}
            )
    return loops


def _jitted(group: str, loops: Callable[..., Any], target: float | None, peer: str) -> list[Case]:
    return [
        Case(group, f"gradient of {script.__name__}", partial(loops, script), target, peer)
        for script in (*_SCRIPTS, scripts.chain)
    ]


_SMALL = {
    "a + b": 0.25,
    "xp.add(a, b)": 0.3,
    "a * 2.0": 0.2,
    "xp.sin(a)": 0.4,
    "a.sum()": 0.15,
    "m + r": 0.25,
    "m @ m": 0.3,
    "xp.zeros((8,))": 0.6,
    **dict.fromkeys(("a[1:5]", "a.reshape((2, 4))", "a[1]", "a[1] = 2.0", "m[1]"), 1),
    **dict.fromkeys(("m.T", "a[i]")),
}
_COMMON = (
    *("f * f", "i + i", "a + i", "m.T + m", "a < b", "xp.where(a > b, a, b)", "xp.exp(a)"),
    *("a ** 2", "a += 1e-9", "xp.sum(m, axis=0)", "xp.max(a)", "xp.mean(a)", "xp.linalg.norm(a)"),
    *("xp.concatenate([a, b])", "xp.stack([a, b])"),
)
_SIZED = (
    "a + b",
    "a * 2.0",
    "xp.sin(a)",
    "a.sum()",
    "m + r",
    "a < b",
    "xp.sum(m, axis=0)",
    "a * b + a",
)
_SCRIPTS = (scripts.rk4, scripts.kalman, scripts.n_body, scripts.network)
_TRANSFORMED = {  # the targets without `jit` and with it
    "a 2,000 x 6 Jacobian of three decays": (transforms.decays, 1, 1),
    "a 2,000 x 6 Jacobian of a damped wave": (transforms.wave, 1, 1),
    "256 per-example gradients": (transforms.per_example, 1, 2),
    "a Runge-Kutta step's Hessians at 100 states": (transforms.hessians, 0.5, 3),
}
_LINALG = {  # the loops, the target and the peer
    **{
        f"solve_triangular, {sides}, {order} order": (
            partial(linalg.triangular, ndim, order),
            1.2,
            linalg.SCIPY,
        )
        for ndim, sides in ((1, "a vector"), (2, "a matrix"))
        for order in "CF"
    },
    **{
        f"Gaussian process, {way.__name__}": (partial(linalg.process, way), 1, transforms.PYTORCH)
        for way in (linalg.by_solve_triangular, linalg.by_cho_solve, linalg.by_solve_and_slogdet)
    },
}
_OPEN: dict[str, tuple[Any, float | None, str]] = {  # likewise
    "added by a kernel for another dtype": (
        partial(open_kernels.passed_on, "float32"),
        1,
        open_kernels.TEN_NS,
    ),
    "added by a kernel that declines": (
        partial(open_kernels.passed_on, None),
        None,
        open_kernels.TEN_NS,
    ),
    **(
        {"added to SciPy's sparse A @ x": (open_kernels.sparse_product, 1, open_kernels.ONE_US)}
        if find_spec("scipy")
        else {}
    ),
    **{
        statement: (partial(open_kernels.function, statement), target, transforms.PYTORCH)
        for statement, target in {
            "Square.apply(x)": 0.5,
            "Square.apply(x).sum().backward()": None,
        }.items()
    },
}
_ADJOINT = transforms.Adjoint()

CASES = [
    Case(
        "dispatch", "a Python kernel that does nothing", own_operators.python_kernel, 2.5, "direct"
    ),
    Case("dispatch", "the same by custom_op", own_operators.custom_op, 3, "direct"),
    Case("dispatch", "a C kernel that does nothing", own_operators.native_kernel, 1.3, "direct"),
    Case("dispatch", "with 10,000 more operators", own_operators.crowded, None, "with few"),
    Case("dispatch", "added by the adapter, to a + b", own_operators.adapter, 1, "300 ns"),
    Case("dispatch", "added by a mode, to a + b", partial(_scope_loops, td.DispatchMode), 1.5),
    Case("dispatch", "added by the profiler, to a + b", partial(_scope_loops, td.profile), 0.5),
    *(Case(open_kernels.GROUP, name, *row) for name, row in _OPEN.items()),
    *_statements("small", 8, _SMALL | dict.fromkeys(_COMMON, 0.5)),
    *_statements("1,000 elements", 1_000, dict.fromkeys(_SIZED, 0.8)),
    *(
        Case(large.GROUP, row.name, partial(large.loops, row), row.target, warm_up=large.WARM_UP)
        for row in large.ROWS
    ),
    Case("upsampling", "(8, 16, 64, 64) float32, doubled", _upsampling_loops, 1, "PyTorch"),
    *(Case("scripts", f.__name__, partial(_script_loops, f, False), 0.5) for f in _SCRIPTS),
    Case("gradients", "w + b, recorded", _recorded_loops, 0.5),
    Case(
        "gradients",
        "100 steps of sin(z) * b + z",
        partial(_script_loops, scripts.chain, True),
        0.1,
        "PyTorch",
    ),
    *(
        Case("gradients", f.__name__, partial(_script_loops, f, True), 0.12, "PyTorch")
        for f in _SCRIPTS
    ),
    Case("gradients", "10,000 rows, one at a time", _row_loops, None, "1,000"),
    *(Case("linalg at 1,000", name, *row, linalg.WARM_UP) for name, row in _LINALG.items()),
    Case("jit", "a + b", jitted.addition, 1),
    *_jitted("jit", jitted.replays, 0.8, jitted.JAX),
    *_jitted("jit beside the plain call", jitted.replay_and_plain, 0.15, jitted.PLAIN),
    *_jitted("jit's first three calls", jitted.first_calls, None, jitted.JAX),
    *_jitted("jit's tracing", jitted.tracing, 5, jitted.PLAIN),
    Case("jit's tracing", "70,000 steps, with the passes", jitted.growth, None, jitted.TENTH),
    *(
        Case("transforms", name, partial(transforms.loops, job, False), target, transforms.PYTORCH)
        for name, (job, target, _) in _TRANSFORMED.items()
    ),
    Case(
        "transforms",
        "an adjoint of 1,000 steps, checkpointed",
        _ADJOINT.loops,
        1.5,
        jitted.PLAIN,
        peak_bytes=_ADJOINT.peak_bytes,
    ),
    *(
        Case("transforms under jit", name, partial(transforms.loops, job, True), target, jitted.JAX)
        for name, (job, _, target) in _TRANSFORMED.items()
    ),
]

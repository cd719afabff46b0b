"""A program as people read it."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from tdispatch._core.base.observers import current_observer
from tdispatch._core.jit.fused_runs import Fused
from tdispatch._core.jit.outcomes import put_back
from tdispatch._core.jit.steps import Buffer, Call, Step
from tdispatch._core.tensors.copying import clone
from tdispatch.errors import JitError
from tdispatch.library.sources import name_of
from tdispatch.tracing.arguments import Arguments
from tdispatch.tracing.reasons import Reason
from tdispatch.tracing.runs import Formulas, Run

_SHOWN = 24  # of the steps, and of the guards


class Listing(NamedTuple):
    name: str
    steps: list[str]
    traced: int  # the steps before the passes
    kernels: dict[str, int]  # the steps that call a whole kernel, by operator
    guards: list[str]
    arena_bytes: int
    constant_bytes: int

    def __repr__(self) -> str:
        kernels = ", ".join(f"{count} x {name}" for name, count in self.kernels.items())
        return "\n".join(
            [
                f"{self.name}: {len(self.steps):,} steps, of {self.traced:,} traced",
                f"bytes: {self.arena_bytes:,} of arena, {self.constant_bytes:,} of constants",
                f"whole kernels: {kernels or 'none'}",
                f"guards: {', '.join(_some(self.guards)) or 'none'}",
                *(f"  {line}" for line in _some(self.steps)),
            ]
        )


def _some(lines: list[str]) -> list[str]:
    if len(lines) <= _SHOWN + 1:
        return lines
    return [*lines[: _SHOWN - 4], f"... {len(lines) - _SHOWN:,} more", *lines[-4:]]


class _Names:
    """`in0` is the first input's memory, `c0` a constant and `t0` a temporary."""

    def __init__(self) -> None:
        self._names: dict[Buffer, str] = {}
        self._counts: Counter[str] = Counter()

    def of(self, buffer: Buffer, part: range | None = None) -> str:
        if buffer not in self._names:
            prefix = "c" if buffer.kind == "constant" else "t"
            self._names[buffer] = buffer.input_name or f"{prefix}{self._counts[prefix]}"
            self._counts[prefix] += not buffer.input_name
        if part is None or len(part) == buffer.nbytes:
            return self._names[buffer]
        return f"{self._names[buffer]}[{part.start}:{part.stop}]"

    def line(self, step: Any) -> str:
        if isinstance(step, Fused):
            lines = [self.line(part) for part in step.steps]
            return lines[0] if len(lines) == 1 else "\n    ".join(["block by block:", *lines])
        if isinstance(step, Call):
            return (
                f"call {_kernel_of(step)} on {', '.join(map(self.of, dict.fromkeys(step.reads)))}"
            )
        operands = step.operands()
        read = ", ".join(self.of(buffer, part) for buffer, part, reads, _ in operands if reads)
        written = ", ".join(self.of(buffer, part) for buffer, part, _, writes in operands if writes)
        counts = " x ".join(map(str, step.form.counts))
        return f"{written}{' = ' * bool(written)}{step.form.name}({read})  # {counts}"


def _kernel_of(call: Call) -> str:
    return name_of(call.function) if call.op is None else call.op.name


def listing_of(
    function: Callable[..., Any], args: Any, kwargs: Any, refusal: Callable[[Reason], str]
) -> Listing:
    if current_observer() is not None:
        raise JitError("program() can't be called from within a jitted function")
    formulas: Formulas = {}
    run = _undone_run(function, Arguments(args, kwargs), formulas)
    if not run.is_searched or (run.reason is not None and run.reason.may_pass):
        run = _undone_run(function, Arguments(args, kwargs), formulas)
    traced = len(run.trace.steps)
    program = None if run.is_stopped else run.program()
    if program is None:
        silent = f"{name_of(function)} just runs here, under a mode, the profiler or a layer"
        raise JitError(silent if run.reason is None else refusal(run.reason))
    names, steps = _Names(), run.trace.steps
    values = sum(isinstance(step, Step) and step.form.name == "guard" for step in steps)
    return Listing(
        name_of(function),
        [names.line(step) for step in steps],
        traced,
        dict(Counter(_kernel_of(step) for step in steps if isinstance(step, Call))),
        [f"{values} on values"] * bool(values) + list(dict.fromkeys(g.place for g in run.guards)),
        program.arena_bytes,
        program.constant_bytes,
    )


def _undone_run(function: Callable[..., Any], arguments: Arguments, formulas: Formulas) -> Run:
    run = Run(function, arguments, formulas)
    copies = [(tensor, clone(tensor)) for tensor in run.inputs]
    try:
        run.call([])
    finally:
        for tensor, copy in copies:
            put_back(tensor, copy)
    return run

"""One real run of a jitted function under a tracer, and whether it could be replayed."""

import sys
from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np

from tdispatch._core.base.keys import Device
from tdispatch._core.calls.dispatch import Operator
from tdispatch._core.jit import scalar_steps
from tdispatch._core.jit.guards import Guard
from tdispatch._core.jit.layouts import history_marks
from tdispatch._core.jit.programs import Program
from tdispatch._core.jit.replayer import gather_inputs
from tdispatch._core.jit.tracer import Tracer
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import wrap
from tdispatch.library.entries import Resolver
from tdispatch.library.sources import PACKAGE, Source, name_of
from tdispatch.tracing import limits, stand_ins
from tdispatch.tracing.arguments import Arguments
from tdispatch.tracing.captures import LimitError, Search
from tdispatch.tracing.reasons import Reason, users_line
from tdispatch.tracing.stored_stand_ins import recall

Formulas = dict[tuple[Operator, Device], object]
_FREE_UNDO = 1 << 16  # bytes that a replay may save, however little else it does
_UNDO_FOR_COST = 64  # and so many more for each element that it works on
_LOOKS_FOR_KERNEL = 200  # with more guards, only some calls are checked: tracing stays linear


class Run:
    """`formulas` holds the code of the users' derivatives that runs have met. It adds to them."""

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, formulas: Formulas
    ) -> None:
        self._function, self._arguments, self._formulas = function, arguments, formulas
        self.reason: Reason | None = None
        self.is_stopped = False  # with no reason, it is under a layer and nobody needs to know
        self.is_searched = True  # or else it met a formula that the search did not know of
        self.last_read: Source | None = None  # the user's line that last read a value
        self._frame: object = None
        self._search = self._searched()
        self.guards = tuple(self._search.guards) if self._search else ()
        found = gather_inputs(arguments.tensors, self.guards)
        if found is None:  # another thread has just changed something
            self.stop("changed state", "what it captures")
        self.inputs, self.layouts = found or ([], b"")
        if self._search and self._search.hazards.asks_identity:
            self.guards += self._search.guards_on_ids(self.inputs)
        self._captured = [guard.value if guard.is_input else None for guard in self.guards]
        self._settings = [guard for guard in self.guards if not (guard.is_input or guard.nbytes)]
        self._looks = limits.PLACES
        self._set_for_kernel: Guard | None = None

    def _searched(self) -> Search | None:
        roots: list[tuple[str, Any]] = [(name_of(self._function), self._function)]
        roots += [("a derivative", code) for code in self._formulas.values()]
        roots += [(type(value).__name__, value) for value in self._arguments.others]
        try:
            return Search(roots)
        except LimitError as error:
            self.stop(*error.args)
        except RecursionError:
            self.stop("places")
        return None

    @property
    def filters_warnings(self) -> bool:
        return self._search is not None and self._search.hazards.filters_warnings

    def meet(self, op: Operator, device: Device) -> None:
        """A tracer sees through the user's functions at Autograd's key and vmap's."""
        if (op, device) not in self._formulas:
            kernels = Resolver(op).seen_through(device.backend.name)
            self._formulas[op, device] = tuple(kernel.build for kernel in kernels)
            self.is_searched = False

    def note_read(self) -> bool:
        """Whether it is the user's own code that reads. A formula's reads nearly always agree."""
        self.last_read = users_line(self._frame) or self.last_read
        frame = sys._getframe(1)
        while frame.f_back is not None and frame.f_globals is vars(stand_ins):
            frame = frame.f_back
        return not frame.f_code.co_filename.startswith(PACKAGE)

    def before_kernel(self) -> None:
        """Notice what the function has set for now, as by `with`: in a replay it would not be."""
        self._looks += _LOOKS_FOR_KERNEL
        if self._looks >= len(self._settings) and self._set_for_kernel is None:
            self._looks -= len(self._settings)
            self._set_for_kernel = next((guard for guard in self._settings if not guard()), None)

    def stop(self, *reason: Any) -> None:
        if not self.is_stopped and reason:
            source = None if self._frame is None else users_line(self._frame)
            self.reason = Reason(reason[0], reason[1:], source)
        self.is_stopped = True

    def call(self, outcomes: list[Any]) -> Any:
        """The function's result. `outcomes` are those of the users' kernels in a failed replay."""
        arguments, self._frame = self._arguments, sys._getframe()
        numbers = wrap(np.array(arguments.floats, np.float64))
        tracer = Tracer(self, self.inputs, numbers, outcomes, limits.STEPS)
        self.trace, self.foreign = tracer.trace, tracer.memory.foreign
        if self.is_stopped:
            tracer.stop()
        marks = self._histories()
        try:
            try:
                result = tracer.observe(lambda: self._call_traced(tracer, numbers))
            finally:
                self._frame, changed = None, arguments.write_back()
            if changed is not None:
                self.stop("changed argument", changed.__name__)
            if not all(map(_are_same, marks, self._histories())):
                self.stop("history")
            self._check_captures()
            if self.is_stopped:
                tracer.stop()
            lasting = self._search.found if self._search else {}
            exported = arguments.hosts.results
            tracer.finish(result, arguments.gives_arrays, exported, arguments.passed, lasting)
            result = arguments.result_of(result)
        finally:
            arguments.forget_passed()
            left = [ref(stand_in) for stand_in in tracer.close()]
            recall([stand_in for alive in left if (stand_in := alive()) is not None])
        return result

    def _call_traced(self, tracer: Tracer, numbers: Tensor) -> Any:
        floats: list[Any] = self._arguments.floats
        if self._search is not None and not tracer.stopped:
            for array in self._search.arrays:
                tracer.expose(array)
            cells = [scalar_steps.argument_cell(tracer, numbers, i) for i in range(len(floats))]
            # With stand-ins in it, a list that is captured too would be another one.
            is_shared = self._arguments.containers.keys() & self._search.found.keys()
            if is_shared or self._search.hazards.is_fussy:
                for cell in cells:
                    tracer.guard(cell)
            else:
                floats = [
                    stand_ins.Float(*pair, tracer) for pair in zip(floats, cells, strict=True)
                ]
        return self._arguments.call(self._function, floats)

    def _histories(self) -> list[tuple[Any, ...]]:
        """A tensor that was made of an array is the run's own."""
        return [history_marks(x) for x in self.inputs if id(x) not in self._arguments.hosts.arrays]

    def _check_captures(self) -> None:
        if self._search is None or self.is_stopped:
            return
        hazard = self._search.hazards.found()
        if hazard is not None:
            self.stop(hazard.kind, *hazard.details)
        for guard, tensor in zip(self.guards, self._captured, strict=True):
            if not guard() or (guard.is_input and guard.value is not tensor):
                self.stop("changed state", guard.place)
        if self._set_for_kernel is not None:
            self.stop("kernel's state", self._set_for_kernel.place)

    def program(self) -> Program | None:
        """Runs the passes. None, with a reason, if a replay would cost too much."""
        program = Program(self.trace, self.guards, self.layouts)
        program.warns &= not self.filters_warnings  # a replay would warn outside its filter
        if program.nbytes + program.arena_bytes + program.kept_bytes > limits.BYTES:
            self.stop("bytes")
        elif program.undo_bytes > _FREE_UNDO + _UNDO_FOR_COST * program.cost:
            self.stop("undo")
        return None if self.is_stopped else program


def _are_same(first: Any, second: Any) -> bool:
    return len(first) == len(second) and all(
        a is b or (type(a) is int and a == b) for a, b in zip(first, second, strict=True)
    )

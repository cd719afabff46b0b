"""A trace after its passes, in the form that a replay runs: stages of instructions and one call.

In place of the call, a stage may end with one run of large steps.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy

from tdispatch._core.jit.arena import place_buffers
from tdispatch._core.jit.dead_steps import drop_dead_steps
from tdispatch._core.jit.device_aliases import skip_device_aliases
from tdispatch._core.jit.device_fusion import fuse_on_devices
from tdispatch._core.jit.folding import fold_constants
from tdispatch._core.jit.forwarding import forward_copies
from tdispatch._core.jit.fusion import fuse
from tdispatch._core.jit.pieces import read_pieces
from tdispatch._core.jit.repeats import merge_repeats

from tdispatch._core.jit.fused_runs cimport Fused
from tdispatch._core.jit.instructions cimport encode
from tdispatch._core.jit.steps cimport (
    CONSTANT,
    INPUT,
    RETURNED,
    TEMPORARY,
    Buffer,
    Form,
    Step,
    Trace,
    buffer_of,
    writes,
)
from tdispatch._core.jit.templates cimport slots_in
from tdispatch._core.tensors.storage cimport LARGE

cdef enum:
    # In units of one element's arithmetic.
    STEP_COST = 8
    WORTH_THE_GIL = 1 << 13  # taking it back may mean waiting for another thread's turn to end
    BETWEEN_SIGNALS = 1 << 24

cdef tuple PASSES = (
    fold_constants, forward_copies, merge_repeats, drop_dead_steps, read_pieces,
    skip_device_aliases, fuse_on_devices, fuse,
)


@cython.final
cdef class Stage:
    """Allocate the tensors that are due, run instructions, make a call, and let go of the rest."""

    def __cinit__(self, Py_ssize_t first):
        self.first = self.end = first
        self.allocations, self.releases = [], []


@cython.final
@cython.binding(False)
cdef class Program:
    """Runs the passes on `trace`. `layouts` is what `guards` and the inputs' overlaps come to."""

    def __cinit__(self, Trace trace not None, tuple guards not None, bytes layouts not None):
        for shorten in PASSES:
            shorten(trace)
        self.arena_bytes, constant_bytes = place_buffers(trace)
        self.guards, self.layouts, self.warns = guards, layouts, trace.warns
        self.result, self.slots = trace.result, trace.slots
        self.instructions = <Instruction*>PyMem_Malloc(len(trace.steps) * sizeof(Instruction))
        self.starts = <Start*>PyMem_Malloc(len(trace.starts) * sizeof(Start))
        if self.instructions == NULL or self.starts == NULL:
            raise MemoryError
        for slot, distance in trace.starts:
            self.starts[self.start_count] = Start(slot, distance)
            self.start_count += 1
        gather_constants(self, trace, constant_bytes)
        plan_stages(self, trace)
        plan_undoing(self, trace)

    def __dealloc__(self):
        PyMem_Free(self.instructions)
        PyMem_Free(self.starts)

    def fits(self, bytes layouts):
        """Whether it would be tried now, on inputs with these layouts."""
        return layouts == self.layouts and all([guard() for guard in self.guards])

    @property
    def constant_bytes(self):
        return len(self.constants) - 64

    @property
    def nbytes(self):
        """About what it holds between calls."""
        own = len(self.forms) * (sizeof(Instruction) + 8) + (len(self.stages) + self.links) * 1024
        return own + len(self.constants) + sum([guard.nbytes for guard in self.guards])


cdef int gather_constants(Program self, Trace trace, Py_ssize_t nbytes) except -1:
    cdef Buffer buffer
    self.constants = bytearray(nbytes + 64)
    self.constants_start = <char*>((<size_t><char*>self.constants + 63) & ~63)
    for buffer in trace.buffers:
        if buffer.origin == CONSTANT and buffer.first >= 0:
            memcpy(self.constants_start + buffer.offset, <char*>buffer.content, buffer.nbytes)
    return 0


cdef int plan_stages(Program self, Trace trace) except -1:
    cdef Stage stage = Stage(0)
    cdef Buffer buffer
    cdef Py_ssize_t cost = 0
    cdef list stage_at = []
    cdef dict last_use = {}  # of each slot that holds a tensor off the CPU
    # A stage holds all its tensors at once, so a large one's first use begins a new stage.
    cdef set openings = {
        buffer.first for buffer in trace.buffers
        if buffer.origin == TEMPORARY and buffer.nbytes >= LARGE
    }
    self.stages, self.forms = [stage], []
    for step in trace.steps:
        if stage.call is not None or stage.run is not None or cost > BETWEEN_SIGNALS or (
            cost and len(stage_at) in openings
        ):
            stage, cost = Stage(stage.end), 0
            self.stages.append(stage)
        stage_at.append(stage)
        if type(step) is Call:
            stage.call = step
            used = slots_in(stage.call.results, slots_in(stage.call.arguments, []))
            last_use.update(dict.fromkeys(used, stage))
        elif type(step) is Fused:
            stage.run = (<Fused>step).settled()
            self.cost += sum([(<Form>form).cost for form in stage.run.forms])
            self.links += len(stage.run.forms)
        else:
            encode(&self.instructions[stage.end], <Step>step)
            self.forms.append((<Step>step).form)
            cost += STEP_COST + (<Step>step).form.cost
            self.cost += STEP_COST + (<Step>step).form.cost
            stage.end, stage.is_long = stage.end + 1, cost > WORTH_THE_GIL
    for buffer in trace.buffers:
        if buffer.first >= 0 and buffer.boxed and buffer.origin in (TEMPORARY, RETURNED):
            if buffer.origin == TEMPORARY:
                stage = stage_at[buffer.first] if buffer.first < len(stage_at) else self.stages[-1]
                stage.allocations.append((buffer.slot, buffer.nbytes))
            if buffer.last < len(stage_at):
                (<Stage>stage_at[buffer.last]).releases.append(buffer.slot)
    last_use.update(dict.fromkeys(slots_in(self.result, [])))
    for slot, stage in last_use.items():
        if stage is not None and slot >= trace.first_own_slot:
            stage.releases.append(slot)
    return 0


cdef int plan_undoing(Program self, Trace trace) except -1:
    """What a replay saves, so that after a failure the real run finds all as it was."""
    cdef Buffer buffer
    cdef Step step
    cdef Call call
    cdef list spans = [], users_calls = []
    for item in trace.steps:
        if type(item) is Call:
            call = item
            spans += [
                (buffer.slot, low, high) for buffer, low, high in call.writes
                if buffer.origin == INPUT
            ]
            self.cost += sum([high - low for _, low, high in call.writes]) // 8
            if call.is_users:
                users_calls.append(call)
            continue
        for step in (<Fused>item).steps if type(item) is Fused else (item,):
            spans += spans_written(step)
    for call in users_calls:
        call.has_company = len(users_calls) > 1
        plan_keeping(self, trace, call)
    self.writes = []
    for slot, low, high in sorted(spans):
        if self.writes and self.writes[-1][0] == slot and low <= self.writes[-1][2]:
            _, low, earlier = self.writes.pop()
            high = max(high, earlier)
        self.writes.append((slot, low, high))
    self.undo_bytes = sum([high - low for _, low, high in self.writes])
    groups = [trace.groups[slot] for slot, _, _ in self.writes]
    self.written = sorted(trace.written_inputs.union(*groups))
    return 0


cdef list spans_written(Step step):
    """Of the inputs."""
    cdef int i
    return [
        (
            buffer_of(step, i).slot,
            step.offsets[i] + step.form.low[i],
            step.offsets[i] + step.form.high[i],
        )
        for i in range(step.form.work.operands)
        if writes(step, i) and buffer_of(step, i).origin == INPUT
    ]


cdef int plan_keeping(Program self, Trace trace, Call call) except -1:
    """The outcome of a user's kernel is kept until the replay ends."""
    cdef Buffer buffer
    call.keeps_copies = trace.writes_elsewhere
    for buffer in call.reads:
        if buffer.origin == RETURNED and not buffer.marked:
            call.keeps_copies |= buffer.writers > 0
            self.kept_bytes += buffer.nbytes
            buffer.marked = True
    self.kept_bytes += sum([high - low for _, low, high in call.writes])
    return 0

"""A pass: steps that read only constants run once, here, and what they write is a constant too."""

from tdispatch._core.base.capi cimport fp_clear, fp_errors
from tdispatch._core.jit.executor cimport run_nest, watched_in
from tdispatch._core.jit.steps cimport (
    CONSTANT,
    TEMPORARY,
    Buffer,
    Call,
    Step,
    Trace,
    buffer_of,
    has_several_results,
    writes,
)
from tdispatch._core.jit.versions cimport writes_into

cdef enum:
    LARGEST = 1 << 12  # bytes. A larger one is sooner filled again than fetched


def fold_constants(Trace trace not None):
    cdef Buffer buffer
    cdef list kept = []
    trace.clear_notes()
    for buffer in trace.buffers:
        buffer.marked = buffer.origin == TEMPORARY and not buffer.escapes
        buffer.marked &= buffer.nbytes <= LARGEST
    for step in trace.steps:
        if type(step) is Call:
            for buffer in (<Call>step).reads:
                buffer.marked = False
        elif run_now(<Step>step) and not (<Step>step).form.work.writes:
            continue  # a guard that always holds
        kept.append(step)
    trace.steps = kept


cdef bint run_now(Step step) except -1:
    """A buffer is `marked` while all its writers have run here and no other step has read it.

    With its last writer it becomes a constant, and then all of those are dead.
    """
    cdef Buffer buffer
    cdef char* pointers[4]
    cdef int i, operands = step.form.work.operands
    cdef bint runs = not has_several_results(step)  # only one of them might become a constant
    for i in range(operands):
        buffer = buffer_of(step, i)
        runs &= buffer.origin == CONSTANT or (buffer.marked and writes_into(step, buffer))
    if runs:
        for i in range(operands):
            buffer = buffer_of(step, i)
            if buffer.content is None:
                buffer.content = bytearray(buffer.nbytes)
            pointers[i] = <char*>buffer.content + step.offsets[i]
        fp_clear()
        run_nest(step.form.work, pointers)
        runs = not fp_errors() & watched_in(step.form)
    for i in range(operands):
        buffer = buffer_of(step, i)
        buffer.marked &= runs
        buffer.writers -= writes(step, i)
        if buffer.marked and not buffer.writers:
            buffer.origin = CONSTANT
    return runs

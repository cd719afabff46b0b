"""A pass: drop the steps whose results nothing reads. A write, a call and a check stay."""

from tdispatch._core.jit.steps cimport (
    CONSTANT,
    Buffer,
    Call,
    Step,
    Trace,
    buffer_of,
    is_private,
    reads,
    writes,
)


def drop_dead_steps(Trace trace not None):
    cdef Buffer buffer
    cdef list kept = []
    cdef int i
    trace.clear_notes()
    for step in reversed(trace.steps):
        if type(step) is Call:
            for buffer in (<Call>step).reads:
                buffer.marked = True
        elif is_needed(<Step>step):
            for i in range((<Step>step).form.work.operands):
                buffer = buffer_of(<Step>step, i)
                buffer.marked |= reads(<Step>step, i)
        else:
            continue
        kept.append(step)
    kept.reverse()
    trace.steps = kept


cdef bint is_needed(Step step) noexcept:
    """A buffer is `marked` once a later step reads it."""
    cdef Buffer buffer
    cdef bint needed = step.form.work.fails or step.form.errstate.raises
    cdef int i
    for i in range(step.form.work.operands):
        buffer = buffer_of(step, i)
        if writes(step, i) and buffer.origin == CONSTANT:
            return False  # it has been folded
        needed |= writes(step, i) and (buffer.marked or not is_private(buffer))
    return needed

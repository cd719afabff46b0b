"""A pass: large steps over the same elements become one run, which goes block by block.

That reorders their work, so it is allowed only where each element depends on itself alone: any two
uses of memory of which one writes are of the same elements in the same order, or do not meet.
Other steps move ahead of the runs that they do not depend on, and so leave them open.
"""

cimport cython
from libc.stdlib cimport llabs

from tdispatch._core.base.capi cimport lowest_bit
from tdispatch._core.base.observers cimport (
    ELEMENTS,
    IDEMPOTENT,
    PAIRWISE,
    PAIRWISE_COMPLEX,
    WRAPPING,
    Work,
)
from tdispatch._core.jit.fused_runs cimport Use, fused
from tdispatch._core.jit.steps cimport (
    RETURNED,
    Buffer,
    Call,
    Form,
    Step,
    Trace,
    buffer_of,
    is_private,
    reads,
    writes,
)
from tdispatch._core.threads.sweeps cimport (
    MOST_LINKS,
    SMALL,
    SWEEP_AXES,
    Link,
    Sweep,
    as_sweep,
    elements_of,
)

cdef enum:
    OPEN_RUNS = 4  # at once, which keeps this pass linear
    WIDE_BAND = 256  # totals that lie side by side, and are enough for two threads


@cython.final
cdef class Draft:
    """A run that later steps may yet join."""

    cdef list steps
    cdef list uses  # for each step, one for each operand
    cdef dict by_buffer
    cdef list cuts  # the numbers of elements after which some step's axis ends, in order
    cdef bint is_closed


def fuse(Trace trace not None):
    cdef list done = [], drafts = []
    cdef Buffer buffer
    cdef int i
    trace.clear_notes()
    if not any([is_swept(<Form>form) for form in trace.forms.values()]):
        return
    for step in trace.steps:
        if type(step) is Call:
            done += [*drafts, step]
            drafts = []
            for buffer in (<Call>step).reads:
                buffer.version += 1
            continue
        for i in range((<Step>step).form.work.operands):
            buffer = buffer_of(<Step>step, i)
            buffer.version += 1  # which here counts its uses
        if drafts or is_swept((<Step>step).form):
            place(<Step>step, drafts, done)
        else:
            done.append(step)
    trace.steps = [
        fused((<Draft>item).steps, (<Draft>item).uses, (<Draft>item).cuts)
        if type(item) is Draft else item
        for item in done + drafts
    ]


cdef inline bint is_swept(Form form) noexcept:
    cdef Sweep sweep
    cdef Link link
    return as_sweep(form.work, &sweep, &link)


cdef int place(Step step, list drafts, list done) except -1:
    """In the last run that it can join, or else as early as it may be."""
    cdef Draft other, own = draft_of(step)
    cdef Py_ssize_t position = len(drafts)
    while position:
        other = drafts[position - 1]
        if join(other, own):
            return 0
        if conflicts(other, own, False):
            break
        position -= 1
    if own.cuts is None:
        done += [*drafts[:position], step]
        del drafts[:position]
    elif len(drafts) == OPEN_RUNS:
        done += drafts
        drafts[:] = [own]
    else:
        drafts.insert(position, own)
    return 0


cdef Draft draft_of(Step step):
    """Of this step alone. It has no `cuts` unless the step is swept."""
    cdef Draft draft = Draft.__new__(Draft)
    cdef Work* work = step.form.work
    cdef Sweep sweep
    cdef Link link
    cdef Use use
    cdef list axes = []
    cdef int i, axis
    draft.steps, draft.uses, draft.by_buffer = [step], [[]], {}
    draft.is_closed = work.splits != ELEMENTS or elements_of(work) <= SMALL
    if as_sweep(work, &sweep, &link):
        axes = list(range(sweep.axes))
        if not draft.is_closed:  # as its result lies, whatever order was quickest for it alone
            i = lowest_bit(work.writes) if work.writes else 0
            by_stride = sorted([(llabs(link.strides[axis][i]), axis) for axis in axes])
            axes = [axis for _, axis in by_stride]
        draft.cuts = [1]
        for axis in axes:
            draft.cuts.append(draft.cuts[-1] * sweep.dims[axis])
    for i in range(work.operands):
        use = Use.__new__(Use)
        use.buffer, use.reads, use.writes = buffer_of(step, i), reads(step, i), writes(step, i)
        use.low, use.high = step.offsets[i] + step.form.low[i], step.offsets[i] + step.form.high[i]
        use.item = step.offsets[i] + work.low[i], step.offsets[i] + work.high[i]
        use.axes = merged([(sweep.dims[axis], link.strides[axis][i]) for axis in axes])
        draft.uses[0].append(use)
        draft.by_buffer.setdefault(use.buffer, []).append(use)
    return draft


cdef list merged(list axes):
    cdef list fewer = []
    for count, stride in axes:
        if fewer and stride == fewer[-1][0] * fewer[-1][1]:
            fewer[-1] = fewer[-1][0] * count, fewer[-1][1]
        elif count > 1:
            fewer.append((count, stride))
    return fewer


cdef bint join(Draft run, Draft step) except -1:
    if run.is_closed or step.cuts is None or step.cuts[-1] != run.cuts[-1]:
        return False
    if len(run.steps) == MOST_LINKS or (step.is_closed and not can_end_a_run(step.steps[0])):
        return False
    cdef list cuts = sorted({*run.cuts, *step.cuts})
    if len(cuts) > SWEEP_AXES + 1 or any([outer % inner for inner, outer in zip(cuts, cuts[1:])]):
        return False
    if conflicts(run, step, True):
        return False
    run.steps += step.steps
    run.uses += step.uses
    run.cuts, run.is_closed = cuts, step.is_closed
    for buffer, uses in step.by_buffer.items():
        run.by_buffer.setdefault(buffer, []).extend(uses)
    return True


cdef bint can_end_a_run(Step step) noexcept:
    """A reduction that takes its terms block by block, and does not keep the run to one thread."""
    cdef Work* work = step.form.work
    cdef int axis
    if work.splits not in (PAIRWISE, PAIRWISE_COMPLEX, WRAPPING, IDEMPOTENT):
        return False
    for axis in range(work.outer):
        if work.axes[axis].strides[0]:
            return True
    return work.sizes[0] >= WIDE_BAND if work.steps[0] else not work.outer


cdef bint conflicts(Draft run, Draft step, bint in_step) except -1:
    """Whether order matters. `in_step`: both go over their elements together."""
    cdef Use use, other
    cdef Buffer buffer
    for use in step.uses[0]:
        for other in run.by_buffer.get(use.buffer, ()):
            if (use.writes or other.writes) and use.low < other.high and other.low < use.high:
                if not (in_step and use.is_like(other)):
                    return True
        if is_private(use.buffer):
            continue
        for buffer, others in run.by_buffer.items():  # what a kernel returned may be on any memory
            if buffer is not use.buffer and RETURNED in (buffer.origin, use.buffer.origin):
                if not is_private(buffer) and any([use.writes or other.writes for other in others]):
                    return True
    return False

"""A pass: large steps over the same elements become one run, which goes block by block.

That reorders their work, so it is allowed only where each element, or each short row, depends on
itself alone: any two uses of memory of which one writes are of the same elements in the same order,
or do not meet. Other steps move ahead of the runs that they do not depend on, or wait behind, and
so leave them open. A fill waits for the first step that needs it.
"""

from tdispatch._core.base.capi cimport lowest_bit
from tdispatch._core.base.observers cimport (
    COPY,
    GUFUNC,
    IDEMPOTENT,
    PAIRWISE,
    PAIRWISE_COMPLEX,
    WRAPPING,
    Work,
)
from tdispatch._core.jit.boxes cimport LONG_LINE
from tdispatch._core.jit.drafts cimport (
    Draft,
    Member,
    Use,
    as_part_of_target,
    draft_of,
    is_swept,
    may_have_window,
    once_for_each_row,
)
from tdispatch._core.jit.fused_runs cimport fused
from tdispatch._core.jit.steps cimport (
    CONSTANT,
    RETURNED,
    TEMPORARY,
    Buffer,
    Call,
    Step,
    Trace,
    buffer_of,
    is_private,
)
from tdispatch._core.threads.sweeps cimport (
    LONGEST_ROW,
    MOST_LINKS,
    MOST_TOTALS,
    SWEEP_AXES,
    elements_of,
)

cdef enum:
    # These two keep this pass linear.
    OPEN_DRAFTS = 8
    MOST_WAITING = 128  # steps in one draft
    WIDE_BAND = 256  # totals that lie side by side, and are enough for two threads
    MOST_PARTS = 32  # of a buffer that a run puts together. Each is looked at for every block


def fuse(Trace trace not None):
    cdef list done = [], drafts = []
    cdef dict fills = {}
    cdef Buffer buffer
    cdef int i
    trace.clear_notes()
    cdef list large = [step for step in trace.steps if type(step) is Step and is_swept(<Step>step)]
    if not large:
        return
    cdef set assembled = {target_of(<Step>step) for step in large if is_largest_part(<Step>step)}
    for step in [*trace.steps, None]:
        if type(step) is not Step:
            for fill in fills.values():
                place(draft_of(<Step>fill), drafts, done)
            done += [*drafts, step]
            drafts, fills = [], {}
            for buffer in () if step is None else (<Call>step).reads:
                buffer.version += 1
            continue
        for i in range((<Step>step).form.work.operands):
            buffer = buffer_of(<Step>step, i)
            buffer.version += 1  # which here counts its uses
        if is_first_fill(<Step>step):
            fills[target_of(<Step>step)] = step
        elif drafts or fills or is_swept(<Step>step) or target_of(<Step>step) in assembled:
            own = best_draft(<Step>step, drafts, assembled)
            place(with_fills(own, fills, drafts, done), drafts, done, trace.warns)
        else:
            done.append(step)
    trace.steps = []
    for item in done[:-1]:
        trace.steps += finished(<Draft>item) if type(item) is Draft else [item]


cdef inline Buffer target_of(Step step):
    return buffer_of(step, lowest_bit(step.form.work.writes)) if step.form.work.writes else None


cdef bint is_first_fill(Step step) except -1:
    if step.form.work.kind != COPY or buffer_of(step, 0).origin != CONSTANT:
        return False
    return target_of(step).origin == TEMPORARY and target_of(step).version == 1 and is_swept(step)


cdef bint is_largest_part(Step step) except -1:
    """Whether it writes most of a temporary, in long lines, and a few others write the rest."""
    cdef Work* work = step.form.work
    cdef Buffer target = target_of(step)
    if not may_have_window(work) or target.origin != TEMPORARY or target.writers > MOST_PARTS:
        return False
    cdef Py_ssize_t itemsize = work.high[work.operands - 1], nbytes = elements_of(work) * itemsize
    if work.steps[work.operands - 1] != itemsize or work.sizes[0] < LONG_LINE:
        return False
    return nbytes < target.nbytes <= 2 * nbytes


cdef Draft best_draft(Step step, list drafts, set assembled):
    """A part goes with the rest of its buffer, unless it is just where a run's result is put."""
    cdef Draft run, part, own = draft_of(step)
    cdef Buffer target = target_of(step)
    if own.cuts is None or target not in assembled or not may_have_window(step.form.work):
        return own
    if len(<list>own.by_buffer[target]) == 1:
        for run in drafts:
            if run.cuts is not None and run.cuts[-1] == own.cuts[-1] and feeds(run, own):
                return own
    part = as_part_of_target(step)
    return own if part is None or part.cuts[-1] == own.cuts[-1] else part


cdef Draft with_fills(Draft own, dict fills, list drafts, list done):
    """After the fills that it needs. Those that can't be in one run with it are placed now."""
    cdef Draft fill, wider
    for buffer in list(own.by_buffer):
        if buffer not in fills:
            continue
        wider = fill = draft_of(<Step>fills.pop(buffer))
        if own.row > 1 and fill.cuts[-1] * own.row == own.cuts[-1]:
            wider = once_for_each_row(fill, own.row)
        if not own.is_small and own.cuts is not None and join(wider, own):
            own = wider
        else:
            place(fill, drafts, done)
    return own


cdef int place(Draft own, list drafts, list done, bint stays_last=False) except -1:
    """In the last run that it can join, at best one with its operands. Or as early as it may be.

    Steps that give warnings must give them in order, so each of those `stays_last`.
    """
    cdef Draft other
    cdef Py_ssize_t position = len(drafts)
    while position and not stays_last and not conflicts(<Draft>drafts[position - 1], own, False):
        position -= 1
    cdef list runs = [] if own.cuts is None else drafts[max(position - 1, 0):][::-1]
    cdef list near = [other for other in runs if other.by_buffer.keys() & own.by_buffer.keys()]
    for other in near + [other for other in runs if other not in near]:
        if other.cuts is not None and (join(other, own) or join_by_rows(other, own)):
            return 0
    if own.cuts is None or own.is_small:
        own.cuts = None
        if not position:
            done.append((<Member>own.members[0]).step)
            return 0
        for other in drafts[position - 1:position + 1]:
            if other.cuts is None and len(other.members) < MOST_WAITING:
                return other.add(own.members)
    drafts.insert(position, own)
    while drafts and (len(drafts) > OPEN_DRAFTS or (<Draft>drafts[0]).cuts is None):
        done.append(drafts.pop(0))
    return 0


cdef list finished(Draft draft):
    """Windows are of use only to a run of several large steps."""
    cdef Member member
    cdef list large = [member for member in draft.members if is_swept(member.step)]
    if draft.cuts is None:
        return [member.step for member in draft.members]
    if len(large) > 1:
        return [fused(draft)]
    return [
        fused(draft_of(member.step)) if member in large else member.step for member in draft.members
    ]


cdef bint join(Draft run, Draft later) except -1:
    cdef Member member
    if run.is_closed or later.cuts[-1] != run.cuts[-1]:
        return False
    if len(run.members) + len(later.members) > MOST_LINKS:
        return False
    cdef Py_ssize_t row = max(run.row, later.row), totals = run.totals + later.totals
    if (row > 1) + (totals > 0) + later.is_closed > 1 or totals > MOST_TOTALS:
        return False  # each of these has its own way to cut the elements into blocks
    if later.is_closed and not can_end_a_run((<Member>later.members[-1]).step):
        return False
    cdef list cuts = sorted({*run.cuts, *later.cuts})
    if len(cuts) > SWEEP_AXES + 1 or any([outer % inner for inner, outer in zip(cuts, cuts[1:])]):
        return False
    for member in later.members + (run.members if cuts != run.cuts else []):
        if member.window_by(cuts) is None:
            return False
    if conflicts(run, later, True):
        return False
    run.add(later.members)
    run.cuts, run.row, run.totals, run.is_closed = cuts, row, totals, later.is_closed
    return True


cdef bint join_by_rows(Draft run, Draft later) except -1:
    """Steps that go on from a row's sum have one element for each of the run's rows."""
    row, rest = divmod(run.cuts[-1], later.cuts[-1])
    if rest or not 1 < row <= run.row or row * later.row > LONGEST_ROW:
        return False
    return feeds(run, later) and join(run, once_for_each_row(later, row))


cdef bint feeds(Draft run, Draft later) except -1:
    cdef Use use
    return any([use.writes for buffer in later.by_buffer for use in run.by_buffer.get(buffer, ())])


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


cdef bint conflicts(Draft run, Draft later, bint in_step) except -1:
    """Whether order matters. `in_step`: both go over their elements together."""
    cdef Use use, other
    cdef Buffer buffer
    # LAPACK may never return from the values that an earlier guard keeps from it.
    if run.may_fail and (<Member>later.members[0]).step.form.work.kind == GUFUNC:
        return True
    for use in [use for uses in later.by_buffer.values() for use in uses]:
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

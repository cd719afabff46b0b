"""How a step lies among the elements of a run, so that `fusion` can tell what goes together.

Most steps have one item for each element. Two kinds have a window of them: a step that writes a
part of its target, as the pieces of `roll` do, and one that has an item for each row.
"""

cimport cython
from libc.stdlib cimport llabs

from tdispatch._core.base.capi cimport lowest_bit
from tdispatch._core.base.dtypes cimport FLOAT32, FLOAT64
from tdispatch._core.base.observers cimport (
    COPY,
    ELEMENTS,
    IDEMPOTENT,
    PAIRWISE,
    PAIRWISE_COMPLEX,
    UFUNC,
    WRAPPING,
)
from tdispatch._core.jit.boxes cimport Box, axes_of, box_of, strides_of
from tdispatch._core.jit.steps cimport buffer_of, reads, writes
from tdispatch._core.threads.sweeps cimport (
    LONGEST_ROW,
    SMALL,
    SWEEP_AXES,
    Link,
    Sweep,
    as_sweep,
    elements_of,
)

cdef set ARITHMETIC = {b"add", b"subtract", b"multiply", b"divide", b"negative"}


@cython.final
cdef class Use:
    """An operand of a step, in the order in which its run goes over the elements."""

    cdef bint is_like(self, Use other) except -1:
        if self.is_total or other.is_total:
            return False
        return self.origin == other.origin and self.item == other.item and self.axes == other.axes

    cdef Py_ssize_t stride_after(self, Py_ssize_t elements) except? -1:
        """Of an axis that steps over so many elements."""
        cdef Py_ssize_t count, stride
        for count, stride in self.axes:
            if elements < count:
                return stride * elements
            elements //= count
        return 0


@cython.final
cdef class Member:
    """A step in a run."""

    cdef list window_by(self, list cuts):
        """Its (first, end) along each axis of a run with these cuts. None if that is no box."""
        cdef Py_ssize_t size, count = 1, first = 0, end = 1
        cdef list found = []
        later = iter(self.window)
        for inner, outer in zip(cuts, cuts[1:]):
            size = outer // inner
            while count == 1 and size > 1:
                count, first, end = next(later)
            if first % size == 0 and end % size == 0:
                found.append((0, size))
            elif first // size == (end - 1) // size:
                found.append((first % size, (end - 1) % size + 1))
            else:
                return None
            count, first, end = count // size, first // size, (end - 1) // size + 1
        return found


@cython.final
cdef class Draft:
    """A run that later steps may yet join. Without cuts, small steps that wait for one to end."""

    def __cinit__(self):
        self.members, self.by_buffer, self.row = [], {}, 1

    cdef int add(self, list members) except -1:
        cdef Member member
        cdef Use use
        self.members += members
        for member in members:
            self.may_fail |= member.step.form.work.fails
            for use in member.uses:
                self.by_buffer.setdefault(use.buffer, []).append(use)
        return 0


cdef bint is_swept(Step step) noexcept:
    cdef Sweep sweep
    cdef Link link
    return as_sweep(step.form.work, &sweep, &link)


cdef bint is_exact(Work* work) except -1:
    """Whether its loop gives the same bits whatever its operands' strides. `power` does not."""
    if work.splits != ELEMENTS:
        return False
    return work.kind == COPY or (
        work.kind == UFUNC and work.code in (FLOAT32, FLOAT64) and <bytes>work.name in ARITHMETIC
    )


cdef bint may_have_window(Work* work) except -1:
    """A window may be a column, and `may_stride_out` says why not for a ufunc of one input."""
    return is_exact(work) and (work.kind == COPY or work.operands == 3)


cdef Draft draft_of(Step step):
    """Of this step alone, over its own elements."""
    cdef Work* work = step.form.work
    cdef bint is_large = is_swept(step), is_elementwise = work.splits == ELEMENTS
    cdef list axes = axes_of(step) if is_large or is_elementwise else None
    if axes is None:
        return alone(step, [], None)
    if is_elementwise:  # as its result lies, whatever order was quickest for it alone
        axes = by_strides(axes, lowest_bit(work.writes) if work.writes else 0)
    cdef Draft draft = alone(step, axes, [(count, 0, count) for count, _ in axes])
    draft.is_small = not is_large
    if sums_rows(work):
        draft.row = work.sizes[0]
    elif work.splits == PAIRWISE and not work.outer and not work.steps[0]:
        draft.totals = 1
        for use in draft.by_buffer[buffer_of(step, 0)]:
            (<Use>use).is_total = True
    else:
        draft.is_closed = not is_elementwise or (is_large and elements_of(work) <= SMALL)
    return draft


cdef Draft as_part_of_target(Step step):
    """Of an elementwise step, over all the elements of its one result's buffer. Or None."""
    cdef int target = lowest_bit(step.form.work.writes)
    cdef Box box = box_of(step, target, strides_of(step, target))
    if box is None or len(box.sizes) > SWEEP_AXES:
        return None
    ends = [first + count for first, count in zip(box.firsts, box.counts)]
    return alone(step, list(zip(box.sizes, box.strides)), list(zip(box.sizes, box.firsts, ends)))


cdef Draft once_for_each_row(Draft draft, Py_ssize_t row):
    """The same steps, among so many times the elements."""
    cdef Draft wider = Draft()
    cdef Member member, twin
    cdef Use use
    for member in draft.members:
        twin = Member.__new__(Member)
        twin.step, twin.window, twin.uses = member.step, [(row, 0, 1), *member.window], []
        for i, use in enumerate(member.uses):
            twin.uses.append(use_of(member.step, i, use.origin, [(row, 0), *use.axes]))
        wider.add([twin])
    wider.cuts, wider.row = [1, *[row * cut for cut in draft.cuts]], row * draft.row
    wider.totals, wider.is_closed = draft.totals, draft.is_closed
    return wider


cdef list by_strides(list axes, int operand):
    ranked = sorted([(llabs(axis[1][operand]), number) for number, axis in enumerate(axes)])
    return [axes[number] for _, number in ranked]


cdef bint sums_rows(Work* work) noexcept:
    """Whether each total has one short line of terms, which a block can hold whole."""
    cdef int axis
    if work.splits not in (PAIRWISE, PAIRWISE_COMPLEX, WRAPPING, IDEMPOTENT) or work.steps[0]:
        return False
    for axis in range(work.outer):
        if not work.axes[axis].strides[0]:
            return False
    return work.outer and 1 < work.sizes[0] <= LONGEST_ROW


cdef Draft alone(Step step, list axes, list window):
    """With no window, it can be in no run."""
    cdef Draft draft = Draft()
    cdef Member member = Member.__new__(Member)
    cdef Py_ssize_t origin
    cdef int i
    member.step, member.window, member.uses = step, window, []
    for i in range(step.form.work.operands):
        origin = step.offsets[i]
        for (_, strides), (_, first, _) in zip(axes, window or ()):
            origin -= first * strides[i]
        member.uses.append(use_of(step, i, origin, [(axis[0], axis[1][i]) for axis in axes]))
    draft.add([member])
    if window is not None:
        draft.cuts = [1]
        for count, _ in axes:
            draft.cuts.append(draft.cuts[-1] * count)
    return draft


cdef Use use_of(Step step, int i, Py_ssize_t origin, list axes):
    cdef Use use = Use.__new__(Use)
    use.buffer, use.reads, use.writes = buffer_of(step, i), reads(step, i), writes(step, i)
    use.low, use.high = step.offsets[i] + step.form.low[i], step.offsets[i] + step.form.high[i]
    use.origin, use.item, use.axes = origin, (step.form.work.low[i], step.form.work.high[i]), []
    for count, stride in axes:
        if use.axes and stride == use.axes[-1][0] * use.axes[-1][1]:
            use.axes[-1] = use.axes[-1][0] * count, use.axes[-1][1]
        elif count > 1:
            use.axes.append((count, stride))
    return use

"""A pass: where a large temporary is only copied together, its readers read the pieces instead.

`roll`, `pad` and `concat` then cost no pass through memory. A reader becomes one step for each
piece that it meets, and `fusion` makes one run of those again. A fill is one piece, and a
step that then reads only single numbers is computed once, and becomes a fill itself.
"""

cimport cython
from libc.string cimport memcpy

from itertools import product
from math import prod

from tdispatch._core.jit.dead_steps import drop_dead_steps

from tdispatch._core.base.observers cimport COPY, UFUNC, WORK_HEAD, Work
from tdispatch._core.jit.boxes cimport LONG_LINE, Box, axes_of, box_of, strides_of
from tdispatch._core.jit.drafts cimport is_exact, is_swept, may_have_window
from tdispatch._core.jit.steps cimport (
    TEMPORARY,
    Buffer,
    Call,
    Step,
    Trace,
    buffer_of,
    is_private,
    reads,
    writes,
)
from tdispatch._core.jit.versions cimport count_writes, version_of, writes_into
from tdispatch._core.tensors.noting cimport start_copy
from tdispatch._core.threads.sweeps cimport SMALL, elements_of

cdef enum:
    MOST_PIECES = 16  # of one buffer
    MOST_PARTS = 9  # of one reader
    FEW_WRITERS = 3  # of a reader's result, which gets more


@cython.final
cdef class Piece:
    cdef Step copy
    cdef Py_ssize_t version  # of its source


def read_pieces(Trace trace not None):
    """A buffer is `marked` if it may become dead, and its `note` has its pieces from the newest."""
    cdef Py_ssize_t shared = 0
    cdef list kept = []
    cdef Buffer buffer
    trace.clear_notes()
    for buffer in trace.buffers:
        buffer.marked = buffer.origin == TEMPORARY and is_private(buffer)
        buffer.marked &= buffer.nbytes > SMALL and buffer.writers <= MOST_PIECES
    if trace.warns or not any([buffer.marked for buffer in trace.buffers]):
        return  # each part of a step would give its warning
    for step in trace.steps:
        unmark(step)
    for step in trace.steps:
        parts = parts_of(<Step>step, trace, shared) if type(step) is Step else [step]
        for part in parts:
            if type(part) is Step:
                note_piece(<Step>part, shared)
            shared = count_writes(part, shared)
        kept += parts
    trace.steps = kept
    drop_dead_steps(trace)


cdef int unmark(object step) except -1:
    cdef Buffer buffer
    cdef int i
    if type(step) is Call:
        for buffer in (<Call>step).reads:
            buffer.marked = False
        return 0
    for i in range((<Step>step).form.work.operands):
        if buffer_of(<Step>step, i).marked and reads(<Step>step, i):
            buffer = buffer_of(<Step>step, i)
            buffer.marked = can_split(<Step>step) and not writes_into(<Step>step, buffer)
    return 0


cdef bint can_split(Step step) except -1:
    return is_swept(step) and is_exact(step.form.work)


cdef int note_piece(Step step, Py_ssize_t shared) except -1:
    cdef Buffer target
    cdef int i
    if step.form.work.kind != COPY:
        for i in range(step.form.work.operands):
            target = buffer_of(step, i)
            target.marked &= not writes(step, i)
        return 0
    target = buffer_of(step, 1)
    if not target.marked:
        return 0
    cdef Piece piece = Piece()
    piece.copy, piece.version = step, version_of(buffer_of(step, 0), shared)
    target.note = [piece, *(target.note or ())]
    target.marked = len(<list>target.note) <= MOST_PIECES
    return 0


cdef list parts_of(Step step, Trace trace, Py_ssize_t shared):
    """What stands for a step: most often itself."""
    cdef list split, parts = [step]
    cdef int i
    for i in range(step.form.work.operands - 1):
        if not buffer_of(step, i).marked or buffer_of(step, i).note is None:
            continue
        split = [split_by(<Step>part, i, trace, shared) for part in parts]
        if None not in split:
            split = [cell for cells in split for cell in cells]
            if is_better(step, split):
                parts = split
    if len(parts) == 1 and is_uniform(<Step>parts[0]):
        return once_and_fill(<Step>parts[0], trace)
    return parts


cdef bint is_uniform(Step step) except -1:
    cdef int i, last = step.form.work.operands - 1
    if step.form.work.kind != UFUNC or not can_split(step):
        return False
    for i in range(last):
        if buffer_of(step, i) is buffer_of(step, last):
            return False
    return not any([any(strides[:last]) for _, strides in axes_of(step)])


cdef list once_and_fill(Step step, Trace trace):
    cdef Work work
    cdef int last = step.form.work.operands - 1
    cdef Py_ssize_t itemsize = step.form.work.high[last]
    cdef Step once = like(step, step.form.work, [], trace), fill
    start_copy(&work, itemsize)
    fill = like(step, &work, [(count, [0, by[last]]) for count, by in axes_of(step)], trace)
    fill.buffers[1], fill.offsets[1] = step.buffers[last], step.offsets[last]
    cdef Buffer number = trace.new_buffer(TEMPORARY, NULL, itemsize)
    once.buffers[last] = fill.buffers[0] = <void*>number
    once.offsets[last] = fill.offsets[0] = 0
    return [once, fill]


cdef bint is_better(Step step, list parts) except -1:
    """Whether its lines stay long, and `fusion` can put the parts together again."""
    cdef int i, last = step.form.work.operands - 1
    cdef Buffer result = buffer_of(step, last)
    cdef Py_ssize_t count = elements_of(step.form.work), itemsize = step.form.work.high[last]
    cdef list sizes = [elements_of((<Step>part).form.work) for part in parts]
    cdef Work* largest = (<Step>parts[sizes.index(max(sizes))]).form.work
    if len(parts) > MOST_PARTS or 2 * max(sizes) < count or largest.sizes[0] < LONG_LINE:
        return False
    if any([largest.steps[i] not in (0, itemsize) for i in range(last + 1)]):
        return False
    return len(parts) == 1 or (
        may_have_window(step.form.work)
        and result.origin == TEMPORARY and result.nbytes == count * itemsize
        and result.writers <= FEW_WRITERS
        and not any([buffer_of(step, i) is result for i in range(last)])
    )


cdef list split_by(Step step, int operand, Trace trace, Py_ssize_t shared):
    """One step for each cell of the grid that this operand's pieces make in it. Or None."""
    cdef list pieces = buffer_of(step, operand).note, boxes, sides = [], parts = []
    cdef set strides = strides_of(step, operand)
    cdef Piece piece
    cdef Box box, own
    for piece in pieces:
        strides |= strides_of(piece.copy, 1)
    own = box_of(step, operand, strides)
    boxes = [box_of(piece.copy, 1, strides) for piece in pieces]
    if own is None or None in boxes:
        return None
    for axis, (first, count) in enumerate(zip(own.firsts, own.counts)):
        edges = {box.firsts[axis] + more for box in boxes for more in (0, box.counts[axis])}
        edges = [first, *sorted([at for at in edges if first < at < first + count]), first + count]
        sides.append(list(zip(edges, edges[1:])))
    if prod(map(len, sides)) > MOST_PARTS:
        return None
    for cell in product(*sides):
        holding = [number for number, box in enumerate(boxes) if holds(box, cell)]
        if not holding:
            return None
        piece, box = pieces[holding[0]], boxes[holding[0]]
        source = buffer_of(piece.copy, 0)
        if piece.version != version_of(source, shared) or writes_into(step, source):
            return None
        parts.append(part_in(cell, step, own, operand, piece.copy, box, trace))
    return parts


cdef bint holds(Box box, tuple cell) except -1:
    return all([
        first <= low and high <= first + count
        for first, count, (low, high) in zip(box.firsts, box.counts, cell)
    ])


cdef Step part_in(tuple cell, Step step, Box own, int operand, Step copy, Box box, Trace trace):
    """What `step` does in this cell, where `copy` has written its operand."""
    cdef int i, operands = step.form.work.operands
    cdef list axes = [], offsets = [step.offsets[i] for i in range(operands)]
    offsets[operand] = copy.offsets[0]
    for axis, (low, high) in enumerate(cell):
        strides = list(own.strides[axis])
        strides[operand] = box.strides[axis][0]
        for i in range(operands):
            offsets[i] += (low - (box if i == operand else own).firsts[axis]) * strides[i]
        if axes and strides == [axes[-1][0] * inner for inner in axes[-1][1]]:
            axes[-1] = axes[-1][0] * (high - low), axes[-1][1]
        elif high - low > 1:
            axes.append((high - low, strides))
    cdef Step part = like(step, step.form.work, axes, trace)
    part.buffers[operand] = copy.buffers[0]
    for i in range(operands):
        part.offsets[i] = offsets[i]
    return part


cdef Step like(Step step, Work* loop, list axes, Trace trace):
    """A new step with this loop and these axes, and so far with the operands of `step`."""
    cdef Step made = Step.__new__(Step)
    cdef Work work
    cdef int i
    memcpy(&work, loop, WORK_HEAD)
    axes = axes or [(1, [0] * work.operands)]
    work.sizes[0], work.outer = axes[0][0], len(axes) - 1
    for i in range(work.operands):
        work.steps[i] = axes[0][1][i]
    for i, (count, strides) in enumerate(axes[1:]):
        work.axes[i].count, work.axes[i].strides = count, [*strides, 0, 0][:4]
    made.form = trace.form_of(&work, step.form.errstate)
    made.buffers, made.offsets = step.buffers, step.offsets
    return made

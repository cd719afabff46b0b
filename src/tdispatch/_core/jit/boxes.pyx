"""A trace knows offsets and strides, and no shapes. This finds a step's place in an array again.

A buffer is taken for an array in C order that has given strides, and a step for a box in that.
"""

cimport cython

from tdispatch._core.jit.steps cimport buffer_of
from tdispatch._core.threads.sweeps cimport Link, Sweep, as_any_sweep


@cython.final
cdef class Box:
    pass


cdef list axes_of(Step step):
    """(count, each operand's stride), from the innermost. None if it must run as it is."""
    cdef Sweep sweep
    cdef Link link
    cdef int i, axis
    if not as_any_sweep(step.form.work, &sweep, &link):
        return None
    return [
        (sweep.dims[axis], [link.strides[axis][i] for i in range(step.form.work.operands)])
        for axis in range(sweep.axes)
    ]


cdef set strides_of(Step step, int operand):
    """With that of a single element."""
    cdef list axes = axes_of(step) or []
    return {strides[operand] for count, strides in axes if count > 1} | {
        step.form.work.high[operand]
    }


cdef Box box_of(Step step, int operand, set strides):
    """Of an elementwise step. `strides` include its own. None if there is no such box."""
    cdef Box box = Box()
    cdef Py_ssize_t stride, outer, count, size, first, offset = step.offsets[operand]
    cdef list axes = axes_of(step), ordered = sorted(strides)
    cdef dict waiting = {axis[1][operand]: axis for axis in axes or () if axis[0] > 1}
    if axes is None or len(waiting) < sum([axis[0] > 1 for axis in axes]):
        return None
    if ordered[0] != step.form.work.high[operand] or offset % ordered[0]:
        return None
    box.sizes, box.firsts, box.counts, box.strides = [], [], [], []
    # Where it has one element any strides will do. These are those of arrays like this one.
    steps = [step.form.work.high[i] for i in range(step.form.work.operands)]
    for stride, outer in zip(ordered, [*ordered[1:], buffer_of(step, operand).nbytes]):
        if outer <= stride or outer % stride:
            return None
        size, first = outer // stride, offset % outer // stride
        count, steps = waiting.pop(stride, (1, steps))
        box.strides.append(steps)
        steps = [size * inner for inner in steps]
        if first + count > size:  # it goes on through whole lines
            if first or count % size or outer in waiting:
                return None
            count, waiting[outer] = size, (count // size, steps)
        box.sizes.append(size)
        box.firsts.append(first)
        box.counts.append(count)
    return None if waiting else box

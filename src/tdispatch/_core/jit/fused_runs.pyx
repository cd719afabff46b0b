"""Large steps that a replay runs as one sweep. What only they use never gets to memory."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from tdispatch._core.jit.drafts cimport Member, Use
from tdispatch._core.jit.steps cimport TEMPORARY, Buffer, Step, buffer_of
from tdispatch._core.threads.sweeps cimport IN_MEMORY, MOST_LINKS, WIDEST, Link, run_sweep


@cython.final
cdef class Run:
    """What a program keeps of them."""

    def __dealloc__(self):
        PyMem_Free(self.sweep.links)
        PyMem_Free(self.places)

    cdef int sweep_over(self, char** bases, int* errors) except -1:
        """Each step gets its own `errors`. Returns those of all."""
        cdef char* pointers[4 * MOST_LINKS]
        cdef int i
        for i in range(4 * self.sweep.count):
            pointers[i] = bases[self.places[2 * i]] + self.places[2 * i + 1]
        return run_sweep(&self.sweep, pointers, errors)


@cython.final
cdef class Fused:
    """What stands for them in a trace."""

    cdef Run settled(self):
        """Called once, when the buffers have their places."""
        cdef Step step
        cdef Py_ssize_t* place
        cdef int i, number
        for number, step in enumerate(self.steps):
            for i in range(step.form.work.operands):
                place = self.run.places + 2 * (4 * number + i)
                if self.run.sweep.links[number].places[i] == IN_MEMORY:
                    place[0] = buffer_of(step, i).slot
                    place[1] += buffer_of(step, i).offset
        return self.run


cdef Fused fused(Draft draft):
    """A buffer's `version` counts its uses in the whole trace."""
    cdef Fused made = Fused()
    cdef Run run = Run()
    cdef Link* link
    cdef Member member
    cdef Use use
    cdef list cuts = draft.cuts, steps = [member.step for member in draft.members]
    cdef dict places = place_in_scratch(draft, &run.sweep)
    cdef int i, number, axis
    run.forms = [(<Step>step).form for step in steps]
    run.sweep.links = <Link*>PyMem_Calloc(len(steps), sizeof(Link))
    run.places = <Py_ssize_t*>PyMem_Calloc(len(steps), 8 * sizeof(Py_ssize_t))
    if run.sweep.links == NULL or run.places == NULL:
        raise MemoryError
    run.sweep.count, run.sweep.axes = len(steps), len(cuts) - 1
    run.sweep.row_axes = cuts.index(draft.row)
    for axis in range(run.sweep.axes):
        run.sweep.dims[axis] = cuts[axis + 1] // cuts[axis]
    for number, member in enumerate(draft.members):
        link = &run.sweep.links[number]
        link.work = member.step.form.work
        for axis, (first, end) in enumerate(member.window_by(cuts)):
            link.first[axis], link.end[axis] = first, end
        for i, use in enumerate(member.uses):
            link.places[i] = places.get(use.buffer, IN_MEMORY)
            if link.places[i] == IN_MEMORY:
                run.places[2 * (4 * number + i) + 1] = use.origin
            for axis in range(run.sweep.axes):
                link.strides[axis][i] = use.stride_after(cuts[axis])
    made.steps, made.run = steps, run
    made.buffers = [buffer for buffer in draft.by_buffer if buffer not in places]
    return made


cdef dict place_in_scratch(Draft draft, Sweep* sweep):
    """By buffer, for as many as fit. A place is free again after the step that last reads it."""
    cdef dict by_buffer = draft.by_buffer, places = {}, free = {}
    cdef Member member
    cdef Use use
    for member in draft.members:
        for use in member.uses:
            if use is by_buffer[use.buffer][0] and is_passing(by_buffer[use.buffer]):
                size = use.item[1] - use.item[0]
                if free.get(size):
                    places[use.buffer] = free[size].pop()
                elif sweep.width + size <= WIDEST:
                    places[use.buffer] = sweep.width
                    sweep.width += size
        for use in member.uses:
            if use.buffer in places and use is by_buffer[use.buffer][-1]:
                free.setdefault(use.item[1] - use.item[0], []).append(places[use.buffer])
    return places


cdef bint is_passing(list uses) except -1:
    """Whether these are all the uses of a temporary, and each sees what earlier ones wrote.

    The scratch runs forwards, so one that is reversed stays: a loop may mind that. One
    that has an element for each row stands still along its first axis.
    """
    cdef Use first = uses[0]
    cdef Buffer buffer = first.buffer
    if buffer.origin != TEMPORARY or buffer.boxed or buffer.escapes or buffer.version != len(uses):
        return False
    cdef list axes = first.axes[1:] if first.axes and not first.axes[0][1] else first.axes
    if first.reads or len(uses) == 1 or any([stride <= 0 for _, stride in axes]):
        return False
    return all([first.is_like(use) for use in uses])

"""The last pass: a place for each buffer. Temporaries that are never alive together share one.

A large one is left out of the arena. It lives as briefly as in a plain call, in a reused block.
"""

from tdispatch._core.jit.fused_runs cimport Fused
from tdispatch._core.jit.steps cimport (
    ARENA_SLOT,
    CONSTANT,
    CONSTANTS_SLOT,
    INPUT,
    TEMPORARY,
    Buffer,
    Call,
    Step,
    Trace,
    buffer_of,
)
from tdispatch._core.tensors.storage cimport LARGE


def place_buffers(Trace trace not None):
    """Sets `first`, `last`, `slot` and `offset`. Returns the arena's and the constants' bytes.

    It follows `fuse`, which leaves those notes clear.
    """
    cdef Py_ssize_t position, arena = 0, constants = 0
    cdef Buffer buffer
    cdef dict free = {}
    cdef list used, places
    for position, step in enumerate([*trace.steps, None]):
        for buffer in buffers_in(trace, step):
            buffer.last = position
    for position, step in enumerate([*trace.steps, None]):
        used = buffers_in(trace, step)
        for buffer in used:
            if buffer.first >= 0:
                continue
            buffer.first, size = position, room_for(buffer.nbytes)
            buffer.boxed |= buffer.origin == TEMPORARY and buffer.nbytes >= LARGE
            if buffer.origin == CONSTANT:
                buffer.slot, buffer.offset = CONSTANTS_SLOT, aligned(constants, size)
                constants = buffer.offset + buffer.nbytes + 1
            elif buffer.origin == TEMPORARY and not buffer.boxed:
                buffer.slot, buffer.marked, places = ARENA_SLOT, True, free.get(size)
                buffer.offset = places.pop() if places else aligned(arena, size)
                arena = max(arena, buffer.offset + size)
            elif buffer.origin != INPUT:
                buffer.slot = trace.new_slot()
        for buffer in used:
            if buffer.marked and buffer.last == position:
                buffer.marked = False
                free.setdefault(room_for(buffer.nbytes), []).append(buffer.offset)
    return arena, constants


cdef list buffers_in(Trace trace, object step):
    if step is None:
        return trace.result_buffers
    if type(step) is Call:
        return (<Call>step).reads
    if type(step) is Fused:  # all at once, since its steps take turns
        return (<Fused>step).buffers
    return [buffer_of(<Step>step, i) for i in range((<Step>step).form.work.operands)]


cdef Py_ssize_t room_for(Py_ssize_t nbytes) noexcept:
    """One of a few sizes, with a gap: NumPy takes another loop for operands that touch."""
    cdef Py_ssize_t grain = 16
    while 8 * grain <= nbytes:
        grain *= 2
    return (nbytes // grain + 1) * grain


cdef inline Py_ssize_t aligned(Py_ssize_t offset, Py_ssize_t size) noexcept:
    """As a storage of this size would be."""
    cdef Py_ssize_t alignment = 64 if size > 128 else 16
    return (offset + alignment - 1) // alignment * alignment

"""A pass: a step reads what was copied from where it came from, so most copies become dead.

`y[0]` copies an element and `stack` copies it back: in a loop over small vectors, many steps.
"""

cimport cython

from tdispatch._core.base.observers cimport COPY, GUFUNC, Work
from tdispatch._core.jit.steps cimport Buffer, Step, Trace, buffer_of, is_private, writes
from tdispatch._core.jit.versions cimport count_writes, version_of, writes_into

cdef enum:
    MOST_PIECES = 8  # of one buffer, which keeps this pass linear


@cython.final
@cython.no_gc
cdef class Piece:
    """Bytes of a buffer that were copied from `source`, `shift` bytes further on."""

    cdef Py_ssize_t low, high, shift, version
    cdef Buffer source


def forward_copies(Trace trace not None):
    cdef Py_ssize_t shared = 0
    cdef int i
    trace.clear_notes()
    for step in trace.steps:
        if type(step) is Step:
            for i in range((<Step>step).form.work.operands):
                if not writes(<Step>step, i) and buffer_of(<Step>step, i).note is not None:
                    redirect(<Step>step, i, shared)
            note_writes(<Step>step, shared)
        shared = count_writes(step, shared)


cdef int redirect(Step step, int operand, Py_ssize_t shared) except -1:
    cdef Piece piece
    cdef Py_ssize_t low = step.offsets[operand] + step.form.low[operand]
    cdef Py_ssize_t high = step.offsets[operand] + step.form.high[operand]
    # How BLAS sums may depend on where its operands are. And a step in place stays one.
    if step.form.work.kind == GUFUNC or writes_into(step, buffer_of(step, operand)):
        return 0
    for piece in <list>buffer_of(step, operand).note:
        if piece.low <= low and high <= piece.high:
            if piece.version == version_of(piece.source, shared):
                if not writes_into(step, piece.source):
                    step.buffers[operand] = <void*>piece.source
                    step.offsets[operand] += piece.shift
            break
    return 0


cdef int note_writes(Step step, Py_ssize_t shared) except -1:
    cdef Buffer target
    cdef Piece piece
    cdef list pieces
    cdef Py_ssize_t low, high
    cdef int i
    for i in range(step.form.work.operands):
        target = buffer_of(step, i)
        if not writes(step, i) or not is_private(target):
            continue
        low, high = step.offsets[i] + step.form.low[i], step.offsets[i] + step.form.high[i]
        pieces = None
        if target.note is not None:
            pieces = [
                piece for piece in <list>target.note if piece.high <= low or high <= piece.low
            ]
        if is_solid_copy(step.form.work) and buffer_of(step, 0) is not target:
            piece = Piece.__new__(Piece)
            piece.low, piece.high, piece.shift = low, high, step.offsets[0] - step.offsets[1]
            piece.source, piece.version = buffer_of(step, 0), version_of(buffer_of(step, 0), shared)
            pieces = [piece] if pieces is None else [piece, *pieces[:MOST_PIECES - 1]]
        target.note = pieces
    return 0


cdef inline bint is_solid_copy(Work* work) noexcept:
    """Of elements that lie side by side at both ends. Bytes may come from a less aligned place."""
    return work.kind == COPY and not work.outer and work.high[0] > 1 and (
        work.sizes[0] == 1 or work.steps[0] == work.steps[1] == work.high[0]
    )

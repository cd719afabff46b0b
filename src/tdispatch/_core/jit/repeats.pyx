"""A pass: where a step repeats an earlier one, its readers read the earlier result.

A check that repeats an earlier one is dropped.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize

from tdispatch._core.base.capi cimport lowest_bit
from tdispatch._core.base.observers cimport GUFUNC
from tdispatch._core.jit.steps cimport (
    Buffer,
    Step,
    Trace,
    buffer_of,
    has_several_results,
    is_private,
    writes,
)
from tdispatch._core.jit.versions cimport count_writes, version_of

cdef enum:
    LARGEST = 1 << 14  # bytes. A result that is used again stays in memory until then


def merge_repeats(Trace trace not None):
    cdef dict earlier = {}
    cdef list kept = []
    cdef Py_ssize_t shared = 0
    if trace.warns:  # each of the two has a warning to give
        return
    trace.clear_notes()
    for step in trace.steps:
        if type(step) is Step:
            redirect(<Step>step)
            if repeats_a_check(<Step>step, earlier, shared):
                continue
            look_up(<Step>step, earlier, shared)
        shared = count_writes(step, shared)
        kept.append(step)
    trace.steps = kept


cdef void redirect(Step step) noexcept:
    cdef void* first = step.buffers[0]
    cdef void* second = step.buffers[1]
    cdef int i
    for i in range(step.form.work.operands):
        earlier = buffer_of(step, i).note
        if earlier is not None:
            step.buffers[i] = <void*>earlier
    # NumPy multiplies a matrix by its own transpose in another way than by an equal one's.
    if step.form.work.kind == GUFUNC and first != second and step.buffers[0] == step.buffers[1]:
        step.buffers[0], step.buffers[1] = first, second


cdef bint repeats_a_check(Step step, dict earlier, Py_ssize_t shared) except -1:
    if step.form.work.writes:
        return False
    return earlier.setdefault(key_of(step, shared), step) is not step


cdef int look_up(Step step, dict earlier, Py_ssize_t shared) except -1:
    """Only for a step that alone writes its one result, which then never changes."""
    cdef int written = step.form.work.writes
    if not written or has_several_results(step) or written & step.form.work.reads:
        return 0
    cdef Buffer buffer, result = buffer_of(step, lowest_bit(written))
    if result.writers != 1 or not is_private(result) or result.nbytes > LARGEST:
        return 0
    buffer = earlier.setdefault(key_of(step, shared), result)
    if buffer is not result:
        result.note = buffer
    return 0


cdef bytes key_of(Step step, Py_ssize_t shared):
    """Equal for steps that do the same to the same values."""
    cdef Py_ssize_t key[13]
    cdef Buffer buffer
    cdef int i, operands = step.form.work.operands
    key[0] = <Py_ssize_t><void*>step.form
    for i in range(operands):
        buffer = buffer_of(step, i)
        key[1 + 3 * i] = buffer.nbytes if writes(step, i) else <Py_ssize_t><void*>buffer
        key[2 + 3 * i], key[3 + 3 * i] = step.offsets[i], version_of(buffer, shared)
    return PyBytes_FromStringAndSize(<char*>key, (1 + 3 * operands) * sizeof(Py_ssize_t))

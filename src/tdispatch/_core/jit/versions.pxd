# For the passes that go forward through a trace: telling whether a buffer has been written since.

from tdispatch._core.jit.steps cimport TEMPORARY, Buffer, Call, Step, buffer_of, is_private, writes


cdef inline Py_ssize_t version_of(Buffer buffer, Py_ssize_t shared) noexcept:
    """Buffers that are not private may be one memory, so they have one `shared` version."""
    return buffer.version if is_private(buffer) else shared


cdef inline Py_ssize_t count_writes(object step, Py_ssize_t shared) noexcept:
    """Returns the shared version after this step."""
    cdef Buffer buffer
    cdef int i
    if type(step) is Call:
        for buffer in (<Call>step).reads:
            buffer.version += buffer.escapes  # it may have returned a view
        return shared + 1
    for i in range((<Step>step).form.work.operands):
        if writes(<Step>step, i):
            buffer = buffer_of(<Step>step, i)
            buffer.version += 1
            shared += not is_private(buffer)
    return shared


cdef inline bint writes_into(Step step, Buffer buffer) noexcept:
    """Whether the step may write this buffer's memory."""
    cdef int i
    for i in range(step.form.work.operands):
        if writes(step, i) and (
            buffer_of(step, i) is buffer or not (is_private(buffer) or is_fresh(buffer_of(step, i)))
        ):
            return True
    return False


cdef inline bint is_fresh(Buffer buffer) noexcept:
    """Nothing can overlap a buffer of the run's own that nothing has written or been given."""
    return is_private(buffer) or (buffer.origin == TEMPORARY and buffer.version == 0)

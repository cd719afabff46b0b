# Describing a loop that is about to run, as a Work: for the thread's observer, or for the pool.
# What is called `note_...` follows `is_observed()`.

from libc.string cimport memset

from tdispatch._core.base.dtypes cimport Cast, Item, cast_function, itemsizes
from tdispatch._core.base.observers cimport (
    COPY,
    ELEMENTS,
    OTHER,
    UFUNC,
    WORK_HEAD,
    AnyLoop,
    Work,
    of_thread,
)
from tdispatch._core.tensors.strided cimport Walk, cast_loop, copy_loop_of
from tdispatch._core.tensors.tensor cimport Tensor


cdef inline void start_work(
    Work* work, int kind, const char* name, void* function, void* data, int inputs, int operands
) noexcept:
    """The operands after the inputs are written. Each has yet to get its `high` and its `steps`."""
    memset(work, 0, WORK_HEAD)
    work.kind, work.name, work.function, work.data = kind, name, <AnyLoop>function, data
    work.operands, work.reads, work.sizes[0] = operands, (1 << inputs) - 1, 1
    work.writes, work.weight = (1 << operands) - 1 - work.reads, 8


cdef inline void start_ufunc(
    Work* work, const char* name, void* function, void* data, int inputs, int operands, int* codes
) noexcept:
    cdef int i
    start_work(work, UFUNC, name, function, data, inputs, operands)
    work.code = codes[0]
    for i in range(operands):
        work.high[i] = itemsizes[codes[i]]


cdef inline void start_copy(Work* work, Py_ssize_t itemsize) noexcept:
    start_work(work, COPY, "copy", <void*>copy_loop_of(itemsize), NULL, 1, 2)
    work.high[0] = work.high[1] = work.weight = itemsize
    work.splits = ELEMENTS


cdef inline void start_cast(Work* work, int source, int target, Py_ssize_t count) noexcept:
    cdef Cast cast = cast_function(source, target)
    start_work(work, OTHER, "cast", <void*>cast_loop, <void*>cast, 1, 2)
    work.high[0] = work.steps[0] = itemsizes[source]
    work.high[1] = work.steps[1] = itemsizes[target]
    work.steps[2], work.steps[3] = itemsizes[source], itemsizes[target]
    work.sizes[0], work.splits = count, ELEMENTS


cdef inline void add_outer_axis(Work* work, Py_ssize_t count, Py_ssize_t* strides) noexcept:
    cdef int i
    work.axes[work.outer].count = count
    for i in range(4):
        work.axes[work.outer].strides[i] = strides[i] if i < work.operands else 0
    work.outer += 1


cdef inline void follow_walk(Work* work, Walk* walk) noexcept:
    """The walk is merged, and has the work's operands."""
    cdef int i
    work.sizes[0] = walk.dims[0]
    for i in range(work.operands):
        work.steps[i] = walk.strides[0][i]
    for i in range(1, walk.ndim):
        add_outer_axis(work, walk.dims[i], walk.strides[i])


cdef inline void span_axes(Work* work, int operand, Tensor tensor, int first) noexcept:
    """An item of this operand is all that the tensor's axes from `first` on span."""
    cdef Py_ssize_t reach
    cdef int axis
    work.high[operand] = itemsizes[tensor.code]
    for axis in range(first, tensor.ndim):
        reach = max(tensor.dims[axis] - 1, 0) * tensor.strides[axis]
        work.low[operand] += min(reach, 0)
        work.high[operand] += max(reach, 0)


cdef inline int note_walk(Work* work, Walk* walk) except -1:
    follow_walk(work, walk)
    return of_thread().note(work, walk.data)


cdef inline int note_line(Work* work, char** data, Py_ssize_t count, Py_ssize_t* steps) except -1:
    cdef int i
    work.sizes[0] = count
    for i in range(work.operands):
        work.steps[i] = steps[i]
    return of_thread().note(work, data) if count else 0


cdef inline int note_pair(Work* work, char* source, char* target) except -1:
    cdef char* data[2]
    data[0], data[1] = source, target
    return of_thread().note(work, data) if work.sizes[0] else 0


cdef inline int note_copy(
    char* target, char* source, Py_ssize_t count, Py_ssize_t itemsize
) except -1:
    """Of elements that lie side by side."""
    cdef Work work
    start_copy(&work, itemsize)
    work.sizes[0], work.steps[0], work.steps[1] = count, itemsize, itemsize
    return note_pair(&work, source, target)


cdef inline int note_zeros(char* target, Py_ssize_t count, Py_ssize_t itemsize) except -1:
    cdef Work work
    cdef Item zero
    memset(&zero, 0, sizeof(zero))
    start_copy(&work, itemsize)
    work.sizes[0], work.steps[1] = count, itemsize
    return note_pair(&work, <char*>&zero, target)


cdef inline int note_cast(
    char* target, int target_code, char* source, int source_code, Py_ssize_t count
) except -1:
    cdef Work work
    start_cast(&work, source_code, target_code, count)
    return note_pair(&work, source, target)

# The steps of `array_indexing` as inner loops, which a replay can run on other indices.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from tdispatch._core.base.capi cimport fp_raise_invalid
from tdispatch._core.base.dtypes cimport FLOAT32, itemsizes
from tdispatch._core.base.observers cimport OTHER, Work
from tdispatch._core.tensors.noting cimport note_line, span_axes, start_work
from tdispatch._core.tensors.tensor cimport Tensor

cdef enum:
    READ_ROWS, WRITE_ROWS, ADD_FLOATS, ADD_DOUBLES


cdef inline void add_offsets(
    char** data, Py_ssize_t* sizes, Py_ssize_t* steps, void* _
) noexcept nogil:
    """`sizes` are the indices' count, the axis's size and its stride. A bad index adds nothing."""
    cdef Py_ssize_t row
    cdef int64_t position
    for row in range(sizes[0]):
        position = (<int64_t*>(data[0] + row * steps[0]))[0]
        if -sizes[1] <= position < sizes[1]:
            (<Py_ssize_t*>data[1])[row] += (position + sizes[1] * (position < 0)) * sizes[2]
        else:
            fp_raise_invalid()


cdef inline int note_offsets(
    Py_ssize_t* offsets, Py_ssize_t rows, char* indices, Py_ssize_t step, Py_ssize_t size,
    Py_ssize_t stride,
) except -1:
    cdef Work work
    cdef char* data[2]
    cdef Py_ssize_t[2] steps = [step, sizeof(Py_ssize_t)]
    start_work(&work, OTHER, "check indices", <void*>add_offsets, NULL, 1, 2)
    work.reads, work.fails, work.sizes[1], work.sizes[2] = 0b11, True, size, stride
    work.high[0], work.high[1], data[0], data[1] = 8, steps[1], indices, <char*>offsets
    return note_line(&work, data, rows, steps)


cdef inline void visit_rows(
    char** data, Py_ssize_t* sizes, Py_ssize_t* steps, void* action
) noexcept nogil:
    """The operands are the offsets, x and the line. `sizes`: rows, a row's size, an item's."""
    cdef Py_ssize_t row, i
    cdef char* item
    cdef char* line = data[2]
    for row in range(sizes[0]):
        for i in range(sizes[1]):
            item = data[1] + (<Py_ssize_t*>data[0])[row] + i * steps[3]
            if <size_t>action == ADD_DOUBLES:
                (<double*>item)[0] += (<double*>line)[0]
            elif <size_t>action == ADD_FLOATS:
                (<float*>item)[0] += (<float*>line)[0]
            elif <size_t>action == READ_ROWS:
                move_item(line, item, sizes[2])
            else:
                move_item(item, line, sizes[2])
            line += steps[4]


cdef inline void move_item(char* target, char* source, Py_ssize_t itemsize) noexcept nogil:
    if itemsize == 8:
        memcpy(target, source, 8)
    else:
        memcpy(target, source, itemsize)


cdef inline int note_rows(
    Tensor x, Py_ssize_t* offsets, Py_ssize_t rows, Py_ssize_t row_size, Py_ssize_t row_step,
    Tensor line, bint into_x, bint adds,
) except -1:
    cdef Work work
    cdef char* data[3]
    cdef Py_ssize_t step = line.step if line.ndim else 0, reach = (row_size - 1) * step
    cdef Py_ssize_t[3] steps = [sizeof(Py_ssize_t), 0, row_size * step]
    cdef size_t action = WRITE_ROWS if into_x else READ_ROWS
    cdef const char* name = "scatter" if into_x else "gather"
    if adds:
        action, name = ADD_FLOATS if x.code == FLOAT32 else ADD_DOUBLES, "add"
    start_work(&work, OTHER, name, <void*>visit_rows, <void*>action, 2, 3)
    if into_x:
        work.reads, work.writes = 0b111, 0b010
    work.sizes[1], work.sizes[2] = row_size, itemsizes[x.code]
    work.steps[3], work.steps[4], work.high[0] = row_step, step, steps[0]
    work.low[2], work.high[2] = min(reach, 0), max(reach, 0) + itemsizes[x.code]
    span_axes(&work, 1, x, 0)
    data[0], data[1], data[2] = <char*>offsets, x.data, line.data
    return note_line(&work, data, rows if row_size else 0, steps)

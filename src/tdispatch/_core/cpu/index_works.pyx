"""Gathering and scattering as works: for the pool, and for a replay to run on other indices.

A gather is elementwise, so it is shared and fused like any such loop. A scatter stays on one
thread, since indices may repeat. Both return False if an index is out of bounds.
"""

from libc.stdint cimport int64_t, intptr_t

from tdispatch._core.base.dtypes cimport FLOAT32, INT64, itemsizes, report_fp_errors
from tdispatch._core.base.observers cimport ELEMENTS, OTHER, AnyLoop, RowsLoop, Work
from tdispatch._core.tensors.chains cimport Chain, add_loop, passed_on, run_chain, start_chain
from tdispatch._core.tensors.noting cimport span_axes, start_work
from tdispatch._core.tensors.strided cimport (
    Walk,
    add_operand,
    add_tensor,
    lengthen_inner_loop,
    merge_axes,
    start_walk,
)
from tdispatch._core.tensors.tensor cimport MAX_DIMS, allocate
from tdispatch._core.threads.sweeps cimport SMALL, run_work

cdef extern from "index_loops.h":
    enum: TD_ADD_FLOATS, TD_ADD_DOUBLES
    AnyLoop td_check_indices, td_add_offsets, td_gather, td_scatter
    RowsLoop td_gather_rows

cdef enum:
    WEIGHT = 24  # of following one index

cdef int64_t ZERO = 0


cdef void start_index_work(
    Work* work, const char* name, AnyLoop loop, intptr_t how, int operands, Tensor x, int axis
) noexcept:
    """All operands are int64, until the caller says otherwise."""
    cdef int i
    start_work(work, OTHER, name, <void*>loop, <void*>how, max(operands - 1, 1), operands)
    work.fails, work.splits, work.weight = True, ELEMENTS, WEIGHT
    work.sizes[1], work.sizes[2] = x.dims[axis], x.strides[axis]
    for i in range(operands):
        work.high[i] = sizeof(int64_t)


cdef void add_indices(Walk* walk, list indices, int after) noexcept:
    """Then the offset that they start from. The walk has so many axes `after` theirs."""
    cdef Py_ssize_t dims[MAX_DIMS]
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Tensor index
    cdef int axis
    for index in indices:
        for axis in range(index.ndim + after):
            dims[axis] = index.dims[axis] if axis < index.ndim else 1
            strides[axis] = index.strides[axis] if axis < index.ndim else 0
        add_operand(walk, index.data, index.ndim + after, dims, strides)
    add_operand(walk, <char*>&ZERO, 0, NULL, NULL)


cdef int chain_offsets(Chain* chain, Tensor x, int first_axis, int count) noexcept:
    """Of all but the last of so many indices. Returns the operand that holds their sum."""
    cdef int i, after, offset = count
    start_chain(chain)
    for i in range(count - 1):
        after = passed_on(chain, sizeof(int64_t))
        start_index_work(
            add_loop(chain, i, offset, after, 0), "offsets", td_add_offsets, 0, 3, x, first_axis + i
        )
        offset = after
    return offset


cdef bint gather_into(Tensor out, Tensor x, list indices, int first_axis) except -1:
    """`out` has the indices' axes in place of those of x from `first_axis` on that they index."""
    cdef Walk walk
    cdef Chain chain
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Py_ssize_t reach, itemsize = itemsizes[x.code]
    cdef int axis, count = len(indices), end = first_axis + count, after = x.ndim - end
    start_walk(&walk, out.ndim, out.dims)
    add_indices(&walk, indices, after)
    for axis in range(out.ndim):
        strides[axis] = x.strides[axis] if axis < first_axis else 0
        if axis >= out.ndim - after:
            strides[axis] = x.strides[axis + x.ndim - out.ndim]
    add_operand(&walk, x.data, out.ndim, out.dims, strides)
    add_tensor(&walk, out)
    merge_axes(&walk)
    if out.size <= SMALL:
        lengthen_inner_loop(&walk)
    cdef int offset = chain_offsets(&chain, x, first_axis, count)
    cdef Work* work = add_loop(&chain, count - 1, offset, count + 1, count + 2)
    start_index_work(work, "gather", td_gather, itemsize, 4, x, end - 1)
    work.high[2] = work.high[3] = itemsize
    work.on_rows = td_gather_rows
    for axis in range(first_axis, end):
        reach = (x.dims[axis] - 1) * x.strides[axis]
        work.low[2] += min(reach, 0)
        work.high[2] += max(reach, 0)
    return not run_chain(&chain, &walk)


cdef Tensor offsets_of(Tensor x, list indices, Shape* shape):
    """In bytes and in C order. None if an index is out of bounds."""
    cdef Walk walk
    cdef Chain chain
    cdef Tensor offsets = allocate(0, INT64, shape.ndim, shape.dims)
    cdef int count = len(indices)
    start_walk(&walk, shape.ndim, shape.dims)
    add_indices(&walk, indices, 0)
    add_tensor(&walk, offsets)
    merge_axes(&walk)
    cdef int offset = chain_offsets(&chain, x, 0, count)
    cdef Work* work = add_loop(&chain, count - 1, offset, count + 1, 0)
    start_index_work(work, "offsets", td_add_offsets, 0, 3, x, count - 1)
    return None if run_chain(&chain, &walk) else offsets


cdef bint are_within(Tensor x, Tensor index) except -1:
    cdef Work work
    start_index_work(&work, "check indices", td_check_indices, 0, 1, x, 0)
    work.sizes[0], work.steps[0], work.weight = index.size, index.step, sizeof(int64_t)
    return not run_work(&work, &index.data)


cdef bint scatter_lines(
    Tensor x, list indices, Shape* shape, Py_ssize_t row_size, Py_ssize_t row_step, Tensor values,
    bint adds,
) except -1:
    """`shape` is the indices'. `values`, and a lone index, are lines that do not overlap x."""
    cdef Work work
    cdef char* data[4]
    cdef Tensor line = indices[0]
    cdef Py_ssize_t step = values.step if values.ndim else 0, reach = (row_size - 1) * step
    cdef intptr_t how = itemsizes[x.code]
    cdef int errors, given = len(indices) > 1  # which operand varies: the index, or the offset
    if given:
        line = offsets_of(x, indices, shape)
    if line is None or not (given or are_within(x, line)):
        return False
    if adds:
        how = TD_ADD_FLOATS if x.code == FLOAT32 else TD_ADD_DOUBLES
    start_work(&work, OTHER, "add" if adds else "scatter", <void*>td_scatter, <void*>how, 4, 4)
    work.writes, work.weight, work.high[0], work.high[1] = 0b0100, WEIGHT * row_size, 8, 8
    work.sizes[0], work.sizes[1], work.sizes[2] = line.size, x.dims[0], x.strides[0]
    work.sizes[3], work.steps[4], work.steps[5] = row_size, row_step, step
    work.steps[given], work.steps[3] = line.step, row_size * step
    work.low[3], work.high[3] = min(reach, 0), max(reach, 0) + itemsizes[x.code]
    span_axes(&work, 2, x, 0)
    data[given], data[not given], data[2], data[3] = line.data, <char*>&ZERO, x.data, values.data
    errors = run_work(&work, data)
    if errors:
        report_fp_errors("add", errors)
    return True

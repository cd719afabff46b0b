"""A large call of a few loops, such as a cast and a sum, without a whole array between them."""

from tdispatch._core.base.dtypes cimport UINT8
from tdispatch._core.base.observers cimport is_observed
from tdispatch._core.tensors.noting cimport follow_walk
from tdispatch._core.tensors.strided cimport merge_axes
from tdispatch._core.tensors.tensor cimport Tensor, allocate
from tdispatch._core.threads.sweeps cimport (
    IN_MEMORY,
    SWEEP_AXES,
    Link,
    Sweep,
    run_on_all,
    run_sweep,
    run_work,
    writes_apart,
)


cdef int run_on_walk(Work* work, Walk* walk) except -1:
    """The walk is merged, and has elements and the work's operands. Returns the errors."""
    follow_walk(work, walk)
    return run_work(work, walk.data)


cdef int run_chain(Chain* chain, Walk* walk) except -1:
    """The walk is merged and has elements. Only the last loop writes to it. Returns the errors."""
    cdef Sweep sweep
    cdef Link links[CHAIN]
    cdef char* pointers[CHAIN][4]
    cdef int places[CHAIN]
    cdef int errors[CHAIN]
    cdef int i, number, operand, axis
    if chain.count == 1 or is_observed() or walk.ndim > SWEEP_AXES:
        return run_in_turn(chain, walk)
    sweep.axes, sweep.count, sweep.width, sweep.links = walk.ndim, chain.count, 0, links
    sweep.row_axes = 0
    for axis in range(walk.ndim):
        sweep.dims[axis] = walk.dims[axis]
    for i in range(chain.passed):
        places[i] = sweep.width
        sweep.width += chain.itemsizes[i]
    for number in range(chain.count):
        links[number].work = &chain.works[number]
        run_on_all(&links[number], &sweep)
        for i in range(chain.works[number].operands):
            operand = chain.operands[number][i]
            links[number].places[i] = IN_MEMORY if operand >= 0 else places[~operand]
            pointers[number][i] = walk.data[operand] if operand >= 0 else NULL
            for axis in range(walk.ndim):
                links[number].strides[axis][i] = walk.strides[axis][operand] if operand >= 0 else 1
    if not writes_apart(&sweep, &links[chain.count - 1]):
        return run_in_turn(chain, walk)
    return run_sweep(&sweep, &pointers[0][0], errors)


cdef int run_in_turn(Chain* chain, Walk* walk) except -1:
    """Each loop on whole arrays. A trace needs that, and its passes join the loops again."""
    cdef Walk own
    cdef Py_ssize_t nbytes, inside, size = 1
    cdef int i, number, operand, axis, errors = 0
    cdef list passed = []
    for axis in range(walk.ndim):
        size *= walk.dims[axis]
    for i in range(chain.passed):
        nbytes = size * chain.itemsizes[i]
        passed.append(allocate(0, UINT8, 1, &nbytes))
    for number in range(chain.count):
        own.ndim, own.operands = walk.ndim, chain.works[number].operands
        for i in range(own.operands):
            operand, inside = chain.operands[number][i], 1
            own.data[i] = walk.data[operand] if operand >= 0 else (<Tensor>passed[~operand]).data
            for axis in range(walk.ndim):
                own.dims[axis], own.axes[axis] = walk.dims[axis], axis
                own.strides[axis][i] = (
                    walk.strides[axis][operand] if operand >= 0
                    else inside * chain.itemsizes[~operand]
                )
                inside *= walk.dims[axis]
        merge_axes(&own)
        errors |= run_on_walk(&chain.works[number], &own)
    return errors

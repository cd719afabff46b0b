"""Walking strided memory in the order that NumPy would, so that layouts and sums agree with it."""

cimport numpy as cnp
from libc.stdlib cimport llabs
from libc.string cimport memmove

from tdispatch._core.base.dtypes cimport Cast, Item, itemsizes
from tdispatch._core.tensors.tensor cimport allocate, finish_layout

cdef extern from "copying.h":
    InnerLoop td_copy_loop(Py_ssize_t itemsize) nogil

cdef enum:
    CAST_AT_ONCE = 256  # elements of a strided line


cdef bint broadcast(Shape* shape, Tensor tensor) noexcept:
    """Widen `shape` to take in `tensor`. False if they don't broadcast."""
    cdef int axis, extra = tensor.ndim - shape.ndim
    cdef Py_ssize_t* dims
    if extra > 0:
        memmove(shape.dims + extra, shape.dims, shape.ndim * sizeof(Py_ssize_t))
        for axis in range(extra):
            shape.dims[axis] = 1
        shape.ndim = tensor.ndim
    dims = shape.dims + shape.ndim - tensor.ndim
    for axis in range(tensor.ndim):
        if dims[axis] == 1:
            dims[axis] = tensor.dims[axis]
        elif tensor.dims[axis] != 1 and tensor.dims[axis] != dims[axis]:
            return False
    return True


cdef void start_walk(Walk* walk, int ndim, const Py_ssize_t* dims) noexcept:
    cdef int axis
    walk.ndim = walk.operands = 0
    walk.rank = ndim
    for axis in range(ndim - 1, -1, -1):
        if dims[axis] != 1:
            walk.dims[walk.ndim], walk.axes[walk.ndim] = dims[axis], axis
            walk.ndim += 1


cdef void add_operand(
    Walk* walk, char* data, int ndim, Py_ssize_t* dims, Py_ssize_t* strides
) noexcept:
    """Add an operand that broadcasts to the walk's shape."""
    cdef int level, axis
    for level in range(walk.ndim):
        axis = walk.axes[level] - (walk.rank - ndim)
        walk.strides[level][walk.operands] = strides[axis] if axis >= 0 and dims[axis] != 1 else 0
    walk.data[walk.operands] = data
    walk.operands += 1


cdef inline void swap_axes(Walk* walk, int first, int second) noexcept:
    cdef int operand
    walk.dims[first], walk.dims[second] = walk.dims[second], walk.dims[first]
    walk.axes[first], walk.axes[second] = walk.axes[second], walk.axes[first]
    for operand in range(walk.operands):
        walk.strides[first][operand], walk.strides[second][operand] = (
            walk.strides[second][operand], walk.strides[first][operand]
        )


cdef inline int compare_axes(Walk* walk, int outer, int inner) noexcept:
    """-1 if all operands that move along both would have `outer` inside, 1 if one objects."""
    cdef int operand, verdict = 0
    for operand in range(walk.operands):
        if walk.strides[outer][operand] and walk.strides[inner][operand]:
            if llabs(walk.strides[inner][operand]) <= llabs(walk.strides[outer][operand]):
                return 1
            verdict = -1
    return verdict


cdef void sort_axes(Walk* walk) noexcept:
    """Put the shortest strides innermost, and keep C order where operands disagree: order 'K'."""
    cdef int level, inner, place, verdict
    for level in range(1, walk.ndim):
        place = level
        for inner in range(level - 1, -1, -1):
            verdict = compare_axes(walk, level, inner)
            if verdict > 0:
                break
            if verdict < 0:
                place = inner
        for inner in range(level, place, -1):
            swap_axes(walk, inner, inner - 1)


cdef Tensor allocate_along(Walk* walk, Keys keys, int code, int ndim, const Py_ssize_t* dims):
    """A tensor laid out in the walk's order. `dims` is the walk's shape, or 1 where reduced."""
    cdef Tensor tensor = allocate(keys, code, ndim, dims)
    cdef Py_ssize_t stride = itemsizes[code]
    cdef int level
    if walk.ndim > 1 and tensor.size:
        for level in range(walk.ndim):
            tensor.strides[walk.axes[level]] = stride
            stride *= dims[walk.axes[level]]
        finish_layout(tensor)
    return tensor


cdef void merge_axes(Walk* walk) noexcept:
    """Join neighbouring axes that every operand crosses in one line. Leaves at least one."""
    cdef int level, operand, last = 0
    if walk.ndim == 0:
        walk.dims[0] = 1
        for operand in range(walk.operands):
            walk.strides[0][operand] = 0
    for level in range(1, walk.ndim):
        for operand in range(walk.operands):
            if walk.strides[level][operand] != walk.strides[last][operand] * walk.dims[last]:
                last += 1
                swap_axes(walk, last, level)
                break
        else:
            walk.dims[last] *= walk.dims[level]
    walk.ndim = last + 1


cdef void lengthen_inner_loop(Walk* walk) noexcept:
    """Where order doesn't matter, trade a very short inner loop for the longest one."""
    cdef int level, longest = 0
    if walk.dims[0] < 8:
        for level in range(1, walk.ndim):
            if walk.dims[level] > 2 * walk.dims[longest]:
                longest = level
        swap_axes(walk, 0, longest)


cdef void run_walk(Walk* walk, InnerLoop loop, void* data) noexcept nogil:
    """Call `loop` on each innermost line. The walk is merged, and has elements."""
    cdef Py_ssize_t index[MAX_DIMS]
    cdef char* pointers[MAX_OPERANDS]
    cdef Py_ssize_t row, rows = walk.dims[1] if walk.ndim > 1 else 1
    cdef Py_ssize_t* down = walk.strides[walk.ndim > 1]
    cdef int level, operand
    for level in range(2, walk.ndim):
        index[level] = 0
    while True:
        for row in range(rows):
            # Anew for each line, since some loops advance what they are given.
            for operand in range(walk.operands):
                pointers[operand] = walk.data[operand] + row * down[operand]
            loop(pointers, <cnp.npy_intp*>walk.dims, <cnp.npy_intp*>walk.strides[0], data)
        for level in range(2, walk.ndim):
            index[level] += 1
            if index[level] < walk.dims[level]:
                for operand in range(walk.operands):
                    walk.data[operand] += walk.strides[level][operand]
                break
            index[level] = 0
            for operand in range(walk.operands):
                walk.data[operand] -= walk.strides[level][operand] * (walk.dims[level] - 1)
        else:
            return


cdef InnerLoop copy_loop_of(Py_ssize_t itemsize) noexcept nogil:
    """The same function for every module, though each has its own from the header."""
    return td_copy_loop(itemsize)


cdef void cast_loop(
    char** data, cnp.npy_intp* count, cnp.npy_intp* steps, void* cast
) noexcept nogil:
    """A Cast as an inner loop. After the two steps come the two sizes of an element."""
    if steps[0] == steps[2] and steps[1] == steps[3]:
        (<Cast>cast)(data[0], data[1], count[0], NULL, NULL)
    else:
        cast_strided(data, count, steps, cast)


cdef void cast_strided(
    char** data, cnp.npy_intp* count, cnp.npy_intp* steps, void* cast
) noexcept nogil:
    cdef Item source[CAST_AT_ONCE]
    cdef Item target[CAST_AT_ONCE]
    cdef char* at
    cdef char* to
    cdef cnp.npy_intp first = 0, length
    cdef bint gathers = steps[0] != steps[2], scatters = steps[1] != steps[3]
    while first < count[0]:
        length = min(count[0] - first, CAST_AT_ONCE)
        at, to = data[0] + first * steps[0], data[1] + first * steps[1]
        if gathers:
            copy_items(<char*>source, steps[2], at, steps[0], length, steps[2])
        (<Cast>cast)(
            <char*>source if gathers else at, <char*>target if scatters else to, length, NULL, NULL
        )
        if scatters:
            copy_items(to, steps[1], <char*>target, steps[3], length, steps[3])
        first += length


cdef inline void copy_items(
    char* target, Py_ssize_t to, char* source, Py_ssize_t step, cnp.npy_intp count, Py_ssize_t size
) noexcept nogil:
    cdef char* data[2]
    cdef cnp.npy_intp[2] steps = [step, to]
    data[0], data[1] = source, target
    td_copy_loop(size)(data, &count, steps, NULL)


cdef (char*, char*) extent(Tensor tensor) noexcept:
    """From the lowest byte to beyond the highest, of a CPU tensor that has elements."""
    cdef char* low = tensor.data
    cdef char* high = tensor.data + itemsizes[tensor.code]
    cdef Py_ssize_t reach
    cdef int axis
    for axis in range(tensor.ndim):
        reach = (tensor.dims[axis] - 1) * tensor.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


cdef bint may_overlap(Tensor first, Tensor second) noexcept:
    """Whether the address ranges of two CPU tensors meet."""
    if first.size == 0 or second.size == 0:
        return False
    first_low, first_high = extent(first)
    second_low, second_high = extent(second)
    return first_low < second_high and second_low < first_high


cdef bint same_elements(Tensor first, Tensor second) noexcept:
    """Whether two CPU tensors have each element at the same address."""
    cdef int axis
    if first.data != second.data or first.ndim != second.ndim or first.code != second.code:
        return False
    for axis in range(first.ndim):
        if first.dims[axis] != second.dims[axis] or first.strides[axis] != second.strides[axis]:
            return False
    return True

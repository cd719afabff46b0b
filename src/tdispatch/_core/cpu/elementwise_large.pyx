"""A large elementwise call that is not one line: strided, broadcast or cast, block by block."""

from tdispatch._core.base.dtypes cimport Item, cast_function, itemsizes
from tdispatch._core.base.observers cimport MOST_NOTED, WHOLE
from tdispatch._core.loops.inner_loops cimport finish_loop, start_loop
from tdispatch._core.loops.ufuncs cimport packs
from tdispatch._core.tensors.chains cimport Chain, add_loop, passed_on, run_chain, start_chain
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.noting cimport start_cast, start_copy
from tdispatch._core.tensors.strided cimport (
    Walk,
    add_operand,
    add_tensor,
    allocate_along,
    may_overlap,
    merge_axes,
    same_elements,
    sort_axes,
    start_walk,
)
from tdispatch._core.tensors.tensor cimport Tensor, is_tensor
from tdispatch._core.threads.sweeps cimport SMALL, SWEEP_AXES, lie_apart

cdef enum:
    # Lines whose results take fewer bytes are sooner copied together than given to a loop singly.
    SHORT_LINE = 256


cdef list sweep_operands(
    UfuncKernel self, Keys keys, PyObject** args, Loop loop, Shape* shape, list outs
):
    """Write the result to `outs`, if there are any, and return those. None if NumPy must."""
    cdef Walk walk
    cdef Item scalars[MOST_NOTED]
    cdef int codes[MOST_NOTED]
    cdef Tensor tensor, out = outs[0] if outs else None
    cdef list casts = []
    cdef int i
    if not can_sweep(self, args, loop, shape, out):
        return None
    start_walk(&walk, shape.ndim, shape.dims)
    for i in range(self.inputs):
        codes[i] = loop.codes[i]
        if not is_tensor(args[i]):
            if not packs(<object>args[i], codes[i], &scalars[i]):
                return None
            add_operand(&walk, <char*>&scalars[i], 0, NULL, NULL)
            continue
        tensor = <Tensor>args[i]
        if tensor.code != codes[i] and tensor.size <= SMALL:  # once, and not for each use
            tensor = converted(tensor, codes[i], True)
            casts.append(tensor)
        codes[i] = tensor.code
        add_tensor(&walk, tensor)
    if out is None:
        sort_axes(&walk)
        out = allocate_along(&walk, keys, loop.codes[self.inputs], shape.ndim, shape.dims)
        add_tensor(&walk, out)
    else:
        add_tensor(&walk, out)
        sort_axes(&walk)
    merge_axes(&walk)
    finish_loop(self.ufunc_name, run_with_casts(self, loop, &walk, codes))
    return outs or [out]


cdef bint can_sweep(
    UfuncKernel self, PyObject** args, Loop loop, Shape* shape, Tensor out
) except -1:
    """Whether that gives NumPy's bits, and needs no copy of a whole operand."""
    cdef Tensor x
    cdef int i
    if loop.function == NULL or loop.splits == WHOLE or loop.minds_strides or self.outputs > 1:
        return False
    if shape.ndim > SWEEP_AXES or (out is not None and out.code != loop.codes[self.inputs]):
        return False
    for i in range(self.inputs):
        if not is_tensor(args[i]):
            continue
        x = <Tensor>args[i]
        if x.code != loop.codes[i] and cast_function(x.code, loop.codes[i]) == NULL:
            return False
        if out is not None and may_overlap(x, out):
            if not same_elements(x, out):
                return False
            if not lie_apart(out.ndim, out.dims, out.strides, itemsizes[out.code]):
                return False
    return True


cdef int run_with_casts(UfuncKernel self, Loop loop, Walk* walk, int* codes) except -1:
    """`codes` are the dtypes that the inputs have."""
    cdef Chain chain
    cdef int[MOST_NOTED] operands = [0, 1, 2, 3]
    cdef Py_ssize_t itemsize
    cdef int i
    cdef bint is_short = is_one_line(walk, self.inputs) and (
        walk.dims[0] * itemsizes[loop.codes[self.inputs]] < SHORT_LINE
    )
    start_chain(&chain)
    for i in range(self.inputs):
        itemsize = itemsizes[loop.codes[i]]
        if codes[i] != loop.codes[i]:
            operands[i] = passed_on(&chain, itemsize)
            start_cast(add_loop(&chain, i, operands[i], 0, 0), codes[i], loop.codes[i], 0)
        elif is_short and not is_one_line(walk, i):
            operands[i] = passed_on(&chain, itemsize)
            start_copy(add_loop(&chain, i, operands[i], 0, 0), itemsize)
    start_loop(
        add_loop(&chain, operands[0], operands[1], operands[2], operands[3]), loop,
        self.ufunc_name, self.inputs, self.inputs + 1,
    )
    return run_chain(&chain, walk)


cdef bint is_one_line(Walk* walk, int operand) noexcept:
    """Whether it goes on evenly from one line to the next."""
    return walk.ndim == 1 or walk.strides[1][operand] == walk.strides[0][operand] * walk.dims[0]

"""An elementwise call in general: any strides, casts and sizes, several results, and meta."""

cimport numpy as cnp

from tdispatch._core.base.capi cimport fp_clear, fp_errors
from tdispatch._core.base.dtypes cimport (
    BOOL,
    COMPLEX64,
    UNSUPPORTED,
    Item,
    code_of_scalar,
    itemsizes,
    pack,
    strong,
)
from tdispatch._core.base.keys cimport CPU_ID, device_id
from tdispatch._core.base.observers cimport ELEMENTS, MOST_NOTED, Work, is_observed
from tdispatch._core.calls.bind cimport pack_results
from tdispatch._core.calls.result_specs cimport check_out
from tdispatch._core.calls.temporaries cimport offered_for
from tdispatch._core.cpu.elementwise_large cimport sweep_operands
from tdispatch._core.loops.inner_loops cimport finish_loop, note_loop_on_walk, start_loop
from tdispatch._core.loops.ufuncs cimport (
    HOLD_GIL,
    first_written,
    is_reversed,
    may_stride_out,
    packs,
    repeats,
    spoils_input,
)
from tdispatch._core.tensors.chains cimport run_on_walk
from tdispatch._core.tensors.copying cimport converted, copy_into
from tdispatch._core.tensors.strided cimport (
    MAX_OPERANDS,
    Walk,
    add_operand,
    add_tensor,
    allocate_along,
    lengthen_inner_loop,
    merge_axes,
    run_walk,
    sort_axes,
    start_walk,
)
from tdispatch._core.tensors.tensor cimport (
    Shape,
    Tensor,
    allocate,
    become,
    has_shape,
    is_contiguous,
    is_tensor,
)
from tdispatch._core.tensors.wrapping cimport as_ndarray, from_ndarray, scalar_tensor
from tdispatch._core.threads.sweeps cimport SMALL, lie_apart

cnp.import_array()


cdef object run_general(UfuncKernel self, Operator op, Keys keys, PyObject** args, Loop loop):
    cdef Shape shape
    cdef Tensor out
    cdef list outs = [], results = None
    cdef bint by_copy = False, by_numpy, is_direct, computes = device_id(keys) == CPU_ID
    cdef bint is_delicate = False  # the last bit depends on how NumPy's iterator walks
    cdef int i, position
    cdef double size = 1
    cdef PyObject* temporary
    self.shape_of(args, &shape)
    for i in range(self.inputs if loop.minds_direction else 0):
        is_delicate |= is_tensor(args[i]) and is_reversed(<Tensor>args[i])
    for i in range(self.outputs if op.written else 0):
        position = first_written(self, op) + i
        out = <Tensor>args[position]
        outs.append(out)
        is_delicate |= computes and loop.minds_direction and rounds_otherwise(self, args, loop, out)
        by_copy |= not (may_stride_out(self) or is_delicate) and not is_contiguous(out)
        by_copy |= check_out(
            op, position, out, loop.codes[self.inputs + i], shape.ndim, shape.dims, True
        )
    for i in range(shape.ndim):
        size *= shape.dims[i]
    is_delicate |= loop.minds_broadcast and repeats_later_input(self, args, &shape)
    by_numpy = computes and (loop.function == NULL or size > SMALL or is_delicate)
    if by_numpy and not outs and self.outputs == 1:
        temporary = offered_for(args, self.inputs, loop.codes[self.inputs], shape.ndim, shape.dims)
        if temporary != NULL:
            outs.append(<object>temporary)
    if by_numpy and not is_delicate and size > SMALL:
        results = sweep_operands(self, keys, args, loop, &shape, None if by_copy else outs)
        if results is outs:
            return pack_results(op, outs)
    if results is None and by_numpy and outs and not by_copy:
        self.ufunc(*numpy_operands(self, args), out=tuple([as_ndarray(out) for out in outs]))
        return pack_results(op, outs)
    if not by_numpy:
        is_direct = computes and outs and not by_copy and takes_results(self, args, loop, outs[0])
        results = walk_operands(self, keys, args, loop, &shape, outs if is_direct else [])
        if results is outs:
            return pack_results(op, outs)
    if results is None:
        arrays = self.ufunc(*numpy_operands(self, args))
        results = [as_result(array) for array in (arrays if self.outputs > 1 else (arrays,))]
    for i, out in enumerate(outs):
        if not has_shape(out, shape.ndim, shape.dims):
            become(out, allocate(keys, out.code, shape.ndim, shape.dims))
        copy_into(out, <Tensor>results[i])
    return pack_results(op, outs or results)


cdef bint takes_results(UfuncKernel self, PyObject** args, Loop loop, Tensor out) except -1:
    """Whether the loop can write them to `out` itself, in any order."""
    if loop.splits != ELEMENTS or loop.minds_direction or self.outputs > 1:
        return False
    return may_stride_out(self) and out.code == loop.codes[self.inputs] and (
        lie_apart(out.ndim, out.dims, out.strides, itemsizes[out.code])
        and not spoils_input(self, args, out)
    )


cdef bint rounds_otherwise(UfuncKernel self, PyObject** args, Loop loop, Tensor out) noexcept:
    """Whether NumPy's loop may leave its vector code when it writes to `out`."""
    if self.inputs == 1 and loop.codes[0] >= COMPLEX64 and not is_contiguous(out):
        return True
    return is_reversed(out) or spoils_input(self, args, out)


cdef bint repeats_later_input(UfuncKernel self, PyObject** args, Shape* shape) noexcept:
    """Whether one after the first is broadcast, and is more than one number."""
    cdef int i
    for i in range(1, self.inputs):
        if is_tensor(args[i]) and (<Tensor>args[i]).size > 1 and repeats(<Tensor>args[i], shape):
            return True
    return False


cdef list numpy_operands(UfuncKernel self, PyObject** args):
    return [
        as_ndarray(<Tensor>args[i]) if is_tensor(args[i]) else <object>args[i]
        for i in range(self.inputs)
    ]


cdef Tensor as_result(object value):
    if isinstance(value, cnp.ndarray):
        return from_ndarray(<cnp.ndarray>value)
    if code_of_scalar(value) == UNSUPPORTED or type(value) is int:
        raise OverflowError("a Python integer is too large for any dtype")
    return scalar_tensor(value, strong(code_of_scalar(value)), 0)


cdef list walk_operands(
    UfuncKernel self, Keys keys, PyObject** args, Loop loop, Shape* shape, list results
):
    """Fills `results`, or adds new ones that lie as NumPy's would. None if NumPy must be asked."""
    cdef Walk walk
    cdef Work work
    cdef Item scalars[MAX_OPERANDS]
    cdef Tensor tensor
    cdef list casts = []
    cdef bint computes = device_id(keys) == CPU_ID
    cdef int i
    start_walk(&walk, shape.ndim, shape.dims)
    for i in range(self.inputs):
        if is_tensor(args[i]):
            tensor = <Tensor>args[i]
            if computes and tensor.code != loop.codes[i]:
                tensor = converted(tensor, loop.codes[i], True)
                casts.append(tensor)
            add_tensor(&walk, tensor)
            continue
        if not packs(<object>args[i], loop.codes[i], &scalars[i]):
            if computes:
                return None
            if loop.codes[self.inputs] != BOOL:  # only a comparison takes any integer
                pack(<object>args[i], loop.codes[i], &scalars[i])
        add_operand(&walk, <char*>&scalars[i], 0, NULL, NULL)
    for tensor in results:
        add_tensor(&walk, tensor)
    sort_axes(&walk)
    for i in range(len(results), self.outputs):
        tensor = allocate_along(&walk, keys, loop.codes[self.inputs + i], shape.ndim, shape.dims)
        add_tensor(&walk, tensor)
        results.append(tensor)
    if computes and tensor.size:
        merge_axes(&walk)
        if may_stride_out(self):
            lengthen_inner_loop(&walk)
        if tensor.size > HOLD_GIL and walk.operands <= MOST_NOTED:
            start_loop(&work, loop, self.ufunc_name, self.inputs, walk.operands)
            finish_loop(self.ufunc_name, run_on_walk(&work, &walk))
            return results
        if is_observed():
            note_loop_on_walk(loop, self.ufunc_name, self.inputs, &walk)
        fp_clear()
        run_walk(&walk, loop.function, loop.data)
        finish_loop(self.ufunc_name, fp_errors())
    return results

"""The forms of a structured operator, from its shape rule and one kernel that fills `out`."""

cimport cython
from cpython.object cimport PyObject
from libc.string cimport memcmp, memcpy, memset

from tdispatch._core.base.messages import describe

from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.dtypes cimport Item, itemsizes
from tdispatch._core.base.keys cimport Keys, device_of
from tdispatch._core.calls.bind cimport MAX_ARGUMENTS, has, pack_results, tensors_among
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.calls.result_specs cimport TensorSpec, allocate_spec, check_out
from tdispatch._core.kernels.python_kernel cimport call_user, scalars_as_tensors
from tdispatch._core.tensors.copying cimport assign
from tdispatch._core.tensors.strided cimport may_overlap
from tdispatch._core.tensors.tensor cimport Shape, Tensor, become, has_shape, on_cpu, read_shape

cdef struct Probe:
    # An element that a kernel has to write.
    char* place
    Py_ssize_t size
    Item before


cdef class CompiledFill(Kernel):
    """A kernel for an `out` form that is trusted to fill it, and may lay out a new result."""

    cdef Tensor new_out(self, TensorSpec spec, Keys keys, tuple inputs):
        return allocate_spec(spec, keys)


@cython.final
cdef class StructuredKernel(Kernel):
    """One form's kernel. `fill` is a kernel for the `out` form `out_op`, or None on meta.

    `casts` lets a written tensor have another dtype of the result's kind or above.
    """

    cdef object rule
    cdef Kernel fill
    cdef Operator out_op
    cdef bint casts
    cdef int inputs
    cdef int outputs
    cdef tuple keywords

    def __cinit__(self, rule, Kernel fill, Operator out_op not None, bint casts):
        self.function = <KernelFunction>run_structured
        self.rule, self.fill, self.out_op, self.casts = rule, fill, out_op, casts
        self.outputs = sum([argument.is_out for argument in out_op.schema.arguments])
        self.inputs = out_op.count - self.outputs
        self.keywords = out_op.names[out_op.positional:self.inputs] or None

    cdef tuple specs(self, Operator op, Keys keys, tuple inputs):
        cdef int positional = self.out_op.positional
        specs = call_user(self.rule, keys, tuple_items(inputs), positional, self.keywords)
        found = tuple(specs) if isinstance(specs, (tuple, list)) else (specs,)
        if len(found) != self.outputs or not all([type(spec) is TensorSpec for spec in found]):
            wanted = "a TensorSpec" if self.outputs == 1 else f"{self.outputs} TensorSpecs"
            raise TypeError(
                f"the shape rule of {op.name} must return {wanted}, got {describe(specs)}"
            )
        return found


cdef object run_structured(StructuredKernel self, Operator op, Keys keys, PyObject** args):
    cdef int i, position
    cdef Shape shape
    cdef TensorSpec spec
    cdef Tensor target
    cdef list targets = [], buffers = []
    if op.count not in (self.inputs, self.out_op.count):
        raise TypeError(f"{op.name} is not a form of {self.out_op.name}")
    cdef tuple inputs = tuple([
        scalars_as_tensors(op, keys, args, <object>args[i])
        if has(op.tensors | op.tensor_lists, i) else <object>args[i]
        for i in range(self.inputs)
    ])
    cdef tuple specs = self.specs(op, keys, inputs)
    for i, spec in enumerate(specs):
        target = None
        if op.written:
            position = self.inputs + i if op.count > self.inputs else i
            target = <Tensor?>args[position]
            read_shape(spec.shape, &shape)
            resize = check_out(op, position, target, spec.code, shape.ndim, shape.dims, self.casts)
            check_own(op, args, self.inputs, position)
            targets.append(target)
            if resize or target.code != spec.code or meets_another(op, args, position):
                target = None
        if target is None and isinstance(self.fill, CompiledFill):
            target = (<CompiledFill>self.fill).new_out(spec, keys, inputs)
        buffers.append(allocate_spec(spec, keys) if target is None else target)
    if self.fill is not None:
        if not fill(self, op, keys, inputs + tuple(buffers), buffers):
            return NotImplemented
        for spec, target in zip(specs, buffers):
            read_shape(spec.shape, &shape)
            if not has_shape(target, shape.ndim, shape.dims):
                raise ValueError(
                    f"the kernel of {op.name} resized `out` from {spec.shape} to {target.shape}. "
                    "The shape rule alone decides that"
                )
    for target, buffer in zip(targets, buffers):
        deliver(target, <Tensor>buffer)
    return pack_results(op, targets or buffers) if op.sources else None


cdef int check_own(Operator op, PyObject** args, int first, int position) except -1:
    """Refuse an `out` that is also an earlier one: it could be resized for only one of them."""
    cdef int other
    for other in range(first, position):
        if args[other] == args[position]:
            raise ValueError(
                f"{op.name}: '{op.names[other]}' and '{op.names[position]}' are one tensor. "
                "Give each result its own"
            )
    return 0


cdef bint meets_another(Operator op, PyObject** args, int position) except -1:
    """Whether a kernel that wrote this argument directly could spoil what it has yet to read."""
    cdef Tensor other, target = <Tensor>args[position]
    if position < op.positional:
        return True
    for other in tensors_among(args, (op.tensors | op.tensor_lists) & ~(1ULL << position)):
        if other.storage is target.storage:
            return True
        if on_cpu(target) and on_cpu(other) and may_overlap(target, other):
            return True
    return False


cdef int deliver(Tensor target, Tensor result) except -1:
    if target is result:
        return 0
    if target.size == 0 and target.shape != result.shape:
        become(target, allocate_spec(TensorSpec(result.shape, target.dtype), target.keys))
    if not has_shape(target, result.ndim, result.dims):  # it was resized since it was checked
        raise ValueError(f"a result of shape {result.shape} can't be written to {target.shape}")
    return assign(target, result)


cdef bint fill(StructuredKernel self, Operator op, Keys keys, tuple stack, list buffers) except -1:
    """Run the kernel, and see that it wrote. `out = ...` for `out[...] = ...` is an easy slip.

    The first and last elements of each result are marked beforehand. A kernel can write the mark
    itself by chance, but not two different marks in two runs. False if it declines the call.
    """
    cdef Probe probes[2 * MAX_ARGUMENTS]
    cdef Tensor tensor
    cdef int i, count = 0
    if not isinstance(self.fill, CompiledFill):
        for tensor in buffers:
            if on_cpu(tensor) and tensor.size:
                count += probe_ends(tensor, probes + count)
    cdef unsigned char mark = 0xA5
    try:
        while True:
            for i in range(count):
                memset(probes[i].place, mark, probes[i].size)
            returned = self.fill.function(self.fill, self.out_op, keys, tuple_items(stack))
            if returned is NotImplemented:
                return False
            count = keep_marked(probes, count, mark)
            if count == 0:
                return True
            if mark == 0x5A:
                raise RuntimeError(
                    f"the {device_of(keys).backend.name} kernel of {op.name} left `out` unfilled. "
                    "It must write every element, as in `out[...] = value`"
                )
            mark = 0x5A
    finally:
        for i in range(keep_marked(probes, count, mark)):
            memcpy(probes[i].place, &probes[i].before, probes[i].size)


cdef int probe_ends(Tensor tensor, Probe* probes) noexcept:
    """The pointers stay valid, since a tensor that has elements is never moved."""
    cdef int i, axis
    probes[0].place = probes[1].place = tensor.data
    for axis in range(tensor.ndim):
        probes[1].place += (tensor.dims[axis] - 1) * tensor.strides[axis]
    for i in range(2):
        probes[i].size = itemsizes[tensor.code]
        memcpy(&probes[i].before, probes[i].place, probes[i].size)
    return 2


cdef int keep_marked(Probe* probes, int count, unsigned char mark) noexcept:
    """Drop the probes whose elements were written. Returns how many are left."""
    cdef Item marks
    cdef int i, kept = 0
    memset(&marks, mark, sizeof(marks))
    for i in range(count):
        if memcmp(probes[i].place, &marks, probes[i].size) == 0:
            probes[kept] = probes[i]
            kept += 1
    return kept

"""Any ufunc as a kernel: the shape rule in C, and NumPy's own inner loop for the arithmetic."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.bind cimport as_tuple, pack_results
from tdispatch._core.capi cimport fp_clear, fp_errors, tuple_items
from tdispatch._core.copying cimport converted, copy_into
from tdispatch._core.cpu.loops cimport Loop, find_loop, finish_loop
from tdispatch._core.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.dtypes cimport (
    BOOL,
    CODES,
    DTYPES,
    UNSUPPORTED,
    Item,
    code_of_number,
    code_of_scalar,
    dtypes,
    pack,
    strong,
)
from tdispatch._core.exchange cimport as_ndarray, from_ndarray, scalar_tensor
from tdispatch._core.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.outputs cimport check_out, new_spec
from tdispatch._core.strided cimport (
    MAX_OPERANDS,
    SMALL,
    Walk,
    add_operand,
    add_tensor,
    allocate_along,
    broadcast,
    lengthen_inner_loop,
    may_overlap,
    merge_axes,
    run_walk,
    same_elements,
    sort_axes,
    start_walk,
)
from tdispatch._core.tensor cimport (
    NOT_FLAT,
    Shape,
    Tensor,
    allocate,
    become,
    has_shape,
    is_tensor,
    shape_tuple,
)

cnp.import_array()
cnp.import_umath()

cdef enum:
    HOLD_GIL = 2048  # elements

MOST_OPERANDS = MAX_OPERANDS
cdef tuple STAND_INS = (*dtypes, int, float, complex)  # for each code, what `resolve_dtypes` takes


@cython.final
cdef class Elementwise(Kernel):
    """The CPU and Meta kernel of the functional, `out=` and in-place forms of a ufunc."""

    def __cinit__(self, str name not None, cnp.ufunc ufunc not None):
        if ufunc.nargs > MAX_OPERANDS or ufunc.signature is not None:
            raise TypeError(f"{ufunc} is not elementwise on at most {MAX_OPERANDS} operands")
        self.function = <KernelFunction>run_elementwise
        self.name, self.ufunc, self.ufunc_name = name, ufunc, ufunc.__name__.encode()
        self.inputs, self.outputs, self.loops = ufunc.nin, ufunc.nout, {}

    cdef Loop loop_for(self, PyObject** args):
        cdef uint64_t signature = 1
        cdef int i
        for i in range(self.inputs):
            signature = signature * CODES + code_of_operand(args[i])
        if signature != self.last_signature:
            loop = self.loops.get(signature)
            if loop is None:
                loop = self.resolve([code_of_operand(args[i]) for i in range(self.inputs)])
                loop = self.loops.setdefault(signature, loop)
            self.last_loop, self.last_signature = <Loop>loop, signature
        return self.last_loop

    cdef Loop resolve(self, list codes):
        """Ask NumPy for the dtypes of the loop, promotion and weak scalars included."""
        cdef cnp.dtype dtype
        if min(codes) >= DTYPES:
            codes = [strong(code) for code in codes]
        given = [STAND_INS[code] for code in codes]
        try:
            resolved = self.ufunc.resolve_dtypes((*given, *[None] * self.outputs))
            codes = [code_of_number(dtype.type_num) for dtype in resolved]
        except TypeError as error:
            cause, codes = error, [UNSUPPORTED] * (self.inputs + 1)
        else:
            cause = None
        if UNSUPPORTED in codes[self.inputs:]:
            names = " and ".join([getattr(item, "__name__", None) or str(item) for item in given])
            raise TypeError(
                f"{self.name} is not defined for {names}. Convert with .astype(...)"
            ) from cause
        return find_loop(self.ufunc, codes)

    cdef int shape_of(self, PyObject** args, Shape* shape) except -1:
        cdef int i
        shape.ndim = 0
        for i in range(self.inputs):
            if is_tensor(args[i]) and not broadcast(shape, <Tensor>args[i]):
                shapes = [str(getattr(arg, "shape", ())) for arg in as_tuple(args, self.inputs)]
                raise ValueError(f"{self.name}: shapes {' and '.join(shapes)} do not broadcast")
        return 0

    cdef tuple operands(self, tuple args):
        if len(args) != self.inputs or not all(
            [type(arg) is Tensor or code_of_scalar(arg) != UNSUPPORTED for arg in args]
        ):
            raise TypeError(f"{self.name} takes {self.inputs} tensors or numbers")
        return args

    def rule(self, *args):
        """The shape rule: a TensorSpec, or one for each result."""
        cdef Shape shape
        cdef Loop loop = self.loop_for(tuple_items(self.operands(args)))
        self.shape_of(tuple_items(args), &shape)
        sizes = shape_tuple(shape.ndim, shape.dims)
        specs = [new_spec(sizes, loop.codes[self.inputs + i]) for i in range(self.outputs)]
        return specs[0] if self.outputs == 1 else tuple(specs)


cdef inline int code_of_operand(PyObject* value) noexcept:
    return (<Tensor>value).code if is_tensor(value) else code_of_scalar(<object>value)


cdef inline int first_written(Elementwise self, Operator op) noexcept:
    """`out` follows the inputs. In place it is the first of them."""
    return self.inputs if op.count > self.inputs else 0


cdef object run_elementwise(Elementwise self, Operator op, Keys keys, PyObject** args):
    """Most calls are one straight line through memory, and so one call of the inner loop."""
    cdef Loop loop = self.loop_for(args)
    cdef char* data[MAX_OPERANDS]
    cdef cnp.npy_intp steps[MAX_OPERANDS]
    cdef Item scalars[MAX_OPERANDS]
    cdef PyObject* widest = NULL
    cdef PyObject* operand
    cdef Tensor out
    cdef cnp.npy_intp count
    cdef int i
    if loop.function == NULL or self.outputs > 1 or device_id(keys) != CPU_ID:
        return run_general(self, op, keys, args, loop)
    for i in range(self.inputs):
        operand = args[i]
        if not is_tensor(operand):
            if not packs(<object>operand, loop.codes[i], &scalars[i]):
                return run_general(self, op, keys, args, loop)
            data[i], steps[i] = <char*>&scalars[i], 0
            continue
        if (<Tensor>operand).code != loop.codes[i] or (<Tensor>operand).step == NOT_FLAT:
            return run_general(self, op, keys, args, loop)
        data[i], steps[i] = (<Tensor>operand).data, (<Tensor>operand).step
        if (<Tensor>operand).ndim == 0:
            steps[i] = 0
        elif widest == NULL:
            widest = operand
        elif not has_shape(<Tensor>operand, (<Tensor>widest).ndim, (<Tensor>widest).dims):
            return run_general(self, op, keys, args, loop)
    if op.written:
        out = <Tensor>args[first_written(self, op)]
        if not takes_line(self, args, out, widest, loop.codes[self.inputs]):
            return run_general(self, op, keys, args, loop)
    elif widest == NULL:
        out = allocate(keys, loop.codes[self.inputs], 0, NULL)
    else:
        out = allocate(keys, loop.codes[self.inputs], (<Tensor>widest).ndim, (<Tensor>widest).dims)
    data[self.inputs], steps[self.inputs], count = out.data, out.step, out.size
    fp_clear()
    if count > HOLD_GIL:
        with nogil:
            loop.function(data, &count, steps, loop.data)
    elif count:
        loop.function(data, &count, steps, loop.data)
    finish_loop(self.ufunc_name, fp_errors())
    return out


cdef inline bint packs(object value, int code, Item* item) except -1:
    """False for a Python int that the dtype can't hold. NumPy knows what that means."""
    if type(value) is not int:
        pack(value, code, item)
        return True
    try:
        pack(value, code, item)
    except OverflowError:
        return False
    return True


cdef inline bint takes_line(
    Elementwise self, PyObject** args, Tensor out, PyObject* widest, int code
) noexcept:
    if widest == NULL:
        if out.ndim:
            return False
    elif not has_shape(out, (<Tensor>widest).ndim, (<Tensor>widest).dims):
        return False
    return out.code == code and out.step != NOT_FLAT and not spoils_input(self, args, out)


cdef bint spoils_input(Elementwise self, PyObject** args, Tensor out) noexcept:
    """An element may be written where it was just read, but nowhere else that is read."""
    cdef int i
    for i in range(self.inputs):
        if is_tensor(args[i]) and not (same_elements(<Tensor>args[i], out) and out.step):
            if may_overlap(<Tensor>args[i], out):
                return True
    return False


cdef object run_general(Elementwise self, Operator op, Keys keys, PyObject** args, Loop loop):
    """Broadcasting, casts, any strides, several results, and the meta device."""
    cdef Shape shape
    cdef Tensor out
    cdef list outs = [], results
    cdef bint resize = False, by_numpy
    cdef int i, position
    cdef double size = 1
    self.shape_of(args, &shape)
    for i in range(self.outputs if op.written else 0):
        position = first_written(self, op) + i
        out = <Tensor>args[position]
        outs.append(out)
        resize |= check_out(
            op, position, out, loop.codes[self.inputs + i], shape.ndim, shape.dims, True
        )
    for i in range(shape.ndim):
        size *= shape.dims[i]
    by_numpy = device_id(keys) == CPU_ID and (loop.function == NULL or size > SMALL)
    if by_numpy and outs and not resize:
        self.ufunc(*numpy_operands(self, args), out=tuple([as_ndarray(out) for out in outs]))
        return pack_results(op, outs)
    results = None if by_numpy else walk_operands(self, keys, args, loop, &shape)
    if results is None:
        arrays = self.ufunc(*numpy_operands(self, args))
        results = [as_result(array) for array in (arrays if self.outputs > 1 else (arrays,))]
    for out, result in zip(outs, results):
        if not has_shape(out, shape.ndim, shape.dims):
            become(out, allocate(keys, out.code, shape.ndim, shape.dims))
        copy_into(out, <Tensor>result)
    return pack_results(op, outs or results)


cdef list numpy_operands(Elementwise self, PyObject** args):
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


cdef list walk_operands(Elementwise self, Keys keys, PyObject** args, Loop loop, Shape* shape):
    """New tensors with the results, laid out as NumPy would. None if NumPy must be asked."""
    cdef Walk walk
    cdef Item scalars[MAX_OPERANDS]
    cdef Tensor tensor
    cdef list results = [], casts = []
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
    sort_axes(&walk)
    for i in range(self.outputs):
        tensor = allocate_along(&walk, keys, loop.codes[self.inputs + i], shape.ndim, shape.dims)
        add_tensor(&walk, tensor)
        results.append(tensor)
    if computes and tensor.size:
        merge_axes(&walk)
        lengthen_inner_loop(&walk)
        fp_clear()
        if tensor.size > HOLD_GIL:
            with nogil:
                run_walk(&walk, loop.function, loop.data)
        else:
            run_walk(&walk, loop.function, loop.data)
        finish_loop(self.ufunc_name, fp_errors())
    return results

"""Kernels that call another array library. The Meta kernel goes first, so every backend shares
its checks, shapes and dtypes, and its result becomes the Tensor around the library's array."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from functools import partial

from tdispatch._core.bind cimport MAX_ARGUMENTS, as_tuple, flatten, has, pack_results
from tdispatch._core.capi cimport vectorcall
from tdispatch._core.cpu.elementwise cimport Elementwise
from tdispatch._core.cpu.loops cimport Loop
from tdispatch._core.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.dtypes cimport (
    BOOL,
    DTYPES,
    FLOAT32,
    INT64,
    UINT64,
    UNSUPPORTED,
    Item,
    code_of,
    dtypes,
    pack,
    unpack,
)
from tdispatch._core.exchange cimport from_native, native_of, scalar_tensor
from tdispatch._core.keys cimport BACKEND, DEVICE_BITS, DEVICE_SHIFT, META_ID, Keys
from tdispatch._core.outputs cimport check_out
from tdispatch._core.python_kernel cimport scalars_as_tensors
from tdispatch._core.storage cimport new_storage
from tdispatch._core.strided cimport MAX_OPERANDS
from tdispatch._core.structured cimport deliver
from tdispatch._core.tensor cimport Shape, Tensor, allocate, is_tensor, on_cpu, track
from tdispatch._core.windows cimport current_array, is_around, new_window, write_array


cdef class LibraryKernel(Kernel):
    cdef object backend
    cdef object fn
    cdef list own_dtypes  # the library's dtype for each code, once it has been asked for

    def __cinit__(self, backend, fn, *_args, **_kwargs):
        self.backend, self.fn, self.own_dtypes = backend, fn, [None] * DTYPES

    cdef inline object own_dtype(self, int code):
        dtype = self.own_dtypes[code]
        if dtype is None:
            dtype = self.backend.own_dtype(dtypes[code])  # or it says that it lacks this one
            if self.backend.has_fixed_dtypes:
                self.own_dtypes[code] = dtype
        return dtype

    cdef inline object as_code(self, object array, int code):
        dtype, wanted = array.dtype, self.own_dtype(code)
        return array if dtype is wanted or dtype == wanted else self.backend.cast(array, wanted)


@cython.final
cdef class AdaptedElementwise(LibraryKernel):
    """`fn` gets its operands in the dtypes of NumPy's loop, so the library promotes nothing.

    `stand_ins` maps each of those dtypes that `fn` does not take to one that it does.
    """

    cdef Elementwise rule
    cdef int stand_ins[DTYPES]

    def __cinit__(self, _backend, _fn, Elementwise rule not None, dict stand_ins not None):
        self.function = <KernelFunction>run_adapted_elementwise
        self.rule = rule
        for code, dtype in enumerate(dtypes):
            self.stand_ins[code] = code_of(stand_ins.get(dtype, dtype))


cdef object run_adapted_elementwise(
    AdaptedElementwise self, Operator op, Keys keys, PyObject** args
):
    cdef Loop loop = self.rule.loop_for(args)
    cdef PyObject* stack[MAX_OPERANDS]
    cdef Shape shape
    cdef Item item
    cdef int i, code, count = 0, inputs = self.rule.inputs
    cdef bint alike = False  # a Python number will take its dtype from an array of the same
    self.rule.shape_of(args, &shape)
    for i in range(inputs):
        if loop.codes[i] == UNSUPPORTED:
            raise TypeError(f"{op.name} has no loop for these dtypes on {self.backend.name}")
        alike |= is_tensor(args[i]) and loop.codes[i] == loop.codes[inputs - 1 - i]
    try:
        for i in range(inputs):
            code = self.stand_ins[loop.codes[i]]
            if is_tensor(args[i]):
                operand = current_array(<Tensor>args[i])
                if (<Tensor>args[i]).code != code:
                    operand = self.as_code(operand, code)
            elif alike and inputs == 2:
                pack(<object>args[i], code, &item)
                operand = unpack(<char*>&item, code)
            else:
                operand = native_of(scalar_tensor(<object>args[i], code, keys))
            Py_INCREF(operand)
            stack[count] = <PyObject*>operand
            count += 1
        if inputs == 2 and compares_signs(loop):
            value = compare_signs(self, <object>stack[0], <object>stack[1], loop.codes[0] == INT64)
        else:
            value = vectorcall(self.fn, stack, count, NULL)
    except OverflowError:
        if loop.codes[inputs] != BOOL or count == inputs:
            raise
        value = self.fn(*[beyond_range(self, <object>args[i]) for i in range(inputs)])
    finally:
        for i in range(count):
            Py_XDECREF(stack[i])
    if self.rule.outputs == 1:
        result = allocate(keys, loop.codes[inputs], shape.ndim, shape.dims)
        return fresh(self, op, keys, args, result, value)
    return pack_results(op, [
        fresh(
            self, op, keys, args, allocate(keys, loop.codes[inputs + i], shape.ndim, shape.dims),
            value[i],
        )
        for i in range(self.rule.outputs)
    ])


cdef inline bint compares_signs(Loop loop) noexcept:
    cdef int low = min(loop.codes[0], loop.codes[1]), high = max(loop.codes[0], loop.codes[1])
    return low == INT64 and high == UINT64 and loop.codes[2] == BOOL


cdef object compare_signs(LibraryKernel self, object left, object right, bint left_is_signed):
    """No dtype holds both int64 and uint64, but floats keep the order where signs differ."""
    return self.backend.namespace.where(
        (left if left_is_signed else right) < 0,
        self.fn(self.as_code(left, FLOAT32), self.as_code(right, FLOAT32)),
        self.fn(self.as_code(left, UINT64), self.as_code(right, UINT64)),
    )


cdef object beyond_range(LibraryKernel self, object operand):
    """To integers, a number that their dtype can't hold may as well be infinite."""
    if type(operand) is Tensor:
        return self.as_code(current_array(<Tensor>operand), FLOAT32)
    return INFINITY if operand > 0 else -INFINITY


cdef Tensor fresh(
    LibraryKernel self, Operator op, Keys keys, PyObject** args, Tensor result, object array
):
    """Put an array into a tensor that has only its shape and dtype so far."""
    cdef int position
    array = self.as_code(array, result.code)
    for position in range(op.count):
        if is_tensor(args[position]) and is_around(<Tensor>args[position], array):
            array = self.backend.copy(array)  # the library found nothing to do
    result.keys = keys & DEVICE_BITS | BACKEND
    track(result)
    result.native = array
    return result


@cython.final
cdef class Adapted(LibraryKernel):
    """`fn` gets arrays and the library's dtypes, and no Device: the guard has chosen that.

    `rule` is None where values decide the shape. The arguments in the mask `promoted` are cast to
    the first result's dtype. If the operator writes its first argument, `fn` returns that one's new
    value. If it makes a view, `inverse(base, value, *arguments)` gives the base's new value.
    """

    cdef Kernel rule
    cdef uint64_t promoted
    cdef uint64_t dtype_arguments
    cdef object inverse
    cdef tuple keywords

    def __cinit__(self, _backend, _fn, Operator op not None, Kernel rule, promoted, inverse):
        self.function = <KernelFunction>run_adapted
        self.rule, self.promoted, self.inverse = rule, promoted, inverse
        for position, argument in enumerate(op.schema.arguments):
            if argument.type in ("ScalarType", "ScalarType?"):
                self.dtype_arguments |= <uint64_t>1 << <int>position
        device = op.names[op.device_argument] if op.device_argument >= 0 else None
        self.keywords = tuple([name for name in op.keywords or () if name != device]) or None

    cdef object as_arrays(self, object value, int code, bint may_be_on_host):
        if type(value) is tuple:
            return [self.as_arrays(item, code, may_be_on_host) for item in <tuple>value]
        if value is None:
            return None
        array = native_of(<Tensor>value)
        if code < 0 or (<Tensor>value).code == code or (may_be_on_host and on_cpu(<Tensor>value)):
            return array
        return self.as_code(array, code)


cdef object run_adapted(Adapted self, Operator op, Keys keys, PyObject** args):
    cdef PyObject* stack[MAX_ARGUMENTS]
    cdef int position, count = 0, code = -1
    cdef Keys on_meta = keys & ~DEVICE_BITS | <Keys>META_ID << DEVICE_SHIFT
    results = None if self.rule is None else self.rule.function(self.rule, op, on_meta, args)
    if self.promoted and (op.written or results is not None):
        code = (<Tensor?>(<object>args[0] if op.written else flatten(results, [])[0])).code
    cdef bint in_result = code >= 0 and not op.written
    try:
        for position in range(op.count):
            value = <object>args[position]
            if position == op.device_argument:
                continue
            if has(op.tensors | op.tensor_lists, position):
                if in_result and has(self.promoted, position) and type(value) in (int, float):
                    # Directly, since it may not promote with all the arguments: see `where`.
                    value = scalar_tensor(value, code, keys)
                elif type(value) is not Tensor:
                    value = scalars_as_tensors(op, keys, args, value)
                value = self.as_arrays(
                    value, code if has(self.promoted, position) else -1,
                    has(op.host_indices, position),
                )
            elif has(self.dtype_arguments, position) and value is not None:
                value = self.own_dtype(code_of(value))
            Py_INCREF(value)
            stack[count] = <PyObject*>value
            count += 1
        if self.keywords is None:
            value = vectorcall(self.fn, stack, count, NULL)
        else:
            value = vectorcall(self.fn, stack, count - len(self.keywords), <PyObject*>self.keywords)
        if op.written:
            write_array(<Tensor?>args[0], self.as_code(value, (<Tensor>args[0]).code))
            return results
        if type(results) is Tensor and op.sources[0] == 0 and is_tensor(args[0]):
            return view(self, op, keys, args, <Tensor>results, value, as_tuple(stack, count)[1:])
    finally:
        for position in range(count):
            Py_XDECREF(stack[position])
    if type(results) is Tensor:
        return fresh(self, op, keys, args, <Tensor>results, value)
    arrays = list(value) if isinstance(value, (tuple, list)) else [value]
    if results is None:
        tensors = [from_native(keys, array) for array in arrays]
        is_list = len(op.sources) == 1 and not op.returns_tensor
        return tensors if is_list else pack_results(op, tensors)
    for tensor, array in zip(flatten(results, []), arrays, strict=True):
        fresh(self, op, keys, args, <Tensor>tensor, array)
    return results


cdef Tensor view(
    Adapted self, Operator op, Keys keys, PyObject** args, Tensor result, object array, tuple rest
):
    """It is a view exactly where it would be one in NumPy, as far as the library allows."""
    cdef Tensor base = <Tensor>args[0]
    array = self.as_code(array, result.code)
    result.keys = keys & DEVICE_BITS | BACKEND
    track(result)
    if result.storage is not base.storage:
        result.native = self.backend.copy(array)
    elif not self.backend.aliases:
        read = partial(apply, self.fn, rest, self.keywords)
        inverse = partial(apply, self.inverse, rest, self.keywords)
        result.native = new_window(base, array, read, inverse)
        result.frozen |= self.inverse is None
    else:
        result.native = array
        if result.size and not self.backend.shares_memory(array, native_of(base)):
            result.storage = new_storage(0, False)
    return result


def apply(fn, tuple rest not None, tuple keywords, *arrays):
    positional = len(rest) - len(keywords or ())
    return fn(*arrays, *rest[:positional], **dict(zip(keywords or (), rest[positional:])))


@cython.final
cdef class ViaFunctional(Kernel):
    """An `out=` or in-place form, from a kernel of the functional form."""

    cdef Operator functional
    cdef Kernel kernel
    cdef bint casts

    def __cinit__(self, Operator functional not None, Kernel kernel not None, bint casts):
        self.function = <KernelFunction>run_via_functional
        self.functional, self.kernel, self.casts = functional, kernel, casts


cdef object run_via_functional(ViaFunctional self, Operator op, Keys keys, PyObject** args):
    cdef Tensor result
    cdef int i, first = self.functional.count if op.count > self.functional.count else 0
    cdef list results = flatten(self.kernel.function(self.kernel, self.functional, keys, args), [])
    cdef list targets = [<Tensor?>args[first + i] for i in range(len(results))]
    for i, result in enumerate(results):
        check_out(op, first + i, targets[i], result.code, result.ndim, result.dims, self.casts)
    for target, result in zip(targets, results):
        deliver(<Tensor>target, result)
    return pack_results(op, targets)


@cython.final
cdef class Guarded(Kernel):
    """Runs a kernel within the context manager that `guard()` returns."""

    cdef Kernel inner
    cdef object guard

    def __cinit__(self, Kernel inner not None, guard):
        self.function = <KernelFunction>run_guarded
        self.inner, self.guard = inner, guard


cdef object run_guarded(Guarded self, Operator op, Keys keys, PyObject** args):
    with self.guard():
        return self.inner.function(self.inner, op, keys, args)

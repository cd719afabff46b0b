"""A Python function as a kernel or as a fallback."""

cimport cython
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uint64_t

from tdispatch._core.base.messages import lost_write_error, moved_error
from tdispatch.errors import AutogradError

from tdispatch._core.base.capi cimport (
    enter_recursion,
    leave_recursion,
    lowest_bit,
    size_of,
    vectorcall,
)
from tdispatch._core.base.context cimport current, enter, leave
from tdispatch._core.base.dtypes cimport UNSUPPORTED, WEAK_INT, code_of_scalar, promote, strong
from tdispatch._core.base.keys cimport (
    AUTOGRAD,
    BACKEND,
    CPU_ID,
    GRAD_KEYS,
    TAPED,
    TRACKED,
    Device,
    device_id,
    device_of,
    mixes_with_cpu,
    new_keyset,
)
from tdispatch._core.base.observers cimport is_observed, of_thread
from tdispatch._core.calls.bind cimport MAX_ARGUMENTS, as_tuple, flatten, has, tensors_among
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction
from tdispatch._core.calls.result_checks cimport check_results
from tdispatch._core.tensors.tensor cimport Tensor, is_strided, is_tensor
from tdispatch._core.tensors.wrapping cimport array_of, scalar_tensor

cdef extern from *:
    """
    #define td_call_function(f, args, n) (((PyFunctionObject *)(f))->vectorcall(f, args, n, NULL))
    """
    bint is_function "PyFunction_Check"(PyObject*)
    # The interpreter guards a Python function's recursion by itself.
    object call_function "td_call_function"(PyObject* function, PyObject** args, size_t count)

cdef extern from "kernel_depth.h":
    int enter_kernel "td_enter_kernel"() except -1
    void leave_kernel "td_leave_kernel"()


cdef object call_user(object fn, Keys keys, PyObject** args, Py_ssize_t count, tuple keywords):
    """Call code that may call operators. If the call has passed Autograd, that is excluded."""
    token = enter(current().beneath_autograd()) if keys & GRAD_KEYS == TRACKED else None
    try:
        enter_kernel()
        try:
            return vectorcall(fn, args, count, NULL if keywords is None else <PyObject*>keywords)
        finally:
            leave_kernel()
    finally:
        if token is not None:
            leave(token)


cdef int promote_with(int code, object value) noexcept:
    cdef int other
    if type(value) is tuple:
        for item in <tuple>value:
            code = promote_with(code, item)
        return code
    other = (<Tensor>value).code if type(value) is Tensor else code_of_scalar(value)
    return code if other == UNSUPPORTED else promote(code, other)


cdef int code_as_tensor(Operator op, PyObject** args, object value) noexcept:
    """The dtype of a number that is given as a Tensor: Python's are promoted with the inputs."""
    cdef uint64_t mask = (op.tensors | op.tensor_lists) & ~op.host_indices
    cdef int position, code = code_of_scalar(value)
    if code >= WEAK_INT:
        for position in range(op.count):
            is_out = has(op.written, position) and position >= op.positional
            if has(mask, position) and not is_out:
                code = promote_with(code, <object>args[position])
    return strong(code)


cdef object scalars_as_tensors(Operator op, Keys keys, PyObject** args, object value):
    """A tensor argument with its numbers as 0-d tensors."""
    if type(value) is Tensor or value is None:
        return value
    if type(value) is tuple:
        return tuple([scalars_as_tensors(op, keys, args, item) for item in <tuple>value])
    return scalar_tensor(value, code_as_tensor(op, args, value), keys)


cdef object as_arrays(object value):
    if type(value) is tuple:
        enter_recursion()  # a formula's argument of type Any may be nested to any depth
        try:
            return tuple([as_arrays(item) for item in <tuple>value])
        finally:
            leave_recursion()
    return array_of(<Tensor>value) if type(value) is Tensor else value


@cython.final
cdef class PythonKernel(Kernel):
    """Calls `fn([keyset,] [op,] *args, **keyword_only)`, and checks what it returns."""

    cdef object fn
    cdef bint arrays  # gets the backend's arrays for Tensors
    cdef bint keep_scalars  # gets scalars as they came, not as 0-d tensors
    cdef bint with_keyset
    cdef bint with_op
    cdef uint64_t lists  # the arguments that it gets as lists, not as tuples
    cdef bint stays  # its results must be on the call's device
    cdef bint declines  # its NotImplemented is handed on, to a `Declining` around it
    cdef bint plain

    def __cinit__(
        self, fn, *, bint arrays=False, bint keep_scalars=False, bint with_keyset=False,
        bint with_op=False, uint64_t lists=0, bint stays=False, bint declines=False,
    ):
        self.function = <KernelFunction>run_python
        self.fn, self.arrays, self.keep_scalars, self.lists = fn, arrays, keep_scalars, lists
        self.with_keyset, self.with_op, self.stays = with_keyset, with_op, stays
        self.declines = declines
        self.plain = not (arrays or with_keyset or with_op or lists)


cdef inline bint only_tensors(Operator op, PyObject** args) noexcept:
    cdef uint64_t mask = op.tensors
    while mask and is_tensor(args[lowest_bit(mask)]):
        mask &= mask - 1
    return not mask and not op.tensor_lists


cdef object run_python(PythonKernel self, Operator op, Keys keys, PyObject** args):
    if not self.plain or not only_tensors(op, args):
        if self.arrays and op.written and not is_strided(keys):
            returned = call_watched(self, op, keys, args)
        else:
            returned = call_prepared(self, op, keys, args)
    elif keys & TRACKED or op.keywords is not None or not is_function(<PyObject*>self.fn):
        returned = call_user(self.fn, keys, args, op.positional, op.keywords)
    else:
        returned = call_function(<PyObject*>self.fn, args, op.positional)
    if op.returns_fresh_tensor and type(returned) is Tensor and not self.stays:
        return returned
    if returned is None and size_of(<PyObject*>op.sources) == 0:
        return None
    if returned is NotImplemented and self.declines:
        return returned
    returned = check_results(op, keys, args, returned)
    if self.stays:
        check_device(op, keys, args, returned)
    return returned


cdef int check_device(Operator op, Keys keys, PyObject** args, object returned) except -1:
    """Refuse a result that is neither on the call's device nor on the one that it asks for."""
    cdef Tensor tensor
    cdef Keys asked = keys
    if type(returned) is Tensor and device_id((<Tensor>returned).keys) == device_id(keys):
        return 0
    if op.device_argument >= 0 and args[op.device_argument] != <PyObject*>None:
        asked = (<Device>args[op.device_argument]).keys
    for tensor in flatten(returned, []):
        if device_id(tensor.keys) == CPU_ID and mixes_with_cpu(keys):
            continue
        if tensor.keys & BACKEND and device_id(tensor.keys) not in (
            device_id(keys), device_id(asked)
        ):
            raise moved_error(op.name, device_of(keys), tensor.device)
    return 0


cdef object call_watched(PythonKernel self, Operator op, Keys keys, PyObject** args):
    """Where `x *= 2` only rebinds the kernel's own variable, the write would be lost unseen."""
    cdef int position
    mark = device_of(keys).backend.write_mark
    if mark is None:
        return call_prepared(self, op, keys, args)
    watched = []
    for position in range(op.count):
        if has(op.written, position):
            for tensor in flatten(<object>args[position], []):
                if (<Tensor>tensor).size:
                    array = array_of(<Tensor>tensor)
                    watched.append((op.names[position], array, mark(array)))
    returned = call_prepared(self, op, keys, args)
    for name, array, before in watched:
        if mark(array) == before and returned is not NotImplemented:
            raise lost_write_error(op.name, name, device_of(keys))
    return returned


cdef object call_prepared(PythonKernel self, Operator op, Keys keys, PyObject** args):
    cdef PyObject* stack[MAX_ARGUMENTS + 2]
    cdef int position, count = 0
    if self.arrays and keys & AUTOGRAD:
        raise AutogradError(
            f"{op.name}: a kernel that takes arrays can't run at or above the Autograd key, where "
            "it would lose the gradient. Register it for a backend"
        )
    if self.arrays and keys & TAPED:  # at a layer, so the tape beneath may never see this write
        for value in tensors_among(args, op.written):
            (<Tensor>value).storage.is_exposed = True
    try:
        if self.with_keyset:
            count = push(stack, count, new_keyset(keys))
        if self.with_op:
            count = push(stack, count, op)
        for position in range(op.count):
            value = <object>args[position]
            if has(op.tensors | op.tensor_lists, position):
                if type(value) is not Tensor and not self.keep_scalars:
                    value = scalars_as_tensors(op, keys, args, value)
                elif self.keep_scalars and is_observed():
                    value = of_thread().stand_in_for(value)
                if self.arrays:
                    value = as_arrays(value)
            if has(self.lists, position) and type(value) is tuple:
                value = list(<tuple>value)
            count = push(stack, count, value)
        return call_user(self.fn, keys, stack, count - (op.count - op.positional), op.keywords)
    finally:
        for position in range(count):
            Py_XDECREF(stack[position])


cdef inline int push(PyObject** stack, int count, object value) noexcept:
    Py_INCREF(value)
    stack[count] = <PyObject*>value
    return count + 1


@cython.final
cdef class MissingKernel(Kernel):
    """Raises the error that `make_error(arguments)` returns."""

    cdef object make_error

    def __cinit__(self, make_error):
        self.function = <KernelFunction>run_missing
        self.make_error = make_error


cdef object run_missing(MissingKernel self, Operator op, Keys _keys, PyObject** args):
    raise self.make_error(as_tuple(args, op.count))


@cython.final
cdef class Amended(Kernel):
    """Returns `amend(keyset, op, arguments, result)` in place of what a kernel returned."""

    cdef Kernel inner
    cdef object amend

    def __cinit__(self, Kernel inner not None, amend):
        self.function = <KernelFunction>run_amended
        self.inner, self.amend = inner, amend


cdef object run_amended(Amended self, Operator op, Keys keys, PyObject** args):
    result = self.inner.function(self.inner, op, keys, args)
    return self.amend(new_keyset(keys), op, [<object>args[i] for i in range(op.count)], result)

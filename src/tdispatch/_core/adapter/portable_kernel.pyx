"""Kernels that call another array library. The Meta kernel goes first, so every backend shares
its checks, shapes and dtypes, and its result becomes the Tensor around the library's array."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uint64_t

from functools import partial

from tdispatch._core.adapter.standard_index import steps_back

from tdispatch._core.base.capi cimport lowest_bit, unlikely, vectorcall
from tdispatch._core.base.dtypes cimport DTYPES, code_of, dtypes
from tdispatch._core.base.keys cimport on_meta
from tdispatch._core.calls.bind cimport MAX_ARGUMENTS, as_tuple, flatten, has, pack_results
from tdispatch._core.calls.dispatch cimport KernelFunction
from tdispatch._core.kernels.python_kernel cimport scalars_as_tensors
from tdispatch._core.tensors.replayed_views cimport (
    Replay,
    current_array,
    is_around,
    new_replay,
    write_array,
)
from tdispatch._core.tensors.tensor cimport is_strided, is_tensor, shape_tuple
from tdispatch._core.tensors.wrapping cimport array_of, from_array, scalar_tensor

cnp.import_array()


cdef class LibraryKernel(Kernel):
    def __cinit__(self, backend, fn, *_args, **_kwargs):
        self.backend, self.fn, self.own_dtypes = backend, fn, [None] * DTYPES
        self.copy, self.checks_dtypes = backend.namespace.duplicate, not backend.has_fixed_dtypes
        self.generator = backend.generator

    cdef object own_dtype(self, int code):
        dtype = self.own_dtypes[code]
        if unlikely(dtype is None):
            dtype = self.backend.own_dtype(dtypes[code])  # or it says that it lacks this one
            if not self.checks_dtypes:
                self.own_dtypes[code] = dtype
        return dtype

    cdef object as_code(self, object array, int code):
        dtype, wanted = array.dtype, self.own_dtype(code)
        return array if dtype is wanted or dtype == wanted else self.backend.cast(array, wanted)

    cdef object operand(self, Tensor tensor, int code):
        """A tensor's array in the dtype of `code`, or in its own if that is negative."""
        if is_strided(tensor.keys):  # an index from the host
            return array_of(tensor)
        if self.checks_dtypes:
            self.own_dtype(tensor.code)
        array = current_array(tensor)
        return array if code < 0 or code == tensor.code else self.as_code(array, code)

    cdef Tensor fresh(self, Operator op, Keys keys, PyObject** args, Tensor result, object array):
        """Put an array into a tensor that has only its shape and dtype so far."""
        cdef uint64_t mask = op.tensors | op.tensor_lists
        if result.ndim == 0 and isinstance(array, cnp.generic):
            array = self.backend.namespace.asarray(array)
        array = self.as_code(array, result.code)
        while mask:
            if holds(<object>args[lowest_bit(mask)], array):
                array = self.copy(array)  # the library found nothing to do
            mask &= mask - 1
        place(result, keys).wrapped = self.laid_out(result, array)
        return result

    cdef object laid_out(self, Tensor result, object array):
        """With the tensor's own strides, if the backend keeps to them."""
        if self.generator is None or result.ndim == 0:
            return array
        strides = shape_tuple(result.ndim, result.strides)
        return array if array.strides == strides else self.generator.laid_out(array, strides)


cdef bint holds(object argument, object array) noexcept:
    if type(argument) is tuple:
        for item in <tuple>argument:
            if holds(item, array):
                return True
    return type(argument) is Tensor and is_around(<Tensor>argument, array)


@cython.final
cdef class Adapted(LibraryKernel):
    """`fn` gets arrays and the library's dtypes, and no Device: the guard has chosen that.

    `rule` is None where values decide the shape. The arguments in the mask `promoted` are cast to
    the first result's dtype. If the operator writes its first argument, `fn` returns that one's new
    value. If it makes a view, `inverse(base, value, *arguments)` gives the base's new value.
    `indexes` marks basic indexing, which takes numbers as they are, and whose views need no check.
    With `casts`, `fn` casts for itself, and takes numbers too.
    """

    cdef Kernel rule
    cdef uint64_t promoted
    cdef uint64_t dtype_arguments
    cdef tuple keywords
    cdef object read  # `fn` and `inverse`, with all arguments by position
    cdef object inverse
    cdef object shares_memory  # None if the library's views can't be relied on
    cdef bint indexes
    cdef bint makes_view
    cdef bint casts
    cdef bint skips_empty  # a lazy library would compute for nothing, and CUDA's may refuse a 0

    def __cinit__(
        self, backend, fn, Operator op not None, Kernel rule, promoted, inverse, bint indexes,
        bint casts,
    ):
        self.function = <KernelFunction>run_adapted
        self.rule, self.promoted, self.indexes, self.casts = rule, promoted, indexes, casts
        self.skips_empty = backend.lazy or backend.generator is not None
        for position, argument in enumerate(op.schema.arguments):
            if argument.type in ("ScalarType", "ScalarType?"):
                self.dtype_arguments |= <uint64_t>1 << <int>position
        device = op.names[op.device_argument] if op.device_argument >= 0 else None
        self.keywords = tuple([name for name in op.keywords or () if name != device]) or None
        self.read, self.inverse = fn, inverse
        if self.keywords is not None:
            self.read = partial(by_position, fn, self.keywords)
            self.inverse = inverse and partial(by_position, inverse, self.keywords)
        self.makes_view = not op.written and list(op.sources) == [0]
        self.shares_memory = backend.shares_memory if backend.aliases else None

    cdef object operands(self, object value, int code):
        if type(value) is tuple:
            return [self.operands(item, code) for item in <tuple>value]
        return None if value is None else self.operand(<Tensor?>value, code)


def by_position(fn, tuple keywords not None, *values):
    return fn(*values[:-len(keywords)], **dict(zip(keywords, values[-len(keywords):])))


cdef object run_adapted(Adapted self, Operator op, Keys keys, PyObject** args):
    cdef PyObject* stack[MAX_ARGUMENTS]
    cdef int position, wanted, count = 0, code = -1
    results = None if self.rule is None else self.rule.function(self.rule, op, on_meta(keys), args)
    if op.written:
        code = (<Tensor?>args[0]).code
    elif type(results) is Tensor:
        code = (<Tensor>results).code
        self.own_dtype(code)
    elif results is not None:
        code = (<Tensor?>flatten(results, [])[0]).code
    if self.skips_empty and not (self.makes_view or op.written) and is_empty(results):
        return without_elements(self, op, keys, args, results)
    try:
        for position in range(op.count):
            value = <object>args[position]
            if position == op.device_argument:
                continue
            if has(op.tensors | op.tensor_lists, position):
                wanted = code if has(self.promoted, position) else -1
                if type(value) is Tensor:
                    value = self.operand(<Tensor>value, -1 if self.casts else wanted)
                elif (self.indexes or self.casts) and wanted >= 0:
                    value = number_as(value, wanted)
                elif wanted >= 0 and not op.written and type(value) in (int, float):
                    # Directly, since it may not promote with all the arguments: see `where`.
                    value = array_of(scalar_tensor(value, wanted, keys))
                elif wanted >= 0 and type(value) is tuple:  # likewise: see `stack`
                    value = [
                        self.operand(<Tensor>entry, wanted) if type(entry) is Tensor
                        else array_of(scalar_tensor(entry, wanted, keys))
                        for entry in <tuple>value
                    ]
                else:
                    value = self.operands(scalars_as_tensors(op, keys, args, value), wanted)
            elif has(self.dtype_arguments, position) and value is not None:
                value = self.own_dtype(code_of(value))
            Py_INCREF(value)
            stack[count] = <PyObject*>value
            count += 1
        value = call_library(self, stack, count)
        if op.written:
            if <PyObject*>value != stack[0]:
                value = self.as_code(value, code)
            write_array(<Tensor>args[0], value)
            return results
        if type(results) is Tensor:
            if self.makes_view and is_tensor(args[0]):
                return view(self, keys, <Tensor>args[0], <Tensor>results, value, stack, count)
            return self.fresh(op, keys, args, <Tensor>results, value)
    finally:
        for position in range(count):
            Py_XDECREF(stack[position])
    arrays = list(value) if isinstance(value, (tuple, list)) else [value]
    if results is None:
        tensors = [self.fresh(op, keys, args, from_array(keys, array), array) for array in arrays]
        is_list = len(op.sources) == 1 and not op.returns_tensor
        return tensors if is_list else pack_results(op, tensors)
    for tensor, array in zip(flatten(results, []), arrays, strict=True):
        self.fresh(op, keys, args, <Tensor>tensor, array)
    return results


cdef object call_library(Adapted self, PyObject** stack, int count):
    try:
        if self.keywords is None:
            return vectorcall(self.fn, stack, count, NULL)
        return vectorcall(self.fn, stack, count - len(self.keywords), <PyObject*>self.keywords)
    except Exception as error:
        self.backend.namespace.blame_dtype(error, self.read, as_tuple(stack, count))
        raise


cdef bint is_empty(object results) except -1:
    if type(results) is Tensor:
        return not (<Tensor>results).size
    return results is not None and not any([result.size for result in flatten(results, [])])


cdef object without_elements(Adapted self, Operator op, Keys keys, PyObject** args, object results):
    """Results that have no elements need nothing of their operands to be computed."""
    cdef Tensor result
    for result in flatten(results, []):
        array = self.backend.namespace.empty(result.shape, dtype=self.own_dtype(result.code))
        self.fresh(op, keys, args, result, array)
    return results


cdef Tensor view(
    Adapted self, Keys keys, Tensor base, Tensor result, object array, PyObject** stack, int count
):
    """It is a view exactly where it would be one in NumPy, whatever the library made of it."""
    cdef bint trusted = self.shares_memory is not None
    source = <object>stack[0]
    if isinstance(array, cnp.generic):
        array = self.backend.namespace.asarray(array)
    if not self.indexes:
        array = self.as_code(array, result.code)
    place(result, keys)
    if result.storage is not base.storage:
        if self.indexes or not trusted or self.shares_memory(array, source):
            array = self.copy(array)
        result.wrapped = self.laid_out(result, array)
    elif array is source:
        result.wrapped = base.wrapped
    elif trusted and type(base.wrapped) is not Replay and (
        (self.indexes and not steps_back(<object>stack[1]))  # which may take a `flip`
        or result.size == 0
        or self.shares_memory(array, source)
    ):
        result.wrapped = array
    else:
        arguments = as_tuple(stack + 1, count - 1)
        result.wrapped = new_replay(base, array, self.read, self.inverse, arguments)
        result.read_only |= self.inverse is None
    return result

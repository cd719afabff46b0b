"""An elementwise operator as one kernel that its backend generates, with the casts inside it.

`backends.generators` says what a generator is.
"""

cimport cython

from tdispatch._core.adapter.portable_kernel cimport number_as, place
from tdispatch._core.adapter.ufunc_operands cimport are_flat, as_infinite, check_loop
from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.dtypes cimport BOOL, CODES, DTYPES, dtypes
from tdispatch._core.base.keys cimport Keys, on_meta
from tdispatch._core.calls.bind cimport as_tuple, flatten, has
from tdispatch._core.calls.dispatch cimport KernelFunction, Operator
from tdispatch._core.calls.result_specs cimport check_out
from tdispatch._core.loops.arguments cimport code_of_operand
from tdispatch._core.loops.inner_loops cimport Loop
from tdispatch._core.loops.ufuncs cimport first_written
from tdispatch._core.tensors.replayed_views cimport Replay, current_array
from tdispatch._core.tensors.tensor cimport (
    Shape,
    allocate,
    has_shape,
    is_contiguous,
    is_tensor,
    shape_tuple,
)


@cython.final
cdef class Generated(LibraryKernel):
    """`fn` is the formula, and `rule` the Meta kernel. The operator's tensors come first.

    A ufunc's loop gives the operands' dtypes. For any other operator, those in the mask `promoted`
    have the result's, and the rest are conditions.
    """

    def __cinit__(self, _backend, _fn, Operator op not None, Kernel rule not None, promoted):
        self.function = <KernelFunction>run_generated
        self.rule, self.promoted, self.kernels = rule, promoted, {}
        self.ufunc = rule if type(rule) is Elementwise else None
        self.inputs = op.tensors.bit_length()

    cdef tuple codes_for(self, PyObject** args, int result):
        """Of the operands, and then of the results. A ufunc needs no `result`."""
        cdef Loop loop
        cdef int i
        if self.ufunc is None:
            operands = [result if has(self.promoted, i) else BOOL for i in range(self.inputs)]
            return (*operands, result)
        loop = self.ufunc.loop_for(args)
        check_loop(self.ufunc.name, loop, self.inputs, self.backend)
        return tuple([loop.codes[i] for i in range(self.inputs + self.ufunc.outputs)])

    cdef list values_of(self, PyObject** args, tuple codes):
        """Arrays, numbers, and None for an operand that is left out."""
        cdef list values = []
        cdef int i
        for i in range(self.inputs):
            value = <object>args[i]
            if type(value) is Tensor:
                value = current_array(<Tensor>value)
            elif value is not None:
                try:
                    value = number_as(value, codes[i])
                except OverflowError:
                    if self.ufunc is not None:
                        raise
                    value = None  # the rule has let it pass, as a bound that binds nothing
            values.append(value)
        return values

    cdef object kernel_for(self, PyObject** args, list values, tuple codes, int target):
        """It takes the values that are not None. A `target` is the code of an `out` argument."""
        cdef uint64_t signature = (target + 1) * DTYPES + <int>codes[self.inputs]
        cdef int i
        for i in range(self.inputs):
            signature *= 2 * CODES + 1
            if values[i] is not None:
                signature += 1 + 2 * code_of_operand(args[i]) + is_tensor(args[i])
        kernel = self.kernels.get(signature)
        if kernel is None:
            kernel = self.kernels[signature] = new_kernel(self, args, values, codes, target)
        if self.ufunc is None:
            values[:] = [value for value in values if value is not None]
        return kernel


cdef object new_kernel(Generated self, PyObject** args, list values, tuple codes, int target):
    cdef list inputs = [], places = []
    cdef tuple named = tuple([dtypes[code] for code in codes]), results = named[self.inputs:]
    cdef int i
    for i in range(self.inputs):
        places.append(-1 if values[i] is None else len(inputs))
        if values[i] is not None:
            is_number = not is_tensor(args[i])
            inputs.append((named[i] if is_number else dtypes[(<Tensor>args[i]).code], is_number))
    outputs = list(enumerate(results if target < 0 else [dtypes[target]], len(inputs)))
    node = self.fn, tuple(places), named[:self.inputs], results
    return self.generator.kernel(inputs, [node], outputs)


cdef list new_arrays(object generator, list results):
    """Give arrays to tensors that have only their layouts so far."""
    cdef Tensor result
    for result in results:
        strides = shape_tuple(result.ndim, result.strides)
        result.wrapped = generator.empty(result.shape, dtypes[result.code], strides)
    return [result.wrapped for result in results]


cdef int fill(object generator, object kernel, list values, list results) except -1:
    """The same, by running a kernel."""
    cdef Tensor result = results[0]
    if len(results) == 1 and is_contiguous(result):
        result.wrapped = kernel(*values)
    elif len(results) == 1:
        result.wrapped = generator.make(kernel, values, shape_tuple(result.ndim, result.strides))
    elif all([is_contiguous(result) for result in results]):
        for result, array in zip(results, kernel(*values)):
            result.wrapped = array
    else:
        generator.launch(kernel, values, new_arrays(generator, results))
    return 0


cdef object result_of_rule(Generated self, Operator op, Keys keys, PyObject** args, tuple codes):
    cdef Shape shape
    if self.ufunc is None or self.ufunc.outputs > 1 or not are_flat(args, self.inputs):
        return self.rule.function(self.rule, op, on_meta(keys), args)  # with NumPy's layout
    self.ufunc.shape_of(args, &shape)
    return allocate(keys, codes[self.inputs], shape.ndim, shape.dims)


cdef object run_generated(Generated self, Operator op, Keys keys, PyObject** args):
    cdef tuple codes = None if self.ufunc is None else self.codes_for(args, -1)
    returned = result_of_rule(self, op, keys, args, codes)
    cdef list values, results = [returned] if type(returned) is Tensor else flatten(returned, [])
    if codes is None:
        codes = self.codes_for(args, (<Tensor?>returned).code)
    try:
        values = self.values_of(args, codes)
    except OverflowError:
        if codes[self.inputs] != BOOL:
            raise
        beyond = tuple([
            x if type(x) is Tensor else as_infinite(x) for x in as_tuple(args, self.inputs)
        ])
        return run_generated(self, op, keys, tuple_items(beyond))
    for result in results:
        place(<Tensor>result, keys)
    fill(self.generator, self.kernel_for(args, values, codes, -1), values, results)
    return returned


@cython.final
cdef class GeneratedInto(Kernel):
    """A ufunc's `out=` or in-place form. All but a plain write to its target goes to `general`."""

    cdef Generated direct
    cdef Kernel general
    cdef bint casts

    def __cinit__(self, Generated direct not None, Kernel general not None, bint casts):
        if direct.ufunc is None:
            raise TypeError("only a ufunc's kernel has these forms")
        self.function = <KernelFunction>run_generated_into
        self.direct, self.general, self.casts = direct, general, casts


cdef object run_generated_into(GeneratedInto self, Operator op, Keys keys, PyObject** args):
    cdef Generated direct = self.direct
    cdef int position = first_written(direct.ufunc, op)
    cdef Tensor target = <Tensor?>args[position]
    cdef Shape shape
    if direct.ufunc.outputs > 1 or type(target.wrapped) is Replay:
        return self.general.function(self.general, op, keys, args)
    cdef tuple codes = direct.codes_for(args, -1)
    direct.ufunc.shape_of(args, &shape)
    if not has_shape(target, shape.ndim, shape.dims):
        return self.general.function(self.general, op, keys, args)
    check_out(op, position, target, codes[direct.inputs], shape.ndim, shape.dims, self.casts)
    try:
        values = direct.values_of(args, codes)
        kernel = direct.kernel_for(args, values, codes, target.code)
    except (OverflowError, NotImplementedError):
        return self.general.function(self.general, op, keys, args)
    direct.generator.write(kernel, values, current_array(target))
    target.storage.writes += 1
    return target

"""An elementwise function of another array library as a kernel, under NumPy's rules."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

from tdispatch._core.adapter.portable_kernel cimport LibraryKernel, number_as
from tdispatch._core.adapter.ufunc_operands cimport are_flat, as_infinite, check_loop
from tdispatch._core.base.capi cimport vectorcall
from tdispatch._core.base.dtypes cimport (
    BOOL,
    DTYPES,
    FLOAT32,
    INT64,
    UINT64,
    UNSUPPORTED,
    code_of,
    dtypes,
)
from tdispatch._core.base.keys cimport Keys, on_meta
from tdispatch._core.calls.bind cimport as_tuple, flatten, pack_results
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.cpu.elementwise cimport Elementwise
from tdispatch._core.loops.inner_loops cimport Loop
from tdispatch._core.loops.ufuncs cimport first_written
from tdispatch._core.tensors.replayed_views cimport Replay, current_array
from tdispatch._core.tensors.strided cimport MAX_OPERANDS
from tdispatch._core.tensors.tensor cimport Shape, Tensor, allocate, has_shape, is_tensor
from tdispatch._core.tensors.wrapping cimport array_of, scalar_tensor

cdef tuple OUT = ("out",)


@cython.final
cdef class AdaptedElementwise(LibraryKernel):
    """`fn` gets its operands in the dtypes of NumPy's loop, so the library promotes nothing.

    `stand_ins` maps each of those dtypes that `fn` does not take to one that it does.
    """

    cdef Elementwise rule
    cdef int stand_ins[DTYPES]

    def __cinit__(self, _backend, _fn, Elementwise rule not None, dict stand_ins not None):
        self.function = <KernelFunction>run_elementwise
        self.rule = rule
        for code, dtype in enumerate(dtypes):
            self.stand_ins[code] = code_of(stand_ins.get(dtype, dtype))

    cdef object call(self, Operator op, Keys keys, PyObject** args, Loop loop, object out):
        cdef PyObject* stack[MAX_OPERANDS]
        cdef int i, code, count = 0, inputs = self.rule.inputs
        cdef bint alike = False  # a Python number will take its dtype from an array of the same
        check_loop(op.name, loop, inputs, self.backend)
        for i in range(inputs):
            alike |= is_tensor(args[i]) and loop.codes[i] == loop.codes[inputs - 1 - i]
        try:
            for i in range(inputs):
                code = self.stand_ins[loop.codes[i]]
                if is_tensor(args[i]):
                    operand = self.operand(<Tensor>args[i], code)
                elif alike and inputs == 2:
                    operand = number_as(<object>args[i], loop.codes[i])
                    if code != loop.codes[i]:
                        operand = dtypes[code].type(operand).item()
                else:
                    operand = array_of(scalar_tensor(<object>args[i], code, keys))
                Py_INCREF(operand)
                stack[count] = <PyObject*>operand
                count += 1
            if out is not None:
                stack[count] = <PyObject*>out
                return vectorcall(self.fn, stack, count, <PyObject*>OUT)
            if inputs == 2 and compares_signs(loop):
                return self.compare_signs(<object>stack[0], <object>stack[1], loop.codes[0])
            return vectorcall(self.fn, stack, count, NULL)
        except OverflowError:
            if loop.codes[inputs] != BOOL or count == inputs:
                raise
            return self.fn(*[
                self.operand(<Tensor>x, FLOAT32) if type(x) is Tensor else as_infinite(x)
                for x in as_tuple(args, inputs)
            ])
        except Exception as error:
            if count >= inputs:  # a number's value may be at fault, as an array's may
                operands = [
                    1 if isinstance(x, (int, float, complex)) else x
                    for x in as_tuple(stack, inputs)
                ]
                self.backend.namespace.blame_dtype(error, self.fn, tuple(operands))
            raise
        finally:
            for i in range(count):
                Py_XDECREF(stack[i])

    cdef object compare_signs(self, object left, object right, int left_code):
        """No dtype holds both int64 and uint64, but floats keep the order where signs differ."""
        return self.backend.namespace.where(
            (left if left_code == INT64 else right) < 0,
            self.fn(self.as_code(left, FLOAT32), self.as_code(right, FLOAT32)),
            self.fn(self.as_code(left, UINT64), self.as_code(right, UINT64)),
        )


cdef inline bint compares_signs(Loop loop) noexcept:
    cdef int low = min(loop.codes[0], loop.codes[1]), high = max(loop.codes[0], loop.codes[1])
    return low == INT64 and high == UINT64 and loop.codes[2] == BOOL


cdef object run_elementwise(AdaptedElementwise self, Operator op, Keys keys, PyObject** args):
    cdef Loop loop = self.rule.loop_for(args)
    cdef Shape shape
    cdef int code = loop.codes[self.rule.inputs]
    self.rule.shape_of(args, &shape)
    self.own_dtype(code)
    if self.rule.outputs == 1 and are_flat(args, self.rule.inputs):
        result = allocate(keys, code, shape.ndim, shape.dims)
        return self.fresh(op, keys, args, result, self.call(op, keys, args, loop, None))
    # The rule lays results out as NumPy does, which decides what a later reshape is.
    results = flatten(self.rule.function(self.rule, op, on_meta(keys), args), [])
    value = self.call(op, keys, args, loop, None)
    return pack_results(op, [
        self.fresh(op, keys, args, <Tensor?>tensor, array)
        for tensor, array in zip(results, value if self.rule.outputs > 1 else [value], strict=True)
    ])


@cython.final
cdef class IntoTarget(Kernel):
    """An `out=` or in-place form, for a function that takes `out=` as a ufunc does.

    It needs no temporary where the target fits the result exactly. Other calls go to `general`.
    """

    cdef AdaptedElementwise direct
    cdef Kernel general

    def __cinit__(self, AdaptedElementwise direct not None, Kernel general not None):
        self.function = <KernelFunction>run_into_target
        self.direct, self.general = direct, general


cdef object run_into_target(IntoTarget self, Operator op, Keys keys, PyObject** args):
    cdef Elementwise rule = self.direct.rule
    cdef Loop loop = rule.loop_for(args)
    cdef Tensor target = <Tensor?>args[first_written(rule, op)]
    cdef Shape shape
    cdef int i, code
    rule.shape_of(args, &shape)
    cdef bint fits = (
        rule.outputs == 1
        and target.code == loop.codes[rule.inputs] != BOOL  # a comparison may take several steps
        and has_shape(target, shape.ndim, shape.dims)
        and type(target.wrapped) is not Replay
    )
    for i in range(rule.inputs):
        code = loop.codes[i]
        fits &= code != UNSUPPORTED and self.direct.stand_ins[code] == code
    if not fits:
        return self.general.function(self.general, op, keys, args)
    self.direct.call(op, keys, args, loop, current_array(target))
    target.storage.writes += 1
    return target

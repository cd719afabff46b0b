"""A layer's kernel that hands some of an elementwise operator's calls to another operator."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.base.dtypes cimport BOOL, FLOAT32, FLOAT64
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id, layer_bit
from tdispatch._core.calls.dispatch cimport (
    Kernel,
    KernelFunction,
    Operator,
    Row,
    entered_row,
    run,
    run_in,
)
from tdispatch._core.loops.ufuncs cimport UfuncKernel
from tdispatch._core.tensors.tensor cimport Tensor, is_tensor


@cython.final
cdef class Rerouting(Kernel):
    """`target` gets the CPU's calls that `ufunc` would compute in a dtype that is asked for.

    It has the arguments of the operator that this is registered for. All calls go on beneath
    `layer`.
    """

    cdef UfuncKernel rule
    cdef Operator target
    cdef Keys beneath
    cdef uint64_t codes  # a bit for each

    def __cinit__(
        self, str name, ufunc, Operator target not None, str layer, *, bint float32, bint float64
    ):
        self.rule, self.target, self.beneath = UfuncKernel(name, ufunc), target, ~layer_bit(layer)
        self.codes = float32 << FLOAT32 | float64 << FLOAT64
        self.function = <KernelFunction>reroute


cdef object reroute(Rerouting self, Operator op, Keys keys, PyObject** args):
    cdef Row row = entered_row()
    if device_id(keys) == CPU_ID and self.codes >> computed_in(self.rule, args) & 1:
        return run(self.target, keys & self.beneath, args)
    return run_in(row, op, keys & self.beneath, args)


cdef inline int computed_in(UfuncKernel rule, PyObject** args) except -1:
    """The dtype of the loop's first input. One that no tensor can have counts as bool."""
    cdef PyObject* last = args[rule.inputs - 1]
    cdef int code = (<Tensor>args[0]).code if is_tensor(args[0]) else BOOL
    if code in (FLOAT32, FLOAT64) and rule.inputs <= 2:  # most calls, with no need to ask NumPy
        if (<Tensor>last).code == code if is_tensor(last) else is_number(last):
            return code
    return max(rule.loop_for(args).codes[0], BOOL)


cdef inline bint is_number(PyObject* value) noexcept:
    """One of Python's real numbers, which take the dtype of what they meet."""
    return type(<object>value) is float or type(<object>value) is int

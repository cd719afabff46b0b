"""The mode stack, and the fallback at the Mode key that hands a call to the innermost mode."""

cimport cython
from cpython.object cimport PyObject

from tdispatch._core.base.context cimport Scope, State, current, enter, leave
from tdispatch._core.base.keys cimport LAYER_BITS, MODE, Keys, keys_from
from tdispatch._core.calls.bind cimport as_tuple, has
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator, run
from tdispatch._core.calls.result_checks cimport check_results
from tdispatch._core.kernels.python_kernel cimport call_user
from tdispatch._core.tensors.tensor cimport Tensor


cdef class ModeScope(Scope):
    """Within its `with` block, it is the innermost mode."""

    cdef State inside(self, State outside):
        return outside.changed(
            outside.included, outside.excluded, outside.grad_enabled, (*outside.modes, self)
        )


def active_modes():
    """The context's modes, the innermost last."""
    return current().modes


@cython.final
cdef class ModeFallback(Kernel):
    """Built for one row, so it knows which layers lie above Mode."""

    cdef Keys above

    def __cinit__(self):
        self.function = <KernelFunction>run_mode
        self.above = LAYER_BITS & ~keys_from(MODE)


cdef object run_mode(ModeFallback self, Operator op, Keys keys, PyObject** args):
    cdef State state = current()
    cdef PyObject* stack[3]
    cdef int position
    if not state.modes:
        return run(op, keys & ~MODE, args)
    cdef tuple positional = as_tuple(args, op.positional)
    cdef dict named = {}
    if op.tensor_lists:
        positional = tuple([argument(op, args, position) for position in range(op.positional)])
    for position in range(op.positional, op.count):
        named[op.names[position]] = argument(op, args, position)
    mode = state.modes[-1]
    method = mode.__dispatch__
    stack[0], stack[1], stack[2] = <PyObject*>op, <PyObject*>positional, <PyObject*>named
    token = enter(state.beneath_mode(self.above))
    try:
        returned = call_user(method, 0, stack, 3, None)
    finally:
        leave(token)
    if op.returns_fresh_tensor and type(returned) is Tensor:
        return returned
    try:
        return check_results(op, keys, args, returned)
    except TypeError as error:
        raise TypeError(f"wrong result from {type(mode).__name__}.__dispatch__: {error}") from None


cdef inline object argument(Operator op, PyObject** args, int position):
    value = <object>args[position]
    return list(<tuple>value) if has(op.tensor_lists, position) and value is not None else value


def included_and_excluded():
    """The bits of the layers that the context includes, and of those that it excludes."""
    return current().included, current().excluded

"""One call of a `Function`: its forward, unrecorded, and then its node."""

from inspect import unwrap
from operator import getitem

from tdispatch._core.base import upcalls
from tdispatch.errors import AutogradError

from tdispatch._core.autograd.contexts cimport Keeper, outline
from tdispatch._core.autograd.view_history cimport edge_of, node_of
from tdispatch._core.autograd.watches cimport Watch, expect_write, watch
from tdispatch._core.base.context cimport State, current, enter, is_recording, leave
from tdispatch._core.base.keys cimport mixes_with_cpu
from tdispatch._core.base.trees cimport is_array, leaves_of
from tdispatch._core.calls.bind cimport flatten
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.tensor cimport Tensor
from tdispatch._core.tensors.wrapping cimport from_any_array


def apply(cls, tuple args not None, context_class):
    """`context_class` is a `Keeper` that has `_function` and `_check_writes(watched, outputs)`."""
    cdef list inputs = flatten(args, []), watches = None, outputs
    cdef tuple edges = edges_of(cls, args, inputs) if is_recording() else (None,) * len(args)
    cdef Keeper ctx = <Keeper?>context_class()  # after its edges, since a node is newer than those
    ctx._function = cls
    ctx.needs_input_grad = tuple([edge is not None for edge in edges])
    cdef bint is_recorded = True in <tuple>ctx.needs_input_grad
    if mentions_mark_dirty(cls):
        for tensor in inputs:
            expect_write(<Tensor>tensor)
    if is_recorded:
        ctx._outlines = [outline(value) for value in args]
        watches = [watch(<Tensor>tensor) for tensor in inputs]
    returned = forward(cls, ctx, args)
    kind = type(returned)
    cdef bint several = isinstance(returned, tuple)
    outputs = [as_tensors(value) for value in returned] if several else [as_tensors(returned)]
    returned = None  # so that a fresh output is seen to be nobody else's, and is not copied
    if is_recorded:
        ctx._connect(cls.__name__, edges)
        if ctx._dirty or any_written(watches):
            ctx._check_writes(list(zip(inputs, watches)), outputs)
        dirty, watches = ctx._dirty, None
        constants = ctx._seal_inputs(args, outputs)
        ctx._attach(outputs, dirty)
        ctx._seal_outputs(outputs, constants)
    return getattr(kind, "_make", tuple)(outputs) if several else outputs[0]


cdef tuple edges_of(object cls, tuple args, list inputs):
    for value in args:
        if isinstance(value, (list, tuple, dict)):
            refuse_hidden_tensors(cls, args, inputs)
            break
    return tuple([edge_of(value) for value in args])


cdef inline bint any_written(list watches) except -1:
    for each in watches:
        if (<Watch>each).old_value() is not None:
            return True
    return False


cdef object forward(object cls, Keeper ctx, tuple args):
    cdef State outside = current()
    cdef State state = outside.changed(outside.included, outside.excluded, False, outside.modes)
    state.outer = outside
    token = enter(state)
    try:
        if cls.setup_context is None:
            return cls.forward(ctx, *args)
        returned = cls.forward(*args)
        cls.setup_context(ctx, args, returned)
        return returned
    finally:
        leave(token)


cpdef bint mentions_mark_dirty(object cls) except -1:
    """`x.numpy()[...] += 1; ctx.mark_dirty(x)` declares its write only once that has happened."""
    return names_mark_dirty(cls.forward) or names_mark_dirty(cls.setup_context)


cdef inline bint names_mark_dirty(object method) except -1:
    if method is None:
        return False
    code = getattr(unwrap(method) if hasattr(method, "__wrapped__") else method, "__code__", None)
    return code is not None and "mark_dirty" in code.co_names


cdef int refuse_hidden_tensors(object cls, tuple args, list seen) except -1:
    cdef set known = {id(tensor) for tensor in seen}
    for value in leaves_of(args):
        if type(value) is Tensor and id(value) not in known and node_of(<Tensor>value) is not None:
            raise AutogradError(
                f"{cls.__name__} got a tensor that requires grad inside a dict, where its gradient "
                "would be lost. Pass it as an argument of its own, or in a list"
            )
    return 0


cdef object as_tensors(object value):
    """An array that forward returns becomes a Tensor, or its gradient would be lost."""
    if type(value) is Tensor or not any([is_array(item) for item in leaves_of(value)]):
        return value
    if isinstance(value, (list, tuple)):
        return [as_tensors(item) for item in value]
    if isinstance(value, dict):
        raise TypeError("a Function returns tensors alone, in a tuple or in lists: not in a dict")
    backend = upcalls.find_backend(value)
    if backend is not None and backend.explicit:
        return value
    cdef Tensor tensor = from_any_array(getitem(value, ...) if value.shape == () else value)
    if tensor is None:
        return value
    return clone(tensor) if mixes_with_cpu(tensor.keys) else tensor  # it may hold an input's memory

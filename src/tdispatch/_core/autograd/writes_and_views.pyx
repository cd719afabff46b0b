"""The two things that happen around a backend's kernel, whatever the keys and the grad mode.

Before a declared write, saved values in its way are copied. After a view, it learns its base.
A table holds these wrappers only for the operators whose schemas need them.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.weakref cimport PyWeakref_NewRef
from libc.stdint cimport uint64_t

from warnings import warn

from tdispatch._core.base.messages import picked_copy_warning
from tdispatch.errors import AutogradError

from tdispatch._core.autograd.copy_on_write cimport copy_all_out, copy_out, may_spare_some
from tdispatch._core.autograd.view_chains cimport PRUNE_AFTER, prune
from tdispatch._core.base.capi cimport likely, lowest_bit, refcount, unlikely
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.base.observers cimport of_thread
from tdispatch._core.calls.bind cimport as_tuple, flatten, has, pack_results, tensors_among
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.tensors.batched cimport levels_running
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.replayed_views cimport current_array, is_around, write_array
from tdispatch._core.tensors.tensor cimport (
    Tensor,
    alias,
    is_batched,
    is_strided,
    is_tensor,
    requires_grad,
    track,
)


@cython.final
cdef class Writing(Kernel):
    cdef Kernel inner

    def __cinit__(self, Kernel inner not None):
        self.function = <KernelFunction>run_writing
        self.inner = inner


cdef object run_writing(Writing self, Operator op, Keys keys, PyObject** args):
    cdef uint64_t mask = op.written
    while mask:
        if likely(is_ready(args[lowest_bit(mask)])):
            (<Tensor>args[lowest_bit(mask)]).storage.edits += 1
        else:
            for tensor in flatten(<object>args[lowest_bit(mask)], []):
                prepare_write(op, args, lowest_bit(mask), <Tensor>tensor)
        mask &= mask - 1
    if is_strided(keys):
        return self.inner.function(self.inner, op, keys, args)
    return write_elsewhere(self, op, keys, args)


cdef inline bint is_ready(PyObject* value) noexcept:
    return is_tensor(value) and not (
        (<Tensor>value).read_only or (<Tensor>value).storage.guards or (<Tensor>value).storage.saved
        or (<Tensor>value).storage.is_picked
    )


cdef object write_elsewhere(Writing self, Operator op, Keys keys, PyObject** args):
    """A kernel that changed an array in place has yet to tell that array's base and views."""
    cdef Tensor target
    cdef size_t writes
    cdef int position = lowest_bit(op.written)
    if not op.written & (op.written - 1) and is_tensor(args[position]):
        target = <Tensor>args[position]
        writes, array = target.storage.writes, current_array(target)
        returned = self.inner.function(self.inner, op, keys, args)
        if target.storage.writes == writes and is_around(target, array):
            write_array(target, array)
        return returned
    cdef list targets = tensors_among(args, op.written)
    before = [(target, target.storage.writes, current_array(target)) for target in targets]
    returned = self.inner.function(self.inner, op, keys, args)
    for target, array in [
        (target, array) for target, writes, array in before if target.storage.writes == writes
    ]:
        if is_around(target, array):  # or else it was resized
            write_array(target, array)
    return returned


cdef int check_writable(Operator op, int position, Tensor tensor) except -1:
    if tensor.storage.guards:
        raise AutogradError(
            f"{op.name} would write to the gradient that this formula was given, which others "
            "still need. Compute a new tensor instead"
        )
    if tensor.read_only:
        raise ValueError(
            f"{op.name}: '{op.names[position]}' is read-only. Write to a .copy() of it"
        )
    return 0


cdef int prepare_write(Operator op, PyObject** args, int position, Tensor tensor) except -1:
    if tensor.storage.is_picked:
        warn(picked_copy_warning())
        tensor.storage.is_picked = False
    check_writable(op, position, tensor)
    tensor.storage.edits += 1
    if of_thread() is None:
        return copy_saved(op, args, tensor)
    cdef int state = of_thread().step_aside()
    try:
        return copy_saved(op, args, tensor)
    finally:
        of_thread().step_back(state)


cdef int copy_saved(Operator op, PyObject** args, Tensor tensor) except -1:
    if not may_spare_some(tensor):
        return copy_all_out(tensor.storage)
    parts = [tensor] if op._written_parts is None else op._written_parts(*as_tuple(args, op.count))
    for part in parts:
        copy_out(<Tensor?>part, tensor)
    return 0


@cython.final
cdef class Viewing(Kernel):
    cdef Kernel inner

    def __cinit__(self, Kernel inner not None):
        self.function = <KernelFunction>run_viewing
        self.inner = inner


cdef object run_viewing(Viewing self, Operator op, Keys keys, PyObject** args):
    result = self.inner.function(self.inner, op, keys, args)
    if unlikely(op.viewed < 0) or unlikely(type(result) is not Tensor):
        return link_results(op, args, result)
    if not is_view_of(<Tensor>result, args[op.viewed]):
        return result
    return link(op, args, op.viewed, <Tensor>result, 0, refcount(<PyObject*>result) == 1)


cdef object link_results(Operator op, PyObject** args, object result):
    cdef int source
    cdef list results = [], seen = []
    for source, value in zip(op.sources, result if len(op.sources) > 1 else (result,)):
        if source < 0 or has(op.written, source):
            flatten(value, seen)
            results.append(value)
        else:
            results.append(link_all(op, args, source, value, seen))
    return pack_results(op, results)


cdef object link_all(Operator op, PyObject** args, int source, object value, list seen):
    if type(value) is list:
        return [link_all(op, args, source, item, seen) for item in <list>value]
    if type(value) is not Tensor:
        return value
    seen.append(value)
    if not is_view_of(<Tensor>value, args[source]):
        return value
    return link(op, args, source, <Tensor>value, len(seen) - 1, False)


cdef inline bint is_view_of(Tensor result, PyObject* source) noexcept:
    """A kernel may have made a copy after all."""
    return likely(is_tensor(source)) and result.storage is (<Tensor>source).storage


cdef Tensor link(Operator op, PyObject** args, int source, Tensor view, object index, bint new):
    """Record how `view` follows from its base."""
    cdef int position
    cdef uint64_t others = (op.tensors | op.tensor_lists) & ~(1ULL << source)
    cdef PyObject* base = args[source]
    cdef bint is_nested = (<Tensor>base).view is not None
    if is_nested and unlikely((<Tensor>base).until_pruned == 0):
        prune(<Tensor>base)
    if unlikely(not new) or unlikely(view.node is not None):
        view = alias(view)
    cdef tuple origin = PyTuple_New(3 + op.count)
    put(origin, 0, <object>base)
    put(origin, 1, op)
    put(origin, 2, index)
    for position in range(op.count):
        if unlikely(has(others, position)):
            put(origin, 3 + position, snapshot(<object>args[position]))
        else:
            put(origin, 3 + position, <object>args[position])
    track(view)
    view.view = origin
    view.until_pruned = (<Tensor>base).until_pruned - 1 if is_nested else PRUNE_AFTER
    # If the base requires grad, the view stays stale until it is given a node.
    view.seen = view.storage.version
    if not is_batched(view) and requires_grad(<Tensor>base):
        view.seen = ~view.seen
    if unlikely(levels_running != 0):
        note_view(view)
    return view


cdef int note_view(Tensor view) except -1:
    """For `batched_writes`. Addresses are reused, so the dead entries don't add up."""
    if view.storage.views is None:
        view.storage.views = {}
    view.storage.views[<size_t><void*>view] = PyWeakref_NewRef(view, None)
    return 0


cdef inline void put(tuple origin, Py_ssize_t index, object value) noexcept:
    Py_INCREF(value)
    PyTuple_SET_ITEM(origin, index, value)


cdef object snapshot(object value):
    """A tensor that says where the view lies must say the same when the view is made again."""
    if type(value) is tuple:
        return tuple([snapshot(item) for item in <tuple>value])
    return clone(<Tensor>value) if type(value) is Tensor else value

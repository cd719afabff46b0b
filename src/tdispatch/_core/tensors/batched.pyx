"""Under `vmap`, a function written for one example runs once for all of them.

It gets batched tensors. One has an example's shape and no data. It holds its values: a tensor with
one more axis in front, which is where the memory and the history are. Each call of a mapped
function is a Level, and the values may be batched in turn by an earlier one. So with all levels
taken off, the leading axes are those of the levels, the earliest first.
"""

cimport cython
from libc.stdlib cimport llabs

from contextvars import ContextVar
from operator import attrgetter

from tdispatch._core.base import upcalls
from tdispatch.errors import VmapError

from tdispatch._core.base.keys cimport BATCHED
from tdispatch._core.tensors.storage cimport births, new_storage
from tdispatch._core.tensors.tensor cimport alias, finish_layout, is_contiguous, new_header, track

cdef object variable = ContextVar("tdispatch.levels", default=())
cdef object by_number = attrgetter("number")
levels_running = 0
Levels = tuple  # for annotations


@cython.final
@cython.binding(False)
cdef class Level:
    """`describe()` gives the transform's name and what it maps, for messages."""

    def __cinit__(self, Py_ssize_t size, uint64_t first_node, describe, bint is_quiet=False):
        global births
        births += 1
        self.size, self.number, self.first_node = size, births, first_node
        self.describe, self.is_quiet, self.claimed = describe, is_quiet, set()
        self.copies = CopiedViews()

    def during(self, function, /, *args, **kwargs):
        """`function(*args, **kwargs)`, in which this level's tensors may be used."""
        global levels_running
        token = variable.set(merged(<tuple>variable.get(), (self,)))
        self.running, levels_running = self.running + 1, levels_running + 1
        try:
            result = function(*args, **kwargs)
            lost = self.copies.lost_write()
            if lost is not None:
                raise self.error(f"the function has written to {lost}")
            return result
        finally:
            self.running, levels_running = self.running - 1, levels_running - 1
            variable.reset(token)
            if not self.running:
                self.copies.thaw()

    def error(self, str text not None):
        """`text` may have {mapped} in it, for the arguments that the batch comes from."""
        name, mapped = self.describe()
        return VmapError(f"{name}: {text.replace('{mapped}', mapped)}")


cpdef tuple running_levels():
    """The context's, the earliest first."""
    return <tuple>variable.get() if levels_running else ()


def under_only(levels, function, /, *args, **kwargs):
    """A call that works on the other levels' values. A transform within it must leave those off."""
    token = variable.set(tuple(levels))
    try:
        return function(*args, **kwargs)
    finally:
        variable.reset(token)


def any_level_runs():
    """In any thread: a tensor may have been handed to another."""
    return levels_running != 0


def merged(*groups):
    """Levels in their order, each once."""
    return tuple(sorted(set().union(*groups), key=by_number))


cdef Level live_level(Tensor tensor):
    cdef Level level = <Level>tensor.storage.level
    if not level.running:
        raise level.error(
            "a tensor that it batched over {mapped} has escaped, as through a list or an "
            "attribute, and is used after that call has ended. Return it from the function instead"
        )
    return level


cdef Storage new_batch_storage(Level level):
    cdef Storage storage = new_storage(0, False)
    storage.level = level
    return storage


cdef Tensor batched_on(Storage storage, Tensor values):
    cdef Level level = <Level>storage.level
    cdef int axis
    if values.ndim == 0 or values.dims[0] != level.size:
        raise ValueError(f"a tensor of shape {values.shape} is no batch of {level.size} examples")
    if is_batched(values) and (<Level>values.storage.level).number >= level.number:
        raise level.error(
            "a kernel, a rule or a Function has used a batched tensor that it was not given. Pass "
            "that tensor as an argument of the call"
        )
    cdef Tensor tensor = new_header(values.keys, values.code, values.ndim - 1)
    for axis in range(tensor.ndim):
        tensor.dims[axis], tensor.strides[axis] = values.dims[axis + 1], values.strides[axis + 1]
    finish_layout(tensor)
    tensor.keys |= BATCHED
    tensor.storage, tensor.wrapped, tensor.read_only = storage, values, values.read_only
    track(tensor)
    return tensor


cpdef Tensor batched(Tensor values, Level level):
    """The tensor whose examples lie along the first axis of `values`."""
    if values is None or level is None:
        raise TypeError("expected a Tensor and a Level")
    return batched_on(new_batch_storage(level), values)


def lent(Tensor tensor not None):
    """A batched tensor on the same values, which it copies before it is first written."""
    cdef Tensor other = batched(<Tensor>tensor.wrapped, live_level(checked(tensor)))
    other.storage.is_lent, other.storage.is_uniform = True, tensor.storage.is_uniform
    other.read_only = False
    return other


def freeze(Tensor tensor not None, Level level not None):
    """A copy stands for a view, as this tensor or of it, and would miss a write."""
    level.copies.freeze(tensor.storage)
    while is_batched(tensor) and not tensor.storage.is_lent:
        tensor = <Tensor>tensor.wrapped
    if tensor.storage.born < level.number:  # the caller's memory, which may have other names
        level.copies.freeze(tensor.storage)


def births_so_far():
    return births


def birth_of(Tensor tensor not None):
    """The number of the storage that its values are on."""
    return values_of(tensor).storage.born


def is_shared(Tensor tensor not None, size_t before):
    """Whether a result is on memory from `before` its call, or stands for one that is."""
    while is_batched(tensor) and not tensor.storage.freezes:
        tensor = <Tensor>tensor.wrapped
    return is_batched(tensor) or tensor.storage.born <= before


cdef Tensor checked(Tensor tensor):
    if not is_batched(tensor):
        raise TypeError("expected a batched tensor")
    return tensor


def level_of(value):
    """The latest that batches it, or None. It may have ended."""
    return (<Tensor>value).storage.level if type(value) is Tensor and is_batched(value) else None


def examples_of(Tensor tensor not None):
    """Its values, with the latest level taken off."""
    live_level(checked(tensor))
    return tensor.wrapped


cpdef Tensor values_of(Tensor tensor):
    """With all levels taken off."""
    if tensor is None:
        raise TypeError("expected a Tensor, got None")
    while is_batched(tensor):
        live_level(tensor)
        tensor = <Tensor>tensor.wrapped
    return tensor


cpdef tuple levels_of(Tensor tensor):
    """The earliest first."""
    cdef tuple levels = ()
    while tensor is not None and is_batched(tensor):
        levels, tensor = (live_level(tensor), *levels), <Tensor>tensor.wrapped
    return levels


def varying_levels(Tensor tensor not None):
    """Those whose examples may differ in it."""
    cdef set levels = set()
    while is_batched(tensor):
        if not tensor.storage.is_uniform or not (<Level>tensor.storage.level).size:
            levels.add(tensor.storage.level)
        tensor = <Tensor>tensor.wrapped
    return levels


cdef Tensor with_levels(Tensor values, tuple levels, object uniform):
    for level in levels:
        values = batched(values, <Level?>level)
        values.storage.is_uniform = level in uniform
    return values


cdef Tensor in_order(Tensor values, tuple levels, tuple wanted):
    """Its leading axes, which are those of `levels`, in another order."""
    if levels == wanted:
        return values
    order = [levels.index(level) for level in wanted]
    return upcalls.permute_dims(values, [*order, *range(len(order), values.ndim)])


cpdef Tensor absorbed(Tensor tensor, tuple levels):
    """A view in which these levels are plain leading axes. It repeats along any that it lacks."""
    cdef tuple own = levels_of(tensor)
    cdef Tensor values = values_of(tensor)
    if own == levels or not levels:
        return values if levels else tensor
    cdef tuple missing = tuple([level for level in levels if level not in own])
    cdef tuple others = tuple([level for level in own if level not in levels])
    if missing:
        sizes = [(<Level?>level).size for level in missing]
        values = upcalls.broadcast_to(values, (*sizes, *values.shape))
    uniform = set(others) - varying_levels(tensor)
    return with_levels(in_order(values, missing + own, others + levels), others, uniform)


cpdef Tensor spread(Tensor tensor, tuple levels, uniform=()):
    """The inverse of `absorbed`. Along the `uniform` levels, all examples are the same."""
    if not levels:
        return tensor
    cdef tuple own = levels_of(tensor), every = merged(own, levels)
    for level in own:
        if level in levels:
            raise level.error(
                "a hook or a derivative has used a batched tensor that it was not given. Pass that "
                "tensor as an argument of the call"
            )
    uniform = {*uniform, *own} - varying_levels(tensor)
    return with_levels(in_order(values_of(tensor), own + levels, every), every, uniform)


def claim_result(Tensor values not None, Level level not None):
    """Whether a batched result's values can leave as they are, which is so once at most.

    They must have been made under this level, and be all of their memory.
    """
    cdef Tensor root = values
    while root.view is not None:
        root = <Tensor>root.view[0]
    cdef size_t born = values.storage.born
    if born < level.number or born in level.claimed or root.size != values.size:
        return False
    level.claimed.add(born)
    return root.leaf is None and not (values.read_only or values.storage.is_lent)


cdef Tensor readable(Tensor tensor):
    """For the ways out of a batched tensor: its value, if that is known to be every example's."""
    cdef Level level
    while is_batched(tensor):
        level = live_level(tensor)
        if not tensor.storage.is_uniform or not level.size:
            raise level.error(
                "can't read a value that follows from {mapped}, as by `if`, .item(), a slice's "
                "bound or NumPy, since each example has its own. For a branch use "
                "tdispatch.where(condition, a, b), and for the rest tdispatch's operators"
            )
        tensor = alias(<Tensor>tensor.wrapped)[0, ...]
    tensor.read_only = True
    return tensor


cdef Tensor batch_outermost(Tensor values):
    """New values, or their copy, with each example in one piece as a loop would have it.

    The same reshapes of an example are then views.
    """
    cdef int axis
    if is_contiguous(values) or values.ndim < 2 or values.dims[0] < 2:
        return values
    for axis in range(1, values.ndim):
        if values.dims[axis] > 1 and llabs(values.strides[axis]) > llabs(values.strides[0]):
            return dense_copy(values)
    return values


cdef Tensor dense_copy(Tensor values):
    """A recorded copy with the batch axis outermost, and the others in the order that they have."""
    cdef int axis
    cdef list order = [0] + [pair[1] for pair in sorted([
        (-llabs(values.strides[axis]), axis) for axis in range(1, values.ndim)
    ])]
    long_axes = [axis for axis in order if values.dims[axis] > 1]
    if long_axes == sorted(long_axes):
        return upcalls.copy(values)
    values = upcalls.copy(upcalls.permute_dims(values, order))
    return upcalls.permute_dims(values, [order.index(axis) for axis in range(values.ndim)])

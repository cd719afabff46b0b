"""Views and writes for libraries whose slices are copies, or whose arrays can't be changed.

Such a view holds a Replay in place of an array: it reads its base again after any write to their
storage, and a write to it is replayed on its base.
"""

cimport cython
from cpython.object cimport PyObject

from tdispatch._core.base.capi cimport refcount
from tdispatch._core.base.keys cimport device_of
from tdispatch._core.tensors.tensor cimport (
    Shape,
    alias,
    become,
    finish_layout,
    has_shape,
    is_batched,
    is_strided,
    read_shape,
    shape_tuple,
)


@cython.final
@cython.trashcan(True)
@cython.freelist(16)
cdef class Replay:
    pass


cdef Replay new_replay(Tensor base, object array, object read, object inverse, tuple arguments):
    cdef Replay replay = Replay.__new__(Replay)
    replay.base, replay.array, replay.writes = alias(base), array, base.storage.writes
    replay.read, replay.inverse, replay.arguments = read, inverse, arguments
    return replay


cdef object current_array(Tensor tensor):
    """The array of a tensor that is neither on the CPU nor on meta."""
    if type(tensor.wrapped) is not Replay:
        if tensor.storage.rebound is not None:
            tensor.wrapped = tensor.storage.rebound
        return tensor.wrapped
    if (<Replay>tensor.wrapped).writes != tensor.storage.writes:
        read_again(tensor)
    return (<Replay>tensor.wrapped).array


cdef int read_again(Tensor tensor) except -1:
    """Bring a view up to date, and the views that it was taken from. They may be very many."""
    cdef Replay replay
    cdef list stale = []
    cdef size_t writes = tensor.storage.writes
    device = device_of(tensor.keys)
    backend = device.backend
    while type(tensor.wrapped) is Replay and (<Replay>tensor.wrapped).writes != writes:
        stale.append(tensor.wrapped)
        tensor = (<Replay>tensor.wrapped).base
    array = current_array(tensor)
    was_concrete = backend.can_peek(array)
    for replay in reversed(stale):
        array = replay.array = backend.on(device, replay.read, array, *replay.arguments)
        if not was_concrete or backend.can_peek(array):  # a tracer must not outlive its trace
            replay.writes = writes
    return 0


cdef bint is_around(Tensor tensor, object array) noexcept:
    """Whether this is the very array that the tensor last gave out."""
    if type(tensor.wrapped) is Replay:
        return (<Replay>tensor.wrapped).array is array
    return tensor.wrapped is array


cdef int read_through(Tensor view, Tensor twin, Tensor ancestor) except -1:
    """Have a view reach its elements through its twin, another view of them from this ancestor.

    The Replay itself changes, since the views beneath hold it too.
    """
    cdef Replay replay
    if type(view.wrapped) is Replay and view.wrapped is not ancestor.wrapped:
        replay = <Replay>view.wrapped
        replay.base, replay.arguments = alias(twin), ()
        replay.read, replay.inverse = (lambda array: array), (lambda _array, value: value)
    return 0


cpdef int write_array(Tensor tensor, object array) except -1:
    """Give a tensor a new value of its shape and dtype, which may be its own array, changed."""
    cdef Replay replay
    require_backend(tensor)
    device = device_of(tensor.keys)
    backend = device.backend
    try:
        while type(tensor.wrapped) is Replay:
            replay = <Replay>tensor.wrapped
            tensor = replay.base
            before = current_array(tensor)
            array = backend.on(device, replay.inverse, before, array, *replay.arguments)
        before = current_array(tensor)
        if array is not before:
            array = backend.on(device, backend.set_at, before, ..., array)
            if array is not before:
                rebind(backend, tensor, array)
    finally:
        tensor.storage.writes += 1  # after a failure too: a replay's own array may have changed
    return 0


cdef int rebind(object backend, Tensor tensor, object array) except -1:
    if tensor.storage.borrowed:
        raise TypeError(
            f"an array of {backend.name} can't be changed in place, so its owner would not see "
            "this write. Write to a tensor of your own: tdispatch.asarray(it, copy=True)"
        )
    if backend.aliases and refcount(<PyObject*>tensor.storage) > 1:
        raise TypeError(
            f"an array of {backend.name} can't be changed in place, so the tensors that share its "
            "memory would not see this write. Register the backend with set_at=, or aliases=False"
        )
    tensor.storage.rebound = tensor.wrapped = array
    return 0


cdef int require_backend(Tensor tensor) except -1:
    if tensor is None or is_strided(tensor.keys) or is_batched(tensor):
        raise TypeError("expected a tensor of a registered backend")
    return 0


def layout_of(Tensor tensor not None):
    """Its strides, and whether it is read-only. Off the CPU the strides are what NumPy's would be,
    and decide which reshapes are views."""
    return shape_tuple(tensor.ndim, tensor.strides), tensor.read_only != 0


def set_layout(Tensor tensor, strides, bint read_only):
    cdef Shape given
    cdef int axis
    require_backend(tensor)
    read_shape(strides, &given)
    for axis in range(min(given.ndim, tensor.ndim)):
        tensor.strides[axis] = given.dims[axis]
    finish_layout(tensor)
    tensor.read_only = read_only


def array_beneath(Tensor view not None):
    """The array that a replayed view is read from in the end. None for any other tensor."""
    if is_strided(view.keys) or type(view.wrapped) is not Replay:
        return None
    while type(view.wrapped) is Replay:
        view = (<Replay>view.wrapped).base
    return current_array(view)


def share_storage(Tensor first not None, Tensor second not None):
    return first.storage is second.storage


def make_replayed(Tensor fresh, Tensor base, read, inverse):
    """Make a new tensor a view. `read(array)` and `inverse(array, value)` get the base's array."""
    require_backend(fresh)
    require_backend(base)
    fresh.wrapped = new_replay(base, current_array(fresh), read, inverse, ())
    fresh.storage = base.storage


def overwrite(Tensor target, Tensor fresh):
    """Give `target` the values of a new tensor, and if it is empty, that one's shape."""
    require_backend(target)
    require_backend(fresh)
    if target.size or has_shape(target, fresh.ndim, fresh.dims):
        write_array(target, current_array(fresh))
    else:
        become(target, fresh)

"""Views and writes for libraries whose slices are copies, or whose arrays can't be changed.

Such a view holds a Window in place of an array: it reads its base again after any write to their
storage, and a write to it is replayed on its base.
"""

cimport cython

from tdispatch._core.capi cimport enter_recursion, leave_recursion
from tdispatch._core.keys cimport device_of
from tdispatch._core.tensor cimport alias, is_strided


@cython.final
@cython.trashcan(True)
cdef class Window:
    pass


cdef Window new_window(Tensor base, object array, object read, object inverse):
    cdef Window window = Window.__new__(Window)
    window.base, window.array, window.writes = alias(base), array, base.storage.writes
    window.read, window.inverse = read, inverse
    return window


cdef object current_array(Tensor tensor):
    """The array of a tensor that is neither on the CPU nor on meta."""
    if type(tensor.native) is not Window:
        if tensor.storage.rebound is not None:
            tensor.native = tensor.storage.rebound
        return tensor.native
    cdef Window window = <Window>tensor.native
    if window.writes != tensor.storage.writes:
        enter_recursion()
        try:
            window.array = window.read(current_array(window.base))
        finally:
            leave_recursion()
        window.writes = tensor.storage.writes
    return window.array


cdef bint is_around(Tensor tensor, object array) noexcept:
    """Whether this is the very array that the tensor last gave out."""
    if type(tensor.native) is Window:
        return (<Window>tensor.native).array is array
    return tensor.native is array


cpdef int write_array(Tensor tensor, object array) except -1:
    """Give a tensor a new value of its shape and dtype, which may be its own array, changed."""
    cdef Window window
    if tensor is None or is_strided(tensor.keys):
        raise TypeError("expected a tensor of a registered backend")
    backend = device_of(tensor.keys).backend
    while type(tensor.native) is Window:
        window = <Window>tensor.native
        tensor = window.base
        array = window.inverse(current_array(tensor), array)
    before = current_array(tensor)
    if array is not before:
        array = backend.set_at(before, ..., array)
    if array is not before:
        if tensor.storage.bare:
            raise TypeError(
                f"an array of {backend.name} can't be changed in place, so this write would be "
                "lost. Write to a Tensor: tdispatch.asarray(array)"
            )
        tensor.storage.rebound = tensor.native = array
    tensor.storage.writes += 1
    return 0

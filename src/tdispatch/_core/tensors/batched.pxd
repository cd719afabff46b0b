cimport cython
from libc.stdint cimport uint64_t

from tdispatch._core.tensors.copied_views cimport CopiedViews
from tdispatch._core.tensors.storage cimport Storage
from tdispatch._core.tensors.tensor cimport Tensor, is_batched


@cython.final
cdef class Level:
    cdef readonly Py_ssize_t size
    cdef readonly size_t number  # higher for a later one, and below `born` of all that it makes
    cdef readonly uint64_t first_node  # likewise for the nodes' order
    cdef readonly bint is_quiet  # it is a transform's own, so no loop over it is the user's doing
    cdef object describe
    cdef set claimed  # the storages that its results are on, by `born`
    cdef public bint maps_ints  # in a loop, an argument would be an int and not a 0-d tensor
    cdef CopiedViews copies
    cdef Py_ssize_t running


cdef Py_ssize_t levels_running  # in all threads

cpdef tuple running_levels()
cdef Level live_level(Tensor tensor)
cdef Storage new_batch_storage(Level level)
cdef Tensor batched_on(Storage storage, Tensor values)
cpdef Tensor batched(Tensor values, Level level)
cpdef Tensor values_of(Tensor tensor)
cpdef tuple levels_of(Tensor tensor)
cpdef Tensor absorbed(Tensor tensor, tuple levels)
cpdef Tensor spread(Tensor tensor, tuple levels, uniform=*)
cdef Tensor readable(Tensor tensor)
cdef Tensor batch_outermost(Tensor values)
cdef Tensor dense_copy(Tensor values)


cdef inline bint is_at(object value, Level level) noexcept:
    if type(value) is not Tensor or not is_batched(<Tensor>value):
        return False
    return (<Tensor>value).storage.level is level

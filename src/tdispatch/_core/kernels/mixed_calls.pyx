"""Around the kernels of a backend that mixes with the CPU.

Such a backend's arrays often hold ndarrays. If a result held one of an operand on the other device,
a write to either would change both, unseen by what was saved for backward.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.base.capi cimport (
    is_tuple,
    items_of,
    lowest_bit,
    refcount,
    size_of,
    tuple_items,
)
from tdispatch._core.base.dtypes cimport is_inexact
from tdispatch._core.base.keys cimport Keys, device_of
from tdispatch._core.calls.bind cimport as_tuple, has, pack_results
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.tensor cimport Tensor, is_tensor, on_cpu
from tdispatch._core.tensors.wrapping cimport as_ndarray, from_array, is_exclusive

cnp.import_array()


@cython.final
cdef class Unsharing(Kernel):
    """Copies each new result that may share memory with an operand on the other device."""

    cdef Kernel inner

    def __cinit__(self, Kernel inner not None):
        self.function, self.inner = <KernelFunction>run_unsharing, inner


cdef object run_unsharing(Unsharing self, Operator op, Keys keys, PyObject** args):
    cdef Py_ssize_t i, before = holders_of_operands(op, args)
    returned = self.inner.function(self.inner, op, keys, args)
    cdef bint holds_operand = holders_of_operands(op, args) > before
    if op.returns_fresh_tensor and type(returned) is Tensor:
        return clone(<Tensor>returned) if is_shared(<Tensor>returned, holds_operand) else returned
    cdef list results = [returned] if len(op.sources) == 1 else list(returned or ())
    returned = None
    for i in range(len(results)):
        if op.sources[i] < 0:
            unshare(results, i, holds_operand)
    return pack_results(op, results)


cdef inline bint is_shared(Tensor result, bint holds_operand) noexcept:
    """The caller holds one reference to it."""
    return not is_exclusive(result) if on_cpu(result) else holds_operand


cdef int unshare(list values, Py_ssize_t i, bint holds_operand) except -1:
    cdef Tensor tensor
    cdef Py_ssize_t j
    if type(values[i]) is Tensor:
        tensor, values[i] = <Tensor>values[i], None
        values[i] = clone(tensor) if is_shared(tensor, holds_operand) else tensor
    elif type(values[i]) is list:
        for j in range(len(<list>values[i])):
            if type(values[i][j]) is Tensor:
                unshare(<list>values[i], j, holds_operand)
    return 0


cdef Py_ssize_t holders_of_operands(Operator op, PyObject** args) noexcept:
    cdef uint64_t mask = op.tensors | op.tensor_lists
    cdef Py_ssize_t count = 0
    while mask:
        count += holders(args[lowest_bit(mask)])
        mask &= mask - 1
    return count


cdef Py_ssize_t holders(PyObject* value) noexcept:
    """A count that rises if anything more comes to refer to a CPU tensor's memory.

    Whatever does must hold the tensor, its storage, or one of the ndarrays on that. The tensor's
    own ndarray is made when a kernel first asks for it, and is no new holder.
    """
    cdef Py_ssize_t i, count = 0
    if is_tuple(value):
        for i in range(size_of(value)):
            count += holders(items_of(value)[i])
        return count
    if not is_tensor(value) or not on_cpu(<Tensor>value):
        return 0
    cdef PyObject* wrapped = <PyObject*>(<Tensor>value).wrapped
    cdef PyObject* owner = <PyObject*>(<Tensor>value).storage.owner
    count = refcount(value) + refcount(<PyObject*>(<Tensor>value).storage)
    if wrapped != <PyObject*>None and wrapped != owner:
        count += refcount(wrapped) - 2  # less the tensor's hold on it, and its own on the storage
    while owner != NULL and cnp.PyArray_Check(<object>owner):
        count += refcount(owner)
        owner = cnp.PyArray_BASE(<cnp.ndarray>owner)
    return count


@cython.final
cdef class FromHost(Kernel):
    """For a kernel that takes only its library's arrays: moves the CPU's tensors there first."""

    cdef Kernel inner

    def __cinit__(self, Kernel inner not None):
        self.function, self.inner = <KernelFunction>run_from_host, inner


cdef object run_from_host(FromHost self, Operator op, Keys keys, PyObject** args):
    cdef tuple values = tuple([
        moved(value, keys, has(op.host_indices, position))
        if has(op.tensors | op.tensor_lists, position) else value
        for position, value in enumerate(as_tuple(args, op.count))
    ])
    return self.inner.function(self.inner, op, keys, tuple_items(values))


cdef object moved(object value, Keys keys, bint is_index):
    if type(value) is tuple:
        return tuple([moved(item, keys, is_index) for item in <tuple>value])
    if type(value) is not Tensor or not on_cpu(<Tensor>value):
        return value
    if is_index and not is_inexact((<Tensor>value).code):
        return value
    device = device_of(keys)
    return from_array(keys, device.backend.from_host(as_ndarray(<Tensor>value), device))

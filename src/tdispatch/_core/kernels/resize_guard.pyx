"""Keeps a compiled kernel's arguments from changing shape while it runs.

Only a tensor without elements can be resized, as an `out`. That could happen in the middle of a
kernel, from a warning's handler, a finalizer or another thread. So the kernel gets an alias of
each such tensor, which nobody else can reach. A kernel is `resize_safe`, and is spared this step,
if no other code can run between its reading an empty operand's shape and its last use of that.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.base.capi cimport is_tuple, items_of, lowest_bit, size_of, tuple_items
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.bind cimport as_tuple, has
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.tensors.tensor cimport Tensor, alias, is_tensor


@cython.final
cdef class ResizeGuard(Kernel):
    cdef Kernel inner

    def __cinit__(self, Kernel inner not None):
        self.function = <KernelFunction>run_guarded
        self.inner, self.is_noted = inner, inner.is_noted


def resize_guarded(Kernel kernel not None):
    """For a kernel that has no `out`, and whose lists of tensors are flat."""
    return kernel if kernel.resize_safe else ResizeGuard(kernel)


cdef inline bint is_empty(PyObject* value) noexcept:
    return is_tensor(value) and (<Tensor>value).size == 0


cdef inline bint has_empty(PyObject* value) noexcept:
    cdef Py_ssize_t i
    if not is_tuple(value):
        return is_empty(value)
    for i in range(size_of(value)):
        if is_empty(items_of(value)[i]):
            return True
    return False


cdef object run_guarded(ResizeGuard self, Operator op, Keys keys, PyObject** args):
    cdef uint64_t mask = op.tensors | op.tensor_lists
    while mask:
        if has_empty(args[lowest_bit(mask)]):
            return run_on_aliases(self.inner, op, keys, args)
        mask &= mask - 1
    return self.inner.function(self.inner, op, keys, args)


cdef object run_on_aliases(Kernel kernel, Operator op, Keys keys, PyObject** args):
    cdef tuple values = tuple([
        unreachable(value) if has(op.tensors | op.tensor_lists, position) else value
        for position, value in enumerate(as_tuple(args, op.count))
    ])
    return kernel.function(kernel, op, keys, tuple_items(values))


cdef object unreachable(object value):
    if type(value) is tuple:
        return tuple([unreachable(item) for item in <tuple>value])
    return alias(<Tensor>value) if is_empty(<PyObject*>value) else value

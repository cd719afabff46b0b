"""Kernels that take only some calls, and the way of the others.

A call that a kernel does not take runs through the row that its operator would have without that
kernel. So it gets all that it would get then: the derivative, the batching rule, the errors, and
the treatment by `jit`. Such rows are computed when they are first needed.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.base.capi cimport (
    enter_recursion,
    leave_recursion,
    likely,
    list_item,
    lowest_bit,
    tuple_items,
    unlikely,
)
from tdispatch._core.base.dtypes cimport DTYPES, dtypes
from tdispatch._core.base.keys cimport ALL_KEYS, Keys
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator, Row, run_in
from tdispatch._core.kernels.python_kernel cimport code_as_tensor
from tdispatch._core.tensors.tensor cimport Tensor, is_tensor

cdef enum:
    NO_TENSOR = DTYPES


@cython.final
cdef class ByDtype(Kernel):
    cdef list rows  # by code; None where not computed
    cdef object row_for


def by_dtype(row_for):
    """A row that hands each call to `row_for(dtype)`: its first tensor's, or None without one."""
    cdef ByDtype kernel = ByDtype.__new__(ByDtype)
    kernel.function = <KernelFunction>run_by_dtype
    kernel.rows, kernel.row_for = [None] * (NO_TENSOR + 1), row_for
    return Row([(ALL_KEYS, kernel)], Kernel(), [kernel])


cdef object run_by_dtype(ByDtype self, Operator op, Keys keys, PyObject** args):
    cdef int code = first_code(op, args)
    if unlikely(list_item(<PyObject*>self.rows, code) == <PyObject*>None):
        row = <Row?>self.row_for(None if code == NO_TENSOR else dtypes[code])
        if self.rows[code] is None:  # a row is never replaced, so a call may borrow it
            self.rows[code] = row
    return run_in(<Row>list_item(<PyObject*>self.rows, code), op, keys, args)


cdef inline int first_code(Operator op, PyObject** args) noexcept:
    cdef uint64_t mask = op.tensors | op.tensor_lists
    cdef int code = NO_TENSOR
    while mask and code == NO_TENSOR:
        if likely(is_tensor(args[lowest_bit(mask)])):
            return (<Tensor>args[lowest_bit(mask)]).code
        code = first_code_in(op, args, <object>args[lowest_bit(mask)])
        mask &= mask - 1
    return code


cdef int first_code_in(Operator op, PyObject** args, object value) noexcept:
    """A number has the dtype in which a kernel would get it."""
    cdef int code
    if type(value) is Tensor:
        return (<Tensor>value).code
    if type(value) is not tuple:
        return NO_TENSOR if value is None else code_as_tensor(op, args, value)
    for item in <tuple>value:
        code = first_code_in(op, args, item)
        if code != NO_TENSOR:
            return code
    return NO_TENSOR


def first_dtype(Operator op not None, tuple arguments not None):
    """What `by_dtype` goes by, for arguments that have been bound."""
    if len(arguments) != op.count:
        raise TypeError(f"{op.name} has {op.count} arguments")
    cdef int code = first_code(op, tuple_items(arguments))
    return None if code == NO_TENSOR else dtypes[code]


@cython.final
cdef class Declining(Kernel):
    """If `inner` returns NotImplemented, the call goes on in the row from `compute_rest()`."""

    cdef Kernel inner
    cdef object compute_rest
    cdef Row rest

    def __cinit__(self, Kernel inner not None, compute_rest):
        self.function = <KernelFunction>run_declining
        self.inner, self.compute_rest = inner, compute_rest


cdef object run_declining(Declining self, Operator op, Keys keys, PyObject** args):
    result = self.inner.function(self.inner, op, keys, args)
    return result if likely(result is not NotImplemented) else hand_on(self, op, keys, args)


cdef object hand_on(Declining self, Operator op, Keys keys, PyObject** args):
    cdef Row rest = self.rest
    if rest is None:
        rest = self.rest = <Row?>self.compute_rest()
    enter_recursion()  # any number of kernels may decline, one within the other
    try:
        return run_in(rest, op, keys, args)
    finally:
        leave_recursion()

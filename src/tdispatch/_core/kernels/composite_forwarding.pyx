"""For composites that mostly just call another operator: those calls, compiled.

The call of that target goes through the dispatcher like any other, so it is recorded and can be
overridden. Only a Python frame is saved. Rare calls and errors are left to the composite.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject

import numpy as np

from tdispatch._core.base.nested_lists import is_plain

from tdispatch._core.base.capi cimport vectorcall
from tdispatch._core.base.dtypes cimport (
    BOOL,
    WEAK_INT,
    casts_within_kind,
    code_of,
    code_of_scalar,
    dtypes,
    strong,
)
from tdispatch._core.base.keys cimport Keys, device_of
from tdispatch._core.base.observers cimport is_observed, of_thread
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator, Packet, call_packet
from tdispatch._core.tensors.tensor cimport Tensor, is_tensor, on_cpu, shape_tuple
from tdispatch._core.tensors.wrapping cimport from_ndarray

cnp.import_array()

# Returns the composite's result, or None for a call that it leaves to the composite itself.
ctypedef object (*Attempt)(Packet target, PyObject** args)


@cython.final
@cython.binding(False)
cdef class Forwarder(Kernel):
    """It trusts the schema that `operators` registers it under."""

    cdef Attempt attempt
    cdef Packet target
    cdef Kernel composite

    def before(self, Kernel composite not None):
        """The kernel that forwards what it can, and otherwise runs `composite`."""
        if self.attempt == NULL:
            raise TypeError("a Forwarder is made by a function of its module")
        cdef Forwarder kernel = forwarder(self.attempt, self.target)
        kernel.function, kernel.composite = <KernelFunction>run_forwarder, composite
        return kernel


cdef Forwarder forwarder(Attempt attempt, Packet target):
    cdef Forwarder made = Forwarder.__new__(Forwarder)
    made.attempt, made.target = attempt, target
    return made


cdef object run_forwarder(Forwarder self, Operator op, Keys keys, PyObject** args):
    result = self.attempt(self.target, args)
    return self.composite.function(self.composite, op, keys, args) if result is None else result


cdef object create(Packet target, tuple shape, object value, object dtype, object device):
    """`target(shape, [value,] dtype, device=device)`."""
    cdef PyObject* stack[4]
    cdef int count = 3 if value is None else 4
    stack[0], stack[1] = <PyObject*>shape, <PyObject*>value
    stack[count - 2], stack[count - 1] = <PyObject*>dtype, <PyObject*>device
    return call_packet(target, stack, count, NULL, True)


cdef object create_like(Packet target, Tensor x, object value, object dtype, object device):
    return create(
        target, shape_tuple(x.ndim, x.dims), value, dtypes[x.code] if dtype is None else dtype,
        device_of(x.keys) if device is None else device,
    )


cdef inline bint is_traced(object value) except -1:
    """Whether it stands for a float that `jit` may change, which the target would take as is."""
    return is_observed() and of_thread().stand_in_for(value) is not value


cdef inline bint is_plain_number(object value, object dtype) except -1:
    """Whether this is a number that its dtype takes as it is, where NumPy would cast nothing."""
    cdef int code = code_of_scalar(value)
    if code < BOOL or is_traced(value):
        return False
    if dtype is None:
        return code != WEAK_INT or value.bit_length() < 64
    if code < WEAK_INT:
        return code == BOOL or code == code_of(<cnp.dtype>dtype)
    if code == WEAK_INT:
        return True
    return casts_within_kind(strong(code), code_of(<cnp.dtype>dtype))


cdef object try_like(Packet target, PyObject** args):
    if not is_tensor(args[0]):
        return None
    return create_like(target, <Tensor>args[0], None, <object>args[1], <object>args[2])


cdef object try_full(Packet target, PyObject** args):
    value, dtype = <object>args[1], <object>args[2]
    if not is_plain_number(value, dtype):
        return None
    if dtype is None:
        dtype = dtypes[strong(code_of_scalar(value))]
    return create(target, <tuple>args[0], value, dtype, <object>args[3])


cdef object try_full_like(Packet target, PyObject** args):
    if not is_tensor(args[0]) or is_tensor(args[1]) or is_traced(<object>args[1]):
        return None
    return create_like(target, <Tensor>args[0], <object>args[1], <object>args[2], <object>args[3])


cdef object try_concatenate(Packet target, PyObject** args):
    if args[2] != <PyObject*>None or <object>args[3] != "same_kind":
        return None
    return vectorcall(target, args, 2, NULL)


cdef object try_unstack(Packet target, PyObject** args):
    cdef PyObject* stack[2]
    cdef Py_ssize_t i
    cdef list slices = []
    if not is_tensor(args[0]) or (<Tensor>args[0]).ndim == 0 or <object>args[1] != 0:
        return None
    for i in range((<Tensor>args[0]).dims[0]):
        PyErr_CheckSignals()  # a tensor that takes no memory may have any number of rows
        index = <object>i
        stack[0], stack[1] = args[0], <PyObject*>index
        slices.append(call_packet(target, stack, 2, NULL, False))
    return slices


cdef object try_astype(Packet target, PyObject** args):
    if not is_tensor(args[0]) or <object>args[3] is not None:
        return None
    if <object>args[2] is False and <object>args[1] is dtypes[(<Tensor>args[0]).code]:
        return <object>args[0]
    return call_packet(target, args, 2, NULL, False)


cdef object try_asarray(Packet target, PyObject** args):
    """A tensor or an ndarray that stays on its device, or nested lists of numbers."""
    cdef PyObject* stack[2]
    obj, dtype, device, copy = <object>args[0], <object>args[1], <object>args[2], <object>args[3]
    if copy is False or <object>args[4] is True:
        return None
    if type(obj) is cnp.ndarray:
        obj = from_ndarray(<cnp.ndarray>obj)
    if type(obj) is not Tensor:
        return from_numbers(obj, dtype) if device is None else None
    cdef Tensor x = <Tensor>obj
    if device is not None and device is not device_of(x.keys):
        return None
    if dtype is None:
        dtype = dtypes[x.code]
    if copy is None and dtype is dtypes[x.code]:
        return x
    stack[0], stack[1] = <PyObject*>x, <PyObject*>dtype
    return call_packet(target, stack, 2, NULL, False) if on_cpu(x) else None


cdef Tensor from_numbers(object nested, object dtype):
    if type(nested) not in (list, tuple) or not is_plain(nested):
        return None
    try:
        return from_ndarray(np.asarray(nested, dtype))
    except (TypeError, ValueError):
        return None


cdef object try_array(Packet target, PyObject** args):
    cdef PyObject* stack[4]
    if <object>args[3] != 0 or <object>args[5] is True:
        return None
    stack[0], stack[1], stack[2], stack[3] = args[0], args[1], args[4], args[2]
    return call_packet(target, stack, 4, NULL, False)


def like(Packet target not None):
    """`(x, dtype, device)` to `target(shape, dtype, device)`."""
    return forwarder(try_like, target)


def full(Packet target not None):
    """`(shape, value, dtype, device)` to the same, for a plain number."""
    return forwarder(try_full, target)


def full_like(Packet target not None):
    """`(x, value, dtype, device)` to the same with a shape."""
    return forwarder(try_full_like, target)


def concatenate(Packet target not None):
    """`(arrays, axis, dtype, casting)` to `target(arrays, axis)`."""
    return forwarder(try_concatenate, target)


def unstack(Packet target not None):
    """`(x, axis)` to `target(x, index)` for each index along axis 0."""
    return forwarder(try_unstack, target)


def astype(Packet target not None):
    """`(x, dtype, copy, device)` to `target(x, dtype)`."""
    return forwarder(try_astype, target)


def asarray(Packet target not None):
    """`(obj, dtype, device, copy, requires_grad)` to `target(x, dtype)`."""
    return forwarder(try_asarray, target)


def array(Packet target not None):
    """`(object, dtype, copy, ndmin, device, requires_grad)` to `asarray`."""
    return forwarder(try_array, target)

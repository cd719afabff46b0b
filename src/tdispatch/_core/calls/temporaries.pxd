from cpython.object cimport PyObject

from tdispatch._core.base.capi cimport KNOWS_TEMPORARIES, unlikely
from tdispatch._core.calls.dispatch cimport Packet
from tdispatch._core.tensors.storage cimport LARGE
from tdispatch._core.tensors.tensor cimport Tensor, has_shape, is_tensor

cdef PyObject* offered[2]  # by position, the running operator's temporaries; else NULL

cdef object call_offering(Packet packet, PyObject** operands, int count, int passed)


cdef inline bint is_worth_reusing(PyObject* operand) noexcept:
    return (
        KNOWS_TEMPORARIES and is_tensor(operand) and (<Tensor>operand).storage.nbytes >= LARGE
        and not (<Tensor>operand).storage.is_picked
    )


cdef inline PyObject* offered_for(
    PyObject** args, int count, int code, int ndim, const Py_ssize_t* dims
) noexcept:
    """An input that can take a C-ordered result of this dtype and shape, or NULL."""
    cdef int i
    for i in range(min(count, 2) if KNOWS_TEMPORARIES else 0):
        if unlikely(args[i] == offered[i]) and (<Tensor>args[i]).code == code:
            if has_shape(<Tensor>args[i], ndim, dims):
                return args[i]
    return NULL

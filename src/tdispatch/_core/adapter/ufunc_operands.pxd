# What a library's elementwise kernels and the generated ones both do with a ufunc's operands.

from cpython.object cimport PyObject
from libc.math cimport INFINITY

from tdispatch._core.base.dtypes cimport UNSUPPORTED
from tdispatch._core.loops.inner_loops cimport Loop
from tdispatch._core.tensors.tensor cimport NOT_FLAT, Tensor, is_tensor


cdef inline int check_loop(str name, Loop loop, int inputs, object backend) except -1:
    """Refuse a loop whose inputs have a dtype that only NumPy knows."""
    cdef int i
    for i in range(inputs):
        if loop.codes[i] == UNSUPPORTED:
            raise TypeError(f"{name} has no loop for these dtypes on {backend.name}")
    return 0


cdef inline object as_infinite(object number):
    """Compared with integers, a number that their dtype can't hold may as well be infinite."""
    return INFINITY if number > 0 else -INFINITY


cdef inline bint are_flat(PyObject** operands, int count) noexcept:
    """Then a ufunc's result is in C order, which spares asking its rule for the layout."""
    cdef int i
    for i in range(count):
        if is_tensor(operands[i]) and (<Tensor>operands[i]).step == NOT_FLAT:
            return False
    return True

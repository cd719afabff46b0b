from cpython.object cimport PyObject

from tdispatch._core.base.dtypes cimport Item, pack, unpack
from tdispatch._core.base.keys cimport BACKEND, DEVICE_BITS, Keys
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.tensors.tensor cimport Tensor, track


cdef class LibraryKernel(Kernel):
    cdef object backend
    cdef object fn
    cdef object copy
    cdef object generator  # the backend's, or None
    cdef list own_dtypes  # the library's dtype for each code, once it has been asked for
    cdef bint checks_dtypes  # they can come and go, so each operand's is asked for at each call

    cdef object own_dtype(self, int code)
    cdef object as_code(self, object array, int code)
    cdef object operand(self, Tensor tensor, int code)
    cdef Tensor fresh(self, Operator op, Keys keys, PyObject** args, Tensor result, object array)
    cdef object laid_out(self, Tensor result, object array)


cdef inline Tensor place(Tensor result, Keys keys):
    """Move a shape rule's result to the device, where it is about to get its array."""
    result.keys = keys & DEVICE_BITS | BACKEND
    track(result)
    return result


cdef inline object number_as(object value, int code):
    """As NumPy would round it to this dtype, or refuse it."""
    cdef Item item
    pack(value, code, &item)
    return unpack(<char*>&item, code)

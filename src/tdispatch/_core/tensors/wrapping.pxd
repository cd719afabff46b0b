cimport numpy as cnp
from cpython.object cimport PyObject

from tdispatch._core.base.capi cimport refcount
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.tensors.tensor cimport Tensor

cdef cnp.ndarray as_ndarray(Tensor tensor)
cdef Tensor from_ndarray(cnp.ndarray array)
cdef Tensor from_array(Keys keys, object array)
cdef Tensor from_any_array(object value)
cdef object array_of(Tensor tensor)
cdef Tensor scalar_tensor(object value, int code, Keys keys)
cdef bint can_share(cnp.ndarray array) noexcept
cdef bint has_memory_alone(Tensor tensor) noexcept
cdef bint is_sole_owner(PyObject* owner, Py_ssize_t owner_users) noexcept


cdef inline bint is_exclusive(Tensor tensor) noexcept:
    """Whether the caller's one reference is the only way to reach this tensor's memory."""
    return refcount(<PyObject*>tensor) == 1 and has_memory_alone(tensor)

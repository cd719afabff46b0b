cimport numpy as cnp

from tdispatch._core.base.keys cimport Keys
from tdispatch._core.tensors.tensor cimport Tensor

cdef cnp.ndarray as_ndarray(Tensor tensor)
cdef Tensor from_ndarray(cnp.ndarray array)
cdef Tensor from_array(Keys keys, object array)
cdef Tensor from_any_array(object value)
cdef object array_of(Tensor tensor)
cdef Tensor scalar_tensor(object value, int code, Keys keys)
cdef bint can_share(cnp.ndarray array) noexcept
cdef bint is_exclusive(Tensor tensor) noexcept

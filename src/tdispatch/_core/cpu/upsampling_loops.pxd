from cpython.object cimport PyObject

from tdispatch._core.base.dtypes cimport itemsizes
from tdispatch._core.tensors.tensor cimport Tensor

cdef int resample(Tensor source, Tensor dense, PyObject** scales, bint forward) except -1


cdef inline bint has_channels_last(Tensor x) noexcept:
    return x.ndim == 4 and x.dims[1] > 1 and x.strides[1] == itemsizes[x.code] != x.strides[3]

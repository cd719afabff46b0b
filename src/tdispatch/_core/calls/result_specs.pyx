"""What a shape rule returns, and the checks on a tensor that is to receive such a result."""

cimport cython
from cpython.number cimport PyNumber_Index

import numpy as np

from tdispatch._core.base import upcalls

from tdispatch._core.base.capi cimport rename_type
from tdispatch._core.base.dtypes cimport casts_within_kind, code_of, dtypes
from tdispatch._core.base.keys cimport device_of
from tdispatch._core.tensors.tensor cimport (
    Shape,
    allocate,
    has_shape,
    is_strided,
    read_shape,
    requires_grad,
    shape_tuple,
)


@cython.final
@cython.freelist(8)
@cython.binding(False)
cdef class TensorSpec:
    """The `shape` and `dtype` of a result: what a shape rule returns."""

    def __cinit__(self):
        self.shape = ()

    def __init__(self, shape, dtype):
        if dtype is None:
            raise TypeError("TensorSpec needs a dtype, got None")
        self.shape = tuple([PyNumber_Index(size) for size in shape])
        self.code = code_of(np.dtype(dtype))
        for size in self.shape:
            if size < 0:
                raise ValueError(f"negative size in shape {self.shape}")

    @property
    def dtype(self):
        return dtypes[self.code]

    def __eq__(self, other):
        if type(other) is not TensorSpec:
            return NotImplemented
        return self.shape == other.shape and self.code == (<TensorSpec>other).code

    def __hash__(self):
        return hash((self.shape, self.code))

    def __repr__(self):
        return f"TensorSpec({self.shape}, {self.dtype})"

    def __reduce__(self):
        return TensorSpec, (self.shape, self.dtype.name)


rename_type(TensorSpec, "tdispatch.TensorSpec")


cdef TensorSpec new_spec(tuple shape, int code):
    cdef TensorSpec spec = TensorSpec.__new__(TensorSpec)
    spec.shape, spec.code = shape, code
    return spec


cdef Tensor allocate_spec(TensorSpec spec, Keys keys):
    """An unfilled tensor. Any backend but the CPU and meta is asked through its `empty` kernel."""
    cdef Shape shape
    if is_strided(keys):
        read_shape(spec.shape, &shape)
        return allocate(keys, spec.code, shape.ndim, shape.dims)
    return upcalls.empty(spec.shape, dtype=spec.dtype, device=device_of(keys))


cdef bint check_out(
    Operator op, int position, Tensor out, int code, int ndim, const Py_ssize_t* dims, bint casts
) except -1:
    """Refuse an argument that can't take this result. True if it must be resized first."""
    if out.code != code and not (casts and casts_within_kind(code, out.code)):
        raise TypeError(
            f"{op.name}: the result is {dtypes[code]}, and can't be written to "
            f"'{op.names[position]}', which is {dtypes[out.code]}"
        )
    if has_shape(out, ndim, dims):
        return False
    if out.size == 0 and position >= op.positional and not requires_grad(out):
        if not out.storage.borrowed:  # the caller's own array would stay empty
            return True
    raise ValueError(
        f"{op.name}: the result has shape {shape_tuple(ndim, dims)}, and can't be written to "
        f"'{op.names[position]}', which has shape {out.shape}"
    )

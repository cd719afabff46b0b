"""Nearest upsampling: the shape rule and the kernel that fills `out`, in each direction."""

cimport cython
from cpython.object cimport PyObject

from tdispatch._core.base.dtypes cimport FLOAT16, FLOAT32, is_inexact, itemsizes
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport KernelFunction, Operator
from tdispatch._core.calls.result_specs cimport TensorSpec, allocate_spec, new_spec
from tdispatch._core.cpu.upsampling_loops cimport has_channels_last, resample
from tdispatch._core.kernels.structured cimport CompiledFill
from tdispatch._core.tensors.copying cimport converted, copy_into
from tdispatch._core.tensors.tensor cimport Tensor, allocate, finish_layout, is_contiguous, on_cpu


cdef bint are_positive(tuple sizes, Py_ssize_t start) except -1:
    for i in range(start, len(sizes)):
        if sizes[i] < 1:
            return False
    return True


cpdef check_input(str name, int rank, str argument, tuple shape):
    if len(shape) != rank + 2 or shape[0] < 0 or not are_positive(shape, 1):
        axes = "(batch, channels, width)" if rank == 1 else "(batch, channels, height, width)"
        raise ValueError(
            f"core::{name}: '{argument}' must be {axes}, of which only the batch may be empty. "
            f"Got the shape {shape}"
        )


cpdef tuple upsampled(str name, int rank, str argument, tuple shape, tuple size):
    """The shape of the result, once both have been checked."""
    check_input(name, rank, argument, shape)
    if len(size) != rank or not are_positive(size, 0):
        raise ValueError(
            f"core::{name}: 'output_size' must be {rank} positive size{'s' * (rank > 1)}, "
            f"got {size}"
        )
    return shape[:2] + size


def forward_rule(str name, Tensor x not None, tuple size, *scales):
    return new_spec(upsampled(name, len(scales), "self", x.shape, size), x.code)


def backward_rule(str name, Tensor grad not None, tuple size, tuple input_size, *scales):
    expected = upsampled(name, len(scales), "input_size", input_size, size)
    if grad.shape != expected:
        raise ValueError(
            f"core::{name}: 'grad_output' must have the upsampled shape {expected}, "
            f"got {grad.shape}"
        )
    if not is_inexact(grad.code):
        raise TypeError(
            f"core::{name}: 'grad_output' must be floating or complex, got {grad.dtype}. "
            "Convert with .astype(...)"
        )
    return new_spec(input_size, grad.code)


cdef Tensor like(Tensor source, Tensor new):
    """Give a new tensor in C order its channels last, if the source has them there."""
    if has_channels_last(source) and new.ndim == 4 and new.size:
        new.strides[1] = itemsizes[new.code]
        new.strides[3] = new.strides[1] * new.dims[1]
        new.strides[2] = new.strides[3] * new.dims[3]
        finish_layout(new)
    return new


cdef bint is_like(Tensor source, Tensor out) noexcept:
    cdef Py_ssize_t pixel = itemsizes[out.code] * out.dims[1]
    if not has_channels_last(source):
        return is_contiguous(out)
    return (
        out.strides[1] == itemsizes[out.code] and out.strides[3] == pixel
        and out.strides[2] == pixel * out.dims[3]
    )


@cython.final
cdef class Nearest(CompiledFill):
    cdef bint forward

    def __cinit__(self, bint forward):
        self.function = <KernelFunction>run_nearest
        self.forward = forward

    cdef Tensor new_out(self, TensorSpec spec, Keys keys, tuple inputs):
        return like(<Tensor?>inputs[0], allocate_spec(spec, keys))


cdef object run_nearest(Nearest self, Operator op, Keys keys, PyObject** args):
    """The arguments are the source, one or two lists of sizes, a scale for each axis, and `out`."""
    cdef bint forward = self.forward
    cdef Tensor source = <Tensor?>args[0], out = <Tensor?>args[op.count - 1], dense = out
    cdef int first_scale = 2 if forward else 3
    if not (  # the shape rule has seen to all this, but memory is at stake
        on_cpu(source) and on_cpu(out) and source.code == out.code
        and 3 <= source.ndim == out.ndim == op.count - first_scale + 1 <= 4
        and source.dims[0] == out.dims[0] and source.dims[1] == out.dims[1]
        and (source.size == 0) == (out.size == 0) and (forward or is_inexact(out.code))
    ):
        raise ValueError(f"{op.name}: {source.shape} can't be resampled into {out.shape}")
    if out.size == 0:
        return out
    if source.code == FLOAT16 and not forward:
        source = converted(source, FLOAT32, True)
    if source.code != out.code or not is_like(source, out):
        dense = like(source, allocate(keys, source.code, out.ndim, out.dims))
    resample(source, dense, args + first_scale, forward)
    if dense is not out:
        copy_into(out, dense)
    return out


nearest = Nearest(True)
nearest_backward = Nearest(False)

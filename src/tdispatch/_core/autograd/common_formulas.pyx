# cython: binding=False
"""The formulas that most backward passes spend their time in, compiled. They call operators only.

Each belongs to its operator's declaration in `operators/`, where all the others stand. A node
saves what a formula's parameters name, so those keep their signatures.
"""

cimport cython

from math import prod

from tdispatch._core.base import upcalls

from tdispatch._core.autograd.accurate_sums cimport long_product, wide, wide_if_half
from tdispatch._core.base.dtypes cimport COMPLEX64
from tdispatch._core.base.keys cimport DEVICE_BITS
from tdispatch._core.tensors.tensor cimport Tensor


cpdef object conjugate(Tensor x):
    """The complex conjugate, at no cost if the tensor is real."""
    if x is None:
        raise TypeError("expected a Tensor, got None")
    return x if x.code < COMPLEX64 else upcalls.conj(x)


@cython.binding(True)
def multiply_for_x1(grad, Tensor x2 not None):
    return grad * conjugate(x2)


@cython.binding(True)
def multiply_for_x2(grad, Tensor x1 not None):
    return grad * conjugate(x1)


@cython.binding(True)
def negated(grad):
    return -grad


@cython.binding(True)
def divide_for_x1(grad, Tensor x2 not None):
    return grad / conjugate(x2)


@cython.binding(True)
def divide_for_x2(Tensor grad not None, Tensor x2 not None, Tensor result not None):
    return -wide(grad) * conjugate(result) / conjugate(x2)


@cython.binding(True)
def mean_for_x(Tensor grad not None, tuple x_shape not None, axis):
    cdef double count = 1
    for index in range(len(x_shape)) if axis is None else axis:
        count *= <Py_ssize_t>x_shape[index]
    grad = wide_if_half(grad)
    return upcalls.broadcast_to(unreduce(grad, x_shape, axis) * (1 / (count or 1)), x_shape)


@cython.binding(True)
def sum_for_x(grad, tuple x_shape not None, axis):
    return upcalls.broadcast_to(unreduce(grad, x_shape, axis), x_shape)


cpdef object unreduce(reduced, shape, axis):
    """A reduction's result or gradient, with size 1 along the axes of `shape` that it reduced."""
    if axis is None:
        return reduced
    cdef list sizes = list(shape)
    for index in axis:
        sizes[index] = 1
    return upcalls.reshape(reduced, tuple(sizes))


cpdef object adjoint(Tensor x):
    """The conjugate transpose of each matrix."""
    if x is None:
        raise TypeError("expected a Tensor, got None")
    return conjugate(upcalls.permute_dims(x) if x.ndim == 2 else upcalls.matrix_transpose(x))


@cython.binding(True)
def matmul_for_x1(Tensor grad not None, Tensor x2 not None, tuple x1_shape not None):
    if x2.ndim == 1:
        return grad[..., None] * conjugate(x2)
    if len(x1_shape) > 2 and x2.ndim == 2 and not (grad.keys | x2.keys) & DEVICE_BITS:
        rows = grad.reshape((prod(x1_shape[:-1]), x2.dims[1]))  # one tall product, not a stack
        return long_product(rows, adjoint(x2)).reshape(x1_shape)
    if len(x1_shape) > 1:
        return long_product(grad, adjoint(x2))
    if x2.ndim == 2:
        return long_product(conjugate(x2), grad)
    return long_product(conjugate(x2), grad[..., None])[..., 0]


@cython.binding(True)
def matmul_for_x2(Tensor grad not None, Tensor x1 not None, tuple x2_shape not None):
    if x1.ndim == 1:
        if len(x2_shape) == 1:
            return grad * conjugate(x1)
        return conjugate(x1)[:, None] * grad[..., None, :]
    if x1.ndim > 2 and len(x2_shape) <= 2:  # one tall product, not a stack of them to be summed
        rows = prod(x1.shape[:-1])
        x1, grad = x1.reshape((rows, x2_shape[0])), grad.reshape((rows, *x2_shape[1:]))
    if len(x2_shape) == 1:
        return long_product(grad, conjugate(x1))
    return long_product(adjoint(x1), grad)

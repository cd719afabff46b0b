# Views for a kernel's own use, on the CPU or on meta. None of this is dispatched or recorded.

from tdispatch._core.base.dtypes cimport COMPLEX64, FLOAT32, FLOAT64, itemsizes
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.tensor cimport NOT_FLAT, Tensor, alias, finish_layout, new_view, on_cpu


cdef inline int real_code(int code) noexcept:
    return code if code < COMPLEX64 else FLOAT32 if code == COMPLEX64 else FLOAT64


cdef inline Tensor as_vector(Tensor x):
    """The elements in C order: a view if they are one line through memory, and else a copy."""
    if x.step == NOT_FLAT:
        x = converted(x, x.code, False)
    cdef Tensor vector = new_view(x, 1)
    vector.dims[0], vector.strides[0] = x.size, x.step
    finish_layout(vector)
    return vector


cdef inline Tensor with_axis_last(Tensor x, int axis):
    """The axis exists, and may be counted from the back."""
    cdef int source, target
    if axis < 0:
        axis += x.ndim
    if axis == x.ndim - 1:
        return x
    cdef Tensor moved = new_view(x, x.ndim)
    for target in range(x.ndim):
        source = axis if target == x.ndim - 1 else target + (target >= axis)
        moved.dims[target], moved.strides[target] = x.dims[source], x.strides[source]
    finish_layout(moved)
    return moved


cdef inline Tensor narrowed(Tensor tensor, int axis, Py_ssize_t start, Py_ssize_t length):
    cdef Tensor view = alias(tensor)
    view.data += start * view.strides[axis]
    view.dims[axis] = length
    finish_layout(view)
    return view


cdef inline Tensor part(Tensor x, bint imaginary):
    """Of a complex tensor."""
    cdef Tensor view = new_view(x, x.ndim)
    cdef int axis
    for axis in range(x.ndim):
        view.dims[axis], view.strides[axis] = x.dims[axis], x.strides[axis]
    view.code = real_code(x.code)
    if imaginary and on_cpu(view):
        view.data += itemsizes[view.code]
    finish_layout(view)
    return view

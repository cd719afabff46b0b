"""Views in another shape or order of axes, broadcasts, and the parts of complex numbers."""

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.base.messages import brief

from tdispatch._core.base.dtypes cimport COMPLEX64, itemsizes
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id, on_meta
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.kernels.numpy_backed cimport fast_path
from tdispatch._core.loops.arguments cimport axis_index, noted, operand
from tdispatch._core.loops.unrecorded_views cimport part
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.tensor cimport (
    NOT_FLAT,
    Shape,
    Tensor,
    alias,
    allocate,
    finish_layout,
    new_view,
    read_shape,
)


cdef object run_real(Kernel _self, Operator _op, Keys keys, PyObject** args):
    cdef Tensor x = operand(args[0], keys)
    if x.code >= COMPLEX64:
        return part(x, False)
    return x if device_id(keys) == CPU_ID else alias(x)  # the adapter fills in what it is given


cdef object try_imag(Kernel _self, Operator _op, Keys keys, PyObject** args):
    cdef Tensor zeros, x = operand(args[0], keys)
    if x.code >= COMPLEX64:
        return part(x, True)
    if device_id(keys) == CPU_ID:
        return None
    zeros = allocate(keys, x.code, x.ndim, x.dims)
    zeros.storage, zeros.read_only = x.storage, x.read_only  # the schema calls it a view
    return zeros


cdef object run_permute(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor base = operand(args[0], keys), view = new_view(base, base.ndim)
    cdef tuple axes = <tuple>args[1]
    cdef uint64_t used = 0
    cdef int i, axis
    if axes is not None and len(axes) != base.ndim:
        raise ValueError(
            f"{op.name}: axes {brief(axes)} don't match a tensor of shape {base.shape}"
        )
    for i in range(base.ndim):
        axis = base.ndim - 1 - i if axes is None else axis_index(op, axes[i], base.ndim)
        if used >> axis & 1:
            raise ValueError(f"{op.name}: axis {axis} is repeated in {brief(axes)}")
        used |= 1ULL << axis
        view.dims[i], view.strides[i] = base.dims[axis], base.strides[axis]
    finish_layout(view)
    return view


cdef int check_size(Operator op, Shape* shape, int code) except -1:
    """Refuse negative sizes, and shapes too big to count, as making such a tensor would."""
    cdef double roughly = 1
    cdef int i
    for i in range(shape.ndim):
        roughly *= <size_t>shape.dims[i] or 1  # a negative size counts as a huge one
    if roughly < 1e17:
        return 0
    try:
        allocate(on_meta(0), code, shape.ndim, shape.dims)
    except ValueError as error:
        raise ValueError(f"{op.name}: {error}") from None
    return 0


cdef object run_broadcast(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Shape shape
    cdef Tensor base = operand(args[0], keys)
    read_shape(<object>args[1], &shape)
    check_size(op, &shape, base.code)
    cdef Tensor view = new_view(base, shape.ndim)
    cdef int i, extra = shape.ndim - base.ndim
    cdef bint fits = extra >= 0
    for i in range(shape.ndim if fits else 0):
        view.dims[i], view.strides[i] = shape.dims[i], 0
        if i >= extra and base.dims[i - extra] != 1:
            view.strides[i] = base.strides[i - extra]
            fits &= base.dims[i - extra] == shape.dims[i]
    if not fits:
        raise ValueError(f"{op.name}: shape {base.shape} does not broadcast to {<object>args[1]}")
    finish_layout(view)
    view.read_only = True  # its elements overlap
    return view


cdef int complete_shape(Operator op, Tensor base, tuple sizes, Shape* shape) except -1:
    """Read a shape that must hold all of `base`, and work out the one size that may be -1."""
    cdef int i, unknown = -1
    cdef Py_ssize_t known = 1
    read_shape(sizes, shape)
    for i in range(shape.ndim):
        if shape.dims[i] == -1 and unknown < 0:
            unknown, shape.dims[i] = i, 1
        elif shape.dims[i] < 0:
            raise ValueError(f"{op.name}: shape {sizes} may have one -1, and no other size below 0")
    check_size(op, shape, base.code)
    for i in range(shape.ndim):
        known *= shape.dims[i]
    if unknown >= 0 and known and base.size % known == 0:
        shape.dims[unknown] = base.size // known
    elif unknown >= 0 or known != base.size:
        raise ValueError(f"{op.name}: can't reshape a tensor of shape {base.shape} to {sizes}")
    return 0


cdef bint restride(Tensor view, Tensor base) noexcept:
    """Find strides for the view's dims that walk `base` in C order, if there are any.

    `base` is taken, from its last axis, as runs of elements at one stride. No axis of the view
    may straddle two runs.
    """
    cdef int axis, source = base.ndim - 1
    cdef Py_ssize_t run = 1, stride = itemsizes[base.code]
    if base.step != NOT_FLAT:
        run, stride, source = base.size, base.step, -1
    for axis in range(view.ndim - 1, -1, -1):
        while view.dims[axis] > 1 and run % view.dims[axis] and source >= 0:
            if base.dims[source] != 1:
                if run == 1:
                    stride = base.strides[source]
                elif base.strides[source] != stride * run:
                    return False
                run *= base.dims[source]
            source -= 1
        view.strides[axis] = stride
        if view.dims[axis] > 1:
            stride *= view.dims[axis]
            run //= view.dims[axis]
    return True


cdef object run_reshape(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Shape shape
    cdef Tensor base = operand(args[0], keys)
    cdef int i
    copy = <object>args[2]
    complete_shape(op, base, <tuple>args[1], &shape)
    cdef Tensor view = new_view(base, shape.ndim)
    for i in range(shape.ndim):
        view.dims[i] = shape.dims[i]
    if copy is True or not restride(view, base):
        if copy is False:
            raise ValueError(
                f"{op.name}: this tensor's strides allow no view of shape {<object>args[1]}, "
                "and copy is False"
            )
        base = converted(base, base.code, False)
        view.storage, view.data, view.read_only = base.storage, base.data, False
        restride(view, base)
    finish_layout(view)
    return view


real = noted(run_real)  # (x)
imag = fast_path(try_imag, is_noted=True)  # (x)
# Resize-safe: these run no Python code but to raise an error, and copy only a tensor with elements.
permute = noted(run_permute, resize_safe=True)  # (x, axes or None for their reverse)
broadcast_to = noted(run_broadcast, resize_safe=True)  # (x, shape)
reshape = noted(run_reshape, resize_safe=True)  # (x, shape, copy)

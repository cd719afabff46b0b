"""Products of vectors and matrices by NumPy's own loops, so that the values are its own.

A call for which NumPy shows no loop is checked here, and then left to NumPy's function.
"""

from cpython.object cimport PyObject

import numpy as np

from tdispatch._core.base.dtypes cimport itemsizes, promote
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.calls.result_specs cimport allocate_spec, new_spec
from tdispatch._core.cpu.elementwise cimport Elementwise
from tdispatch._core.kernels.numpy_backed cimport fast_path
from tdispatch._core.loops.arguments cimport apply, axis_index, noted, promoted_operand
from tdispatch._core.loops.gufuncs cimport (
    ABSENT,
    Call,
    Loops,
    add_core_axis,
    add_stack,
    add_vectors,
    broadcast_batches,
    in_dtype,
    run_call,
    start_call,
)
from tdispatch._core.loops.inner_loops cimport Loop, finish_loop
from tdispatch._core.loops.unrecorded_views cimport with_axis_last
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.tensor cimport Tensor, allocate, finish_layout, new_view

cdef Loops MATMUL = Loops(np.matmul, "(n?,k),(k,m?)->(n?,m?)")
cdef Loops VECDOT = Loops(np.vecdot, "(n),(n)->()")
cdef Elementwise MULTIPLY = Elementwise("core::linalg_outer", np.multiply)


cpdef int check_inner_sizes(str name, tuple shape1, axis1, tuple shape2, axis2) except -1:
    if shape1[axis1] != shape2[axis2]:
        raise ValueError(
            f"{name}: axis {axis1} of shape {shape1} is summed with axis {axis2} of shape "
            f"{shape2}, but their sizes are {shape1[axis1]} and {shape2[axis2]}"
        )
    return 0


cdef inline int check_summed(Operator op, Tensor x1, int axis1, Tensor x2, int axis2) except -1:
    if x1.dims[axis1] == x2.dims[axis2]:
        return 0
    return check_inner_sizes(op.name, x1.shape, axis1, x2.shape, axis2)


cdef Tensor matrix_product(Operator op, Keys keys, Tensor left, Tensor right, const char* name):
    """Of operands that both have axes."""
    cdef Call call
    cdef int left_core = min(left.ndim, 2), right_core = min(right.ndim, 2)
    cdef int code = left.code if left.code == right.code else promote(left.code, right.code)
    cdef int ndim, inner = right.ndim - right_core
    check_summed(op, left, left.ndim - 1, right, inner)
    start_call(&call, 3)
    broadcast_batches(op, &call, left, left_core, right, right_core)
    # The result's shape continues the batch's. It has no more axes than the longer operand.
    ndim = call.batch.ndim
    call.sizes[1], call.sizes[2], call.sizes[3] = 1, right.dims[inner], 1
    if left_core == 2:
        call.sizes[1] = call.batch.dims[ndim] = left.dims[left.ndim - 2]
        ndim += 1
    if right_core == 2:
        call.sizes[3] = call.batch.dims[ndim] = right.dims[right.ndim - 1]
        ndim += 1
    cdef Tensor out = allocate(keys, code, ndim, call.batch.dims)
    if device_id(keys) != CPU_ID or out.size == 0:
        return out
    cdef Loop loop = MATMUL.for_code(code)
    if loop is None:
        return None
    left, right = in_dtype(left, code), in_dtype(right, code)
    add_stack(&call, left, left_core)
    add_core_axis(&call, left, left.ndim - 2 if left_core == 2 else ABSENT)
    add_core_axis(&call, left, left.ndim - 1)
    add_stack(&call, right, right_core)
    add_core_axis(&call, right, inner)
    add_core_axis(&call, right, right.ndim - 1 if right_core == 2 else ABSENT)
    add_stack(&call, out, ndim - call.batch.ndim)
    add_core_axis(&call, out, call.batch.ndim if left_core == 2 else ABSENT)
    add_core_axis(&call, out, ndim - 1 if right_core == 2 else ABSENT)
    finish_loop(name, run_call(&call, loop, <double>out.size * call.sizes[2], name))
    return out


cdef object try_matmul(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor left = promoted_operand(op, keys, args, 0)
    cdef Tensor right = promoted_operand(op, keys, args, 1)
    if not left.ndim or not right.ndim:
        raise ValueError(
            f"{op.name} takes vectors and matrices, got shapes {left.shape} and {right.shape}. "
            "To scale by a number, use *"
        )
    return matrix_product(op, keys, left, right, "matmul")


cdef inline Tensor packed(Tensor tensor):
    """A vector or matrix as `np.dot` hands it to BLAS, whose order of summing depends on it."""
    cdef Py_ssize_t itemsize = itemsizes[tensor.code]
    if tensor.step == itemsize or (tensor.ndim == 1 and tensor.step > 0) or (
        tensor.ndim == 2
        and tensor.strides[0] == itemsize
        and tensor.strides[1] == itemsize * tensor.dims[0]
    ):
        return tensor
    return converted(tensor, tensor.code, False)


cdef object try_dot(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor left = promoted_operand(op, keys, args, 0)
    cdef Tensor right = promoted_operand(op, keys, args, 1)
    if not (0 < left.ndim <= 2 and 0 < right.ndim <= 2):
        spec = new_spec(shape_of_dot(op, left, right), promote(left.code, right.code))
        return None if device_id(keys) == CPU_ID else allocate_spec(spec, keys)
    if device_id(keys) == CPU_ID:
        left, right = packed(left), packed(right)
    return matrix_product(op, keys, left, right, "dot")


cdef tuple shape_of_dot(Operator op, Tensor left, Tensor right):
    """Stacks do not broadcast as in `matmul`: the result has the axes of both."""
    if not left.ndim or not right.ndim:
        return left.shape + right.shape
    cdef int inner = max(right.ndim - 2, 0)
    check_summed(op, left, left.ndim - 1, right, inner)
    return left.shape[:-1] + right.shape[:inner] + right.shape[inner + 1:]


cdef object try_vecdot(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Call call
    cdef Tensor left = promoted_operand(op, keys, args, 0)
    cdef Tensor right = promoted_operand(op, keys, args, 1)
    cdef int axis1 = axis_index(op, <object>args[2], left.ndim)
    cdef int axis2 = axis_index(op, <object>args[2], right.ndim)
    check_summed(op, left, axis1, right, axis2)
    left, right = with_axis_last(left, axis1), with_axis_last(right, axis2)
    start_call(&call, 3)
    broadcast_batches(op, &call, left, 1, right, 1)
    cdef int code = promote(left.code, right.code)
    cdef Tensor out = allocate(keys, code, call.batch.ndim, call.batch.dims)
    if device_id(keys) != CPU_ID or out.size == 0:
        return out
    cdef Loop loop = VECDOT.for_code(code)
    if loop is None:
        return None
    left, right = in_dtype(left, code), in_dtype(right, code)
    call.sizes[1] = left.dims[left.ndim - 1]
    add_vectors(&call, left)
    add_vectors(&call, right)
    add_stack(&call, out, 0)
    finish_loop("vecdot", run_call(&call, loop, <double>out.size * call.sizes[1], "vecdot"))
    return out


cdef object run_outer(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor left = promoted_operand(op, keys, args, 0)
    cdef Tensor right = promoted_operand(op, keys, args, 1)
    if left.ndim != 1 or right.ndim != 1:
        raise ValueError(
            f"{op.name} takes two vectors, got shapes {left.shape} and {right.shape}. "
            "For stacks, write x1[..., None] * x2[..., None, :]"
        )
    cdef Tensor column = new_view(left, 2)
    column.dims[0], column.strides[0] = left.dims[0], left.strides[0]
    column.dims[1], column.strides[1] = 1, 0
    finish_layout(column)
    return apply(MULTIPLY, op, keys, column, right)


matmul = fast_path(try_matmul, is_noted=True)  # (x1, x2)
dot = fast_path(try_dot, is_noted=True)  # (a, b)
vecdot = fast_path(try_vecdot, is_noted=True)  # (x1, x2, axis)
outer = noted(run_outer)  # (x1, x2)

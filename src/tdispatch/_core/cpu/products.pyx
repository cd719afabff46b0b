"""Products of vectors and matrices by NumPy's own loops, so that the values are its own."""

from cpython.object cimport PyObject

import numpy as np

from tdispatch._core.copying cimport converted
from tdispatch._core.cpu.common cimport apply
from tdispatch._core.cpu.elementwise cimport Elementwise
from tdispatch._core.internals import USABLE
from tdispatch._core.cpu.gufuncs cimport (
    ABSENT,
    Call,
    Loops,
    add_core_axis,
    add_stack,
    add_vectors,
    in_dtype,
    run_call,
    start_call,
    widen_batch,
)
from tdispatch._core.cpu.loops cimport Loop, finish_loop
from tdispatch._core.cpu.views cimport with_axis_last
from tdispatch._core.dispatch cimport Operator
from tdispatch._core.dtypes cimport itemsizes, promote
from tdispatch._core.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.shortcuts cimport Shortcut, shortcut
from tdispatch._core.tensor cimport Tensor, allocate, finish_layout, is_tensor, new_view

cdef bint has_loops = USABLE
cdef Loops MATMUL = Loops(np.matmul, "(n?,k),(k,m?)->(n?,m?)")
cdef Loops VECDOT = Loops(np.vecdot, "(n),(n)->()")
cdef Elementwise MULTIPLY = Elementwise("core::linalg_outer", np.multiply)


cdef Tensor matrix_product(Keys keys, Tensor left, Tensor right, const char* name):
    cdef Call call
    cdef int left_core = min(left.ndim, 2), right_core = min(right.ndim, 2)
    cdef int code = left.code if left.code == right.code else promote(left.code, right.code)
    cdef int ndim, inner = right.ndim - right_core
    if not left_core or not right_core or left.dims[left.ndim - 1] != right.dims[inner]:
        return None
    start_call(&call, 3)
    if not (widen_batch(&call, left, left_core) and widen_batch(&call, right, right_core)):
        return None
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
    finish_loop(name, run_call(&call, loop, <double>out.size * call.sizes[2]))
    return out


cdef object try_matmul(Shortcut _self, Operator _op, Keys keys, PyObject** args):
    if not (is_tensor(args[0]) and is_tensor(args[1])):
        return None
    return matrix_product(keys, <Tensor>args[0], <Tensor>args[1], "matmul")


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


cdef object try_dot(Shortcut _self, Operator _op, Keys keys, PyObject** args):
    if not (is_tensor(args[0]) and is_tensor(args[1])):
        return None
    cdef Tensor left = <Tensor>args[0], right = <Tensor>args[1]
    if left.ndim > 2 or right.ndim > 2:
        return None
    if device_id(keys) == CPU_ID:
        left, right = packed(left), packed(right)
    return matrix_product(keys, left, right, "dot")


cdef object try_vecdot(Shortcut _self, Operator _op, Keys keys, PyObject** args):
    if not (is_tensor(args[0]) and is_tensor(args[1])):
        return None
    cdef Call call
    cdef Tensor left = <Tensor>args[0], right = <Tensor>args[1]
    cdef int ndim = min(left.ndim, right.ndim)
    if not -ndim <= <object>args[2] < ndim:
        return None
    left, right = with_axis_last(left, <object>args[2]), with_axis_last(right, <object>args[2])
    if left.dims[left.ndim - 1] != right.dims[right.ndim - 1]:
        return None
    start_call(&call, 3)
    if not (widen_batch(&call, left, 1) and widen_batch(&call, right, 1)):
        return None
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
    finish_loop("vecdot", run_call(&call, loop, <double>out.size * call.sizes[1]))
    return out


cdef object try_outer(Shortcut _self, Operator op, Keys keys, PyObject** args):
    if not (is_tensor(args[0]) and is_tensor(args[1])):
        return None
    cdef Tensor left = <Tensor>args[0]
    if left.ndim != 1 or (<Tensor>args[1]).ndim != 1 or not has_loops:
        return None
    cdef Tensor column = new_view(left, 2)
    column.dims[0], column.strides[0] = left.dims[0], left.strides[0]
    column.dims[1], column.strides[1] = 1, 0
    finish_layout(column)
    return apply(MULTIPLY, op, keys, column, <Tensor>args[1])


matmul = shortcut(try_matmul)  # (x1, x2)
dot = shortcut(try_dot)  # (a, b)
vecdot = shortcut(try_vecdot)  # (x1, x2, axis)
outer = shortcut(try_outer)  # (x1, x2)

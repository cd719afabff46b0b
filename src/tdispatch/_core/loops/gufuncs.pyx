"""Calling the inner loop of a generalized ufunc on stacks of vectors and matrices."""

cimport cython
from cpython.exc cimport PyErr_Occurred
from libc.string cimport memmove

import numpy as np

from tdispatch._core.base.capi cimport fp_clear, fp_errors
from tdispatch._core.base.dtypes cimport DTYPES
from tdispatch._core.base.observers cimport GUFUNC, Work, is_observed, of_thread
from tdispatch._core.loops.inner_loops cimport find_loop
from tdispatch._core.loops.unrecorded_views cimport real_code
from tdispatch._core.tensors.noting cimport note_walk, span_axes, start_work
from tdispatch._core.tensors.strided cimport Walk, add_operand, merge_axes, run_walk, start_walk

cdef enum:
    HOLD_GIL = 1 << 14  # multiplications


@cython.final
cdef class Loops:
    """The loops of a gufunc whose operands all have one dtype, but for some that are its real part.

    There are none unless it has the expected signature, which says how its loops read memory.
    """

    def __cinit__(self, gufunc, str signature, *real_operands):
        if isinstance(gufunc, np.ufunc) and (gufunc.signature or "").replace(" ", "") == signature:
            self.gufunc = gufunc
        self.real_operands, self.found = real_operands, [None] * DTYPES

    cdef Loop for_code(self, int code):
        """None if there is none."""
        if self.gufunc is None:
            return None
        cdef Loop loop = <Loop>self.found[code]
        if loop is None:
            codes = [code] * self.gufunc.nargs
            for position in self.real_operands:
                codes[position] = real_code(code)
            loop = self.found[code] = find_loop(self.gufunc, codes)
        return None if loop.function == NULL else loop


cdef bint widen_batch(Call* call, Tensor tensor, int core_ndim) noexcept:
    """Broadcast the batch with the leading axes of `tensor`. False if they don't."""
    cdef Shape* batch = &call.batch
    cdef int axis, ndim = tensor.ndim - core_ndim, extra = ndim - batch.ndim
    cdef Py_ssize_t* dims
    if extra > 0:
        memmove(batch.dims + extra, batch.dims, batch.ndim * sizeof(Py_ssize_t))
        for axis in range(extra):
            batch.dims[axis] = 1
        batch.ndim = ndim
    dims = batch.dims + batch.ndim - ndim
    for axis in range(ndim):
        if dims[axis] == 1:
            dims[axis] = tensor.dims[axis]
        elif tensor.dims[axis] != 1 and tensor.dims[axis] != dims[axis]:
            return False
    return True


cdef int broadcast_batches(
    Operator op, Call* call, Tensor first, int first_core, Tensor second, int second_core
) except -1:
    """`widen_batch` by two operands, each with the number of its core axes."""
    if widen_batch(call, first, first_core) and widen_batch(call, second, second_core):
        return 0
    raise ValueError(
        f"{op.name}: shapes {first.shape[:first.ndim - first_core]} and "
        f"{second.shape[:second.ndim - second_core]} do not broadcast"
    )


cdef void run_line(
    char** data, cnp.npy_intp* count, cnp.npy_intp* steps, void* call_
) noexcept nogil:
    cdef Call* call = <Call*>call_
    cdef int i
    call.sizes[0] = count[0]
    for i in range(call.operands):
        call.steps[i] = steps[i]
    call.function(data, call.sizes, call.steps, call.data)


cdef int note_call(Call* call, Walk* walk, const char* name) except -1:
    cdef Work work
    cdef int i
    start_work(
        &work, GUFUNC, name, <void*>call.function, call.data, call.operands - call.outputs,
        call.operands,
    )
    work.writes, work.fails = work.writes | call.changes_first, call.fails
    for i in range(call.operands):
        if not (<Tensor>call.tensors[i]).size:  # it has no place in memory
            return of_thread().cannot_note()
        span_axes(&work, i, <Tensor>call.tensors[i], call.batch_ndims[i])
    for i in range(1, 1 + MOST):
        work.sizes[i] = call.sizes[i]
    for i in range(call.operands, call.filled):
        work.steps[i] = call.steps[i]
    return note_walk(&work, walk)


cdef int run_call(Call* call, Loop loop, double work, const char* name) except -1:
    """Returns the floating-point errors. The batch has elements, and takes `work` in all."""
    cdef Walk walk
    cdef Tensor tensor
    cdef int i
    call.function, call.data = loop.function, loop.data
    start_walk(&walk, call.batch.ndim, call.batch.dims)
    for i in range(call.operands):
        tensor = <Tensor>call.tensors[i]
        add_operand(&walk, tensor.data, call.batch_ndims[i], tensor.dims, tensor.strides)
    merge_axes(&walk)
    if is_observed():
        note_call(call, &walk, name)
    fp_clear()
    if work > HOLD_GIL:
        with nogil:
            run_walk(&walk, run_line, call)
    else:
        run_walk(&walk, run_line, call)
    return -1 if PyErr_Occurred() != NULL else fp_errors()

"""Reductions by a ufunc's inner loop, summed in NumPy's order so that the values are its own."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from tdispatch._core.base.messages import brief

from tdispatch._core.base.capi cimport fp_clear, fp_errors
from tdispatch._core.base.dtypes cimport BOOL, COMPLEX64, DTYPES, code_of, dtypes, itemsizes, pack
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.base.observers cimport is_observed
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.cpu.reductions_large cimport BUFFER, first_terms, reduce_large
from tdispatch._core.loops.arguments cimport axis_index, operand
from tdispatch._core.loops.inner_loops cimport (
    Loop,
    find_loop,
    finish_loop,
    note_loop_on_line,
    note_loop_on_walk,
)
from tdispatch._core.loops.traits cimport describe_reduction
from tdispatch._core.tensors.copying cimport converted, copy_into, fill
from tdispatch._core.tensors.noting cimport note_copy
from tdispatch._core.tensors.strided cimport (
    Walk,
    add_tensor,
    allocate_along,
    merge_axes,
    run_walk,
    sort_axes,
    start_walk,
)
from tdispatch._core.tensors.tensor cimport NOT_FLAT, Shape, Tensor, allocate
from tdispatch._core.tensors.wrapping cimport as_ndarray, from_ndarray

cnp.import_array()


@cython.final
cdef class Reduction(Kernel):
    """The CPU and Meta kernel for `(x, axis, keepdims)` or `(x, axis, dtype, keepdims)`.

    With `of_truth`, it reduces whether each element is nonzero.
    """

    def __cinit__(self, cnp.ufunc ufunc not None, *, bint of_truth=False):
        if (ufunc.nin, ufunc.nout) != (2, 1):
            raise TypeError(f"{ufunc} can't reduce")
        self.function, self.is_noted = <KernelFunction>run_reduction, True
        self.ufunc, self.identity, self.of_truth = ufunc, (<object>ufunc).identity, of_truth
        self.loops = [None] * DTYPES
        for code in range(DTYPES):
            self.results[code] = -1

    cdef int result_code(self, int code) except -1:
        if self.results[code] < 0:
            resolved = self.ufunc.resolve_dtypes((None, dtypes[code], None), reduction=True)
            self.results[code] = code_of(resolved[2])
        return self.results[code]

    cdef Loop loop_for(self, int code):
        if self.loops[code] is None:
            if self.identity is not None:
                pack(self.identity, code, &self.identities[code])
            self.loops[code] = describe_reduction(find_loop(self.ufunc, [code] * 3), self.ufunc)
        return <Loop>self.loops[code]


cdef uint64_t axis_mask(Operator op, tuple axes, int ndim) except? 1:
    cdef uint64_t bit, mask = 0
    if axes is None:
        return ~mask
    for axis in axes:
        bit = 1ULL << axis_index(op, axis, ndim)
        if mask & bit:
            raise ValueError(f"{op.name}: an axis is repeated in {brief(axes)}")
        mask |= bit
    return mask


cdef void keep_axes(Shape* kept, Tensor x, uint64_t reduced) noexcept:
    """The shape of x with size 1 along the reduced axes."""
    cdef int axis
    kept.ndim = x.ndim
    for axis in range(x.ndim):
        kept.dims[axis] = 1 if reduced >> axis & 1 else x.dims[axis]


cdef object run_reduction(Reduction self, Operator op, Keys keys, PyObject** args):
    cdef bint keepdims = <object>args[op.count - 1] is True
    cdef int code = -1
    if op.count == 4 and args[2] != <PyObject*>None:
        code = code_of(<cnp.dtype>args[2])
    return reduce(self, op, keys, operand(args[0], keys), <tuple>args[1], code, keepdims)


cdef Tensor reduce(
    Reduction self, Operator op, Keys keys, Tensor x, tuple axes, int code, bint keepdims
):
    """`code` is the result's, or -1 for NumPy's choice. `op` is only for messages."""
    cdef Tensor out
    cdef bint computes = device_id(keys) == CPU_ID
    cdef uint64_t reduced
    cdef Shape kept
    cdef int axis
    if code < 0:
        code = self.result_code(BOOL if self.of_truth else x.code)
    if computes and self.of_truth and x.code != BOOL and (code != BOOL or x.size <= BUFFER):
        x = converted(x, BOOL, True)
    cdef Loop loop = self.loop_for(code)
    cdef bint is_small = x.size <= BUFFER and loop.function != NULL
    if axes is None and not keepdims and computes and is_small and x.size:
        if x.code == code and x.step != NOT_FLAT:
            return reduce_line(self, loop, x, keys)
    reduced = axis_mask(op, axes, x.ndim)
    keep_axes(&kept, x, reduced)
    for axis in range(x.ndim if self.identity is None else 0):
        if x.dims[axis] == 0 and reduced >> axis & 1:
            raise ValueError(
                f"{op.name} has no value over axis {axis} of shape {x.shape}, which is empty"
            )
    if not computes:
        out = allocate(keys, code, kept.ndim, kept.dims)
    else:
        out = reduce_to(self, x, &kept, code, keys)
    if not keepdims:
        drop_axes(out, reduced)
    return out


cdef inline Tensor reduce_line(Reduction self, Loop loop, Tensor x, Keys keys):
    """All of a tensor that is one line through memory, is not empty, and needs no cast."""
    cdef Tensor out = allocate(keys, x.code, 0, NULL)
    cdef char* data[3]
    cdef cnp.npy_intp[3] steps = [0, x.step, 0]
    cdef cnp.npy_intp count = x.size
    cdef char* first = <char*>&self.identities[x.code]
    data[0], data[1], data[2] = out.data, x.data, out.data
    if self.identity is None:
        first, data[1], count = x.data, x.data + x.step, count - 1
    if is_observed():
        note_copy(out.data, first, 1, itemsizes[x.code])
        note_loop_on_line(loop, "reduce", 2, data, count, steps)
    memcpy(out.data, first, itemsizes[x.code])
    if count:
        fp_clear()
        loop.function(data, &count, steps, loop.data)
        finish_loop("reduce", fp_errors())
    return out


cdef Tensor reduce_to(Reduction self, Tensor x, Shape* kept, int code, Keys keys):
    """A CPU tensor, along the axes where `kept` has another size."""
    cdef Loop loop = self.loop_for(code)
    cdef char* identity = NULL if self.identity is None else <char*>&self.identities[code]
    cdef Tensor out = None
    if loop.function != NULL and not splits_complex_numbers(x):
        if x.size <= BUFFER:
            return reduce_small(self, x, kept, code, keys)
        out = reduce_large(loop, identity, x, kept, keys)
    if out is None:
        axes = tuple([axis for axis in range(x.ndim) if kept.dims[axis] == 1])
        array = self.ufunc.reduce(as_ndarray(x), axes, dtypes[code], None, True)
        out = from_ndarray(cnp.PyArray_FROM_O(array))
    return out


cdef inline bint splits_complex_numbers(Tensor x) noexcept:
    """Whether a stride is no multiple of one, as in a record. NumPy then sums from the left."""
    cdef int axis
    for axis in range(x.ndim if x.code >= COMPLEX64 else 0):
        if x.strides[axis] % itemsizes[x.code]:
            return True
    return False


cdef Tensor reduce_small(Reduction self, Tensor x, Shape* kept, int code, Keys keys):
    """Of a CPU tensor with at most BUFFER elements. The ufunc must have a loop for `code`."""
    cdef Walk walk
    cdef Tensor out
    cdef Loop loop = self.loop_for(code)
    if x.code != code or x.step == NOT_FLAT:
        x = converted(x, code, True)  # as NumPy's buffer would hold it
    start_walk(&walk, x.ndim, x.dims)
    add_tensor(&walk, x)
    sort_axes(&walk)
    out = allocate_along(&walk, keys, code, kept.ndim, kept.dims)
    if self.identity is not None:
        fill(out, <char*>&self.identities[code])
    else:  # a maximum or a minimum, which may well meet its first element twice
        copy_into(out, first_terms(x, kept))
    if x.size:
        walk.operands = 0
        add_tensor(&walk, out)
        add_tensor(&walk, x)
        add_tensor(&walk, out)
        merge_axes(&walk)
        if is_observed():
            note_loop_on_walk(loop, "reduce", 2, &walk)
        fp_clear()
        run_walk(&walk, loop.function, loop.data)
        finish_loop("reduce", fp_errors())
    return out


cdef void drop_axes(Tensor out, uint64_t dropped) noexcept:
    cdef int axis, ndim = 0
    for axis in range(out.ndim):
        if not dropped >> axis & 1:
            out.dims[ndim], out.strides[ndim] = out.dims[axis], out.strides[axis]
            ndim += 1
    out.ndim, out.wrapped = ndim, None

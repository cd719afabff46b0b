"""argmax and argmin, by the function that NumPy has for each dtype."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from tdispatch._core.base.dtypes cimport BOOL, Item, code_of_number
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.base.observers cimport ITEMS, QUIET, Work, is_observed
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.cpu.reductions cimport drop_axes, keep_axes
from tdispatch._core.loops.arguments cimport axis_index, operand
from tdispatch._core.loops.dtype_functions cimport ArgFunction, PyArray_ArrFuncs, functions_of
from tdispatch._core.loops.unrecorded_views cimport with_axis_last
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.noting cimport start_work
from tdispatch._core.tensors.tensor cimport Shape, Tensor, allocate, is_contiguous
from tdispatch._core.tensors.wrapping cimport as_ndarray
from tdispatch._core.threads.pool cimport SHARED
from tdispatch._core.threads.sweeps cimport SMALL, run_work

cnp.import_array()

cdef enum:
    STRETCHES = 32  # of one long line, which threads search apart


@cython.final
cdef class ArgReduction(Kernel):
    """The CPU and Meta kernel of argmax or argmin: `(x, axis, keepdims)`."""

    cdef bint largest

    def __cinit__(self, *, bint largest):
        self.function, self.is_noted = <KernelFunction>run_arg_reduction, True
        self.largest = largest


cdef object run_arg_reduction(ArgReduction self, Operator op, Keys keys, PyObject** args):
    cdef Tensor out, x = operand(args[0], keys)
    cdef Shape kept
    cdef uint64_t reduced = ~<uint64_t>0
    cdef Py_ssize_t length = x.size
    cdef int axis = x.ndim - 1
    cdef PyArray_ArrFuncs* functions = functions_of(x.code)
    cdef ArgFunction find = functions.argmax if self.largest else functions.argmin
    if args[1] != <PyObject*>None:
        axis = axis_index(op, <object>args[1], x.ndim)
        reduced, length = 1ULL << axis, x.dims[axis]
    if length == 0:
        raise ValueError(f"{op.name} has no value over an empty axis of shape {x.shape}")
    keep_axes(&kept, x, reduced)
    out = allocate(keys, code_of_number(cnp.NPY_INTP), x.ndim, kept.dims)
    if device_id(keys) == CPU_ID and find == NULL:
        method = as_ndarray(x).argmax if self.largest else as_ndarray(x).argmin
        method(<object>args[1], as_ndarray(out), keepdims=True)
    elif device_id(keys) == CPU_ID:
        x = with_axis_last(x, axis) if x.ndim else x
        if not is_contiguous(x):
            x = converted(x, x.code, False)
        find_extremes(find, x, length, out)
    if <object>args[2] is not True:
        drop_axes(out, reduced)
    return out


cdef int find_extremes(ArgFunction find, Tensor x, Py_ssize_t length, Tensor out) except -1:
    cdef char* data[2]
    cdef Py_ssize_t[2] sizes = [out.size, length]
    cdef Py_ssize_t[2] steps = [length * x.step, out.step]
    if out.size == 1 and steps[0] >= 4 * SHARED and x.code != BOOL:  # which stops at the first True
        return find_by_stretches(find, x, out)
    if x.size > SMALL or (x.size and is_observed()):
        return find_as_work(find, x, length, length, out)
    data[0], data[1] = x.data, out.data
    find_in_lines(data, sizes, steps, <void*>find)
    return 0


cdef int find_as_work(
    ArgFunction find, Tensor x, Py_ssize_t length, Py_ssize_t apart, Tensor out
) except -1:
    """In lines of this length, which start so many elements `apart`."""
    cdef Work work
    cdef char* data[2]
    start_work(&work, QUIET, "find extreme", <void*>find_in_lines, <void*>find, 1, 2)
    work.sizes[0], work.sizes[1], work.splits = out.size, length, ITEMS
    work.high[0], work.steps[0], work.weight = length * x.step, apart * x.step, length * x.step + 64
    work.high[1] = work.steps[1] = out.step
    data[0], data[1] = x.data, out.data
    return run_work(&work, data)


cdef void find_in_lines(
    char** data, Py_ssize_t* sizes, Py_ssize_t* steps, void* find
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(sizes[0]):
        (<ArgFunction>find)(data[0] + i * steps[0], sizes[1], <cnp.npy_intp*>data[1] + i, NULL)


cdef int find_by_stretches(ArgFunction find, Tensor x, Tensor out) except -1:
    """They overlap by what is left over. The first of them that wins has the first extreme."""
    cdef Work work
    cdef char* data[3]
    cdef Py_ssize_t count = STRETCHES, apart = x.size // STRETCHES
    cdef Tensor found = allocate(0, out.code, 1, &count)
    find_as_work(find, x, apart + x.size % STRETCHES, apart, found)
    start_work(&work, QUIET, "choose extreme", <void*>choose_stretch, <void*>find, 2, 3)
    work.sizes[1], work.sizes[2] = apart, x.step
    work.high[0], work.high[1], work.high[2] = x.size * x.step, count * found.step, out.step
    data[0], data[1], data[2] = x.data, found.data, out.data
    return run_work(&work, data)


cdef void choose_stretch(char** data, Py_ssize_t* sizes, Py_ssize_t* _, void* find) noexcept nogil:
    """The operands are x, the stretches' results and the line's. `sizes`: 1, `apart`, an item's."""
    cdef Item extremes[STRETCHES]
    cdef cnp.npy_intp best, i
    cdef cnp.npy_intp* found = <cnp.npy_intp*>data[1]
    for i in range(STRETCHES):
        memcpy(
            <char*>extremes + i * sizes[2], data[0] + (i * sizes[1] + found[i]) * sizes[2], sizes[2]
        )
    (<ArgFunction>find)(extremes, STRETCHES, &best, NULL)
    (<cnp.npy_intp*>data[2])[0] = best * sizes[1] + found[best]

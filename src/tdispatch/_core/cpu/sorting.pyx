"""Sorting along an axis, by NumPy's own function for each dtype."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint16_t, uint32_t, uint64_t

import numpy as np

from tdispatch._core.base.dtypes cimport (
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    Item,
    code_of_number,
    is_inexact,
)
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.loops.arguments cimport axis_index, operand
from tdispatch._core.loops.axis_lines cimport Lines, lines_of, start_of
from tdispatch._core.loops.dtype_functions cimport (
    ArgSortFunction,
    PyArray_ArrFuncs,
    SortFunction,
    functions_of,
)
from tdispatch._core.loops.unrecorded_views cimport as_vector
from tdispatch._core.tensors.copying cimport converted, copy_into
from tdispatch._core.tensors.strided cimport copy_loop_of
from tdispatch._core.tensors.tensor cimport Tensor, allocate, finish_layout, is_contiguous, new_view
from tdispatch._core.tensors.wrapping cimport as_ndarray
from tdispatch._core.threads.sweeps cimport SMALL

cdef extern from "numpy/arrayobject.h":
    enum: NPY_QUICKSORT, NPY_STABLESORT

cnp.import_array()


@cython.final
cdef class Sort(Kernel):
    """The kernel of sort, or with `indices` of argsort: `(x, axis, descending, stable)`."""

    cdef bint indices

    def __cinit__(self, *, bint indices):
        self.function = <KernelFunction>run_sort
        self.indices = indices


cdef struct Sorting:
    Lines source
    Lines target
    SortFunction sort  # or NULL, to find the indices with `argsort`
    ArgSortFunction argsort
    bint descending
    # Room for one line of each, or NULL to work where the line is.
    char* keys
    char* order


cdef object run_sort(Sort self, Operator op, Keys keys, PyObject** args):
    cdef Tensor out, room_for_keys, room_for_order, x = operand(args[0], keys)
    cdef bint stable = <object>args[3] is True
    cdef int code = code_of_number(cnp.NPY_INTP) if self.indices else x.code
    cdef int status, axis = 0
    cdef Sorting job
    cdef Item few_keys[16]
    if args[1] == <PyObject*>None:
        out = allocate(keys, code, 1, &x.size)
    else:
        axis = axis_index(op, <object>args[1], x.ndim)
        out = allocate(keys, code, x.ndim, x.dims)
    if device_id(keys) != CPU_ID or not x.size:
        return out
    cdef PyArray_ArrFuncs* functions = functions_of(x.code)
    job.sort, job.argsort, job.keys, job.order = NULL, NULL, NULL, NULL
    job.descending, job.target = <object>args[2] is True, lines_of(out, axis)
    if self.indices:
        x = x if is_contiguous(x) else converted(x, x.code, False)
        job.source = lines_of(as_vector(x) if out.ndim == 1 else x, axis)
        job.argsort = functions.argsort[NPY_STABLESORT if stable else NPY_QUICKSORT]
    else:
        copy_into(out if out.ndim == x.ndim else shaped_like(out, x), x)
        job.source = job.target
        job.sort = functions.sort[NPY_STABLESORT if stable and ties_show(out) else NPY_QUICKSORT]
    if job.sort == NULL and job.argsort == NULL:
        sort_by_numpy(self, as_ndarray(x), as_ndarray(out), axis, job.descending, stable)
        return out
    if job.descending or job.source.step != job.source.itemsize:
        room_for_keys = allocate(keys, x.code, 1, &job.source.length)
        job.keys = room_for_keys.data
        if self.indices:
            room_for_order = allocate(keys, code, 1, &job.source.length)
            job.order = room_for_order.data
    elif self.indices:  # a sort runs off its arrays if another thread changes the keys meanwhile
        job.keys = <char*>few_keys
        if job.source.length * job.source.itemsize > <Py_ssize_t>sizeof(few_keys):
            room_for_keys = allocate(keys, x.code, 1, &job.source.length)
            job.keys = room_for_keys.data
    if x.size > SMALL:
        with nogil:
            status = sort_lines(&job)
    else:
        status = sort_lines(&job)
    if status < 0:
        raise MemoryError
    return out


cdef int sort_by_numpy(Sort self, source, target, int axis, bint descending, bint stable) except -1:
    source = source.reshape(target.shape)
    if descending:
        source, target = np.flip(source, axis), np.flip(target, axis)
    target[...] = (np.argsort if self.indices else np.sort)(source, axis, stable=stable)
    if descending and self.indices:
        np.subtract(source.shape[axis] - 1, target, out=target)
    return 0


cdef Tensor shaped_like(Tensor vector, Tensor x):
    """A contiguous vector in the shape of x, which has as many elements."""
    cdef Tensor view = new_view(vector, x.ndim)
    cdef Py_ssize_t stride = vector.step
    cdef int axis
    for axis in range(x.ndim - 1, -1, -1):
        view.dims[axis], view.strides[axis] = x.dims[axis], stride
        stride *= x.dims[axis]
    finish_layout(view)
    return view


ctypedef fused Bits:
    uint16_t
    uint32_t
    uint64_t


cdef inline bint contains(const Bits* items, Py_ssize_t count, Bits wanted) noexcept:
    cdef Py_ssize_t i
    for i in range(count):
        if items[i] == wanted:
            return True
    return False


cdef bint ties_show(Tensor x) noexcept:
    """Whether equal elements may differ, as 0 and -0 do. If not, the quickest sort is stable."""
    if not is_inexact(x.code) or x.code >= COMPLEX64:
        return is_inexact(x.code)
    if x.code == FLOAT16:
        return contains(<uint16_t*>x.data, x.size, <uint16_t>(1U << 15))
    if x.code == FLOAT32:
        return contains(<uint32_t*>x.data, x.size, <uint32_t>(1U << 31))
    return contains(<uint64_t*>x.data, x.size, <uint64_t>(1ULL << 63))


cdef int sort_lines(Sorting* job) noexcept nogil:
    """A descending line is reversed before and after it is sorted, so ties keep their order."""
    cdef cnp.npy_intp line, i, length = job.source.length
    cdef cnp.npy_intp* order
    cdef char* keys
    for line in range(job.source.count):
        keys = start_of(&job.source, line)
        if job.keys != NULL:
            keys = job.keys
            exchange(&job.source, line, keys, job.descending, False)
        if job.sort != NULL:
            if job.sort(keys, length, NULL) < 0:
                return -1
            if job.keys != NULL:
                exchange(&job.target, line, keys, job.descending, True)
            continue
        order = <cnp.npy_intp*>(start_of(&job.target, line) if job.order == NULL else job.order)
        for i in range(length):
            order[i] = i
        if job.argsort(keys, order, length, NULL) < 0:
            return -1
        for i in range(length if job.descending else 0):
            order[i] = length - 1 - order[i]
        if job.order != NULL:
            exchange(&job.target, line, job.order, job.descending, True)
    return 0


cdef void exchange(
    Lines* lines, Py_ssize_t line, char* room, bint reverse, bint store
) noexcept nogil:
    """Load a line into contiguous room, or store it from there."""
    cdef char* data[2]
    cdef cnp.npy_intp steps[2]
    cdef cnp.npy_intp count = lines.length
    data[store] = start_of(lines, line) + ((count - 1) * lines.step if reverse else 0)
    steps[store] = -lines.step if reverse else lines.step
    data[not store], steps[not store] = room, lines.itemsize
    copy_loop_of(lines.itemsize)(data, &count, steps, NULL)

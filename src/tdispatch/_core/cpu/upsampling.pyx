"""Nearest upsampling: the index rule, and the kernels that fill `out` in each direction."""

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from tdispatch._core.copying cimport converted, copy_into
from tdispatch._core.cpu.common cimport compiled
from tdispatch._core.dispatch cimport Kernel, Operator
from tdispatch._core.dtypes cimport (
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    Item,
    is_inexact,
    itemsizes,
)
from tdispatch._core.keys cimport Keys
from tdispatch._core.tensor cimport Tensor, allocate, on_cpu

cnp.import_array()

ctypedef fused Bits:  # an element that is only copied
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    Item

ctypedef fused Number:
    float
    double
    float complex
    double complex

cdef struct Images:
    # Batch, channel, row and column. A signal is an image of one row.
    char* data
    Py_ssize_t dims[4]
    Py_ssize_t strides[4]

cdef struct Plan:
    Images strided  # the tensor that is read
    Images dense  # the one that is filled, in C order
    # For each row and each column of the upsampled image, the one that it comes from.
    Py_ssize_t* rows
    Py_ssize_t* columns

cdef enum:
    HOLD_GIL = 2048  # elements


cdef int fill_indices(Py_ssize_t* indices, Py_ssize_t n, Py_ssize_t m, object scale) except -1:
    """PyTorch's rule. Its float32 arithmetic matters: `i * n // m` differs on some sizes."""
    cdef Py_ssize_t i
    cdef float position, step = <float>n / <float>m
    if scale is not None and scale > 0:
        step = <float>(1.0 / <double>scale)
    for i in range(m):
        if m == n:
            indices[i] = i
        elif m - n == n or i == 0:  # 0 times an infinite step would be NaN
            indices[i] = i >> 1
        else:
            position = <float>i * step
            indices[i] = min(<Py_ssize_t>position, n - 1) if position <= <float>n else n - 1
    return 0


def source_indices(Py_ssize_t n, Py_ssize_t m, scale):
    """For each of `m` outputs along an axis, which of the `n` inputs it reads."""
    cdef cnp.ndarray indices = np.empty(m, np.intp)
    fill_indices(<Py_ssize_t*>cnp.PyArray_DATA(indices), n, m, scale)
    return indices


cdef Images images_of(Tensor tensor) noexcept:
    cdef Images images
    cdef int axis, own
    images.data = tensor.data
    for axis in range(4):
        own = min(axis, tensor.ndim - 1)
        images.dims[axis], images.strides[axis] = tensor.dims[own], tensor.strides[own]
    if tensor.ndim == 3:
        images.dims[2] = 1
    return images


cdef inline char* row_at(
    Images* images, Py_ssize_t batch, Py_ssize_t channel, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t* strides = images.strides
    return images.data + batch * strides[0] + channel * strides[1] + row * strides[2]


cdef inline void spread_row(
    Plan* plan, Py_ssize_t batch, Py_ssize_t channel, Py_ssize_t row, Bits* _type
) noexcept nogil:
    """Elements move by `memcpy`, since a complex number is less aligned than its `Bits`."""
    cdef char* source = row_at(&plan.strided, batch, channel, plan.rows[row])
    cdef char* target = row_at(&plan.dense, batch, channel, row)
    cdef Py_ssize_t i, n = plan.strided.dims[3], m = plan.dense.dims[3]
    cdef Py_ssize_t step = plan.strided.strides[3], size = sizeof(Bits)
    cdef Py_ssize_t* columns = plan.columns
    cdef Bits block[8]
    cdef Bits doubled[16]
    cdef Py_ssize_t done = 0
    if row and plan.rows[row] == plan.rows[row - 1]:
        memcpy(target, target - m * size, m * size)
        return
    if m - n == n and step == size:  # in blocks of a fixed length, which compilers vectorise
        while done + 16 <= m:
            memcpy(block, source + (done >> 1) * size, sizeof(block))
            for i in range(8):
                doubled[2 * i] = doubled[2 * i + 1] = block[i]
            memcpy(target + done * size, doubled, sizeof(doubled))
            done += 16
    for i in range(done, m):
        memcpy(target + i * size, source + columns[i] * step, sizeof(Bits))


cdef void spread(Plan* plan, Bits* type_) noexcept nogil:
    cdef Py_ssize_t batch, channel, row, channels = plan.dense.dims[1], rows = plan.dense.dims[2]
    for batch in range(plan.dense.dims[0]):
        if 0 < plan.strided.strides[1] < plan.strided.strides[3]:
            for row in range(rows):  # with channels last, they all share a row's cache lines
                for channel in range(channels):
                    spread_row(plan, batch, channel, row, type_)
        else:
            for channel in range(channels):
                for row in range(rows):
                    spread_row(plan, batch, channel, row, type_)


cdef inline void collect_row(
    Plan* plan, Py_ssize_t batch, Py_ssize_t channel, Py_ssize_t row, Number* _type
) noexcept nogil:
    cdef char* source = row_at(&plan.strided, batch, channel, row)
    cdef Number* target = <Number*>row_at(&plan.dense, batch, channel, plan.rows[row])
    cdef Py_ssize_t i, n = plan.dense.dims[3], m = plan.strided.dims[3]
    cdef Py_ssize_t step = plan.strided.strides[3]
    cdef Py_ssize_t* columns = plan.columns
    if m - n == n:
        for i in range(n):
            target[i] = (
                target[i] + (<Number*>(source + 2 * i * step))[0]
                + (<Number*>(source + (2 * i + 1) * step))[0]
            )
    else:
        for i in range(m):
            target[columns[i]] += (<Number*>(source + i * step))[0]


cdef void collect(Plan* plan, Number* type_) noexcept nogil:
    cdef Py_ssize_t batch, channel, row, channels = plan.dense.dims[1], rows = plan.strided.dims[2]
    cdef Py_ssize_t plane = plan.dense.dims[2] * plan.dense.dims[3] * sizeof(Number)
    for batch in range(plan.dense.dims[0]):
        if 0 < plan.strided.strides[1] < plan.strided.strides[3]:
            memset(row_at(&plan.dense, batch, 0, 0), 0, channels * plane)
            for row in range(rows):
                for channel in range(channels):
                    collect_row(plan, batch, channel, row, type_)
        else:
            for channel in range(channels):
                memset(row_at(&plan.dense, batch, channel, 0), 0, plane)
                for row in range(rows):
                    collect_row(plan, batch, channel, row, type_)


cdef void carry_out(Plan* plan, bint forward, int code, Py_ssize_t itemsize) noexcept nogil:
    if not forward:
        if code == FLOAT32:
            collect(plan, <float*>NULL)
        elif code == FLOAT64:
            collect(plan, <double*>NULL)
        elif code == COMPLEX64:
            collect(plan, <float complex*>NULL)
        else:
            collect(plan, <double complex*>NULL)
    elif itemsize == 1:
        spread(plan, <uint8_t*>NULL)
    elif itemsize == 2:
        spread(plan, <uint16_t*>NULL)
    elif itemsize == 4:
        spread(plan, <uint32_t*>NULL)
    elif itemsize == 8:
        spread(plan, <uint64_t*>NULL)
    else:
        spread(plan, <Item*>NULL)


cdef int resample(Tensor source, Tensor dense, PyObject** scales, bint forward) except -1:
    cdef Plan plan
    cdef int code = source.code
    cdef Py_ssize_t itemsize = itemsizes[code]
    plan.strided, plan.dense = images_of(source), images_of(dense)
    cdef Py_ssize_t* small = &plan.strided.dims[0] if forward else &plan.dense.dims[0]
    cdef Py_ssize_t* large = &plan.dense.dims[0] if forward else &plan.strided.dims[0]
    # A broadcast gradient can be longer than memory is.
    if max(large[2], large[3]) > (<size_t>-1) // (4 * sizeof(Py_ssize_t)):
        raise MemoryError
    plan.rows = <Py_ssize_t*>PyMem_Malloc((large[2] + large[3]) * sizeof(Py_ssize_t))
    if plan.rows == NULL:
        raise MemoryError
    plan.columns = plan.rows + large[2]
    try:
        fill_indices(plan.rows, small[2], large[2], <object>scales[0])
        fill_indices(plan.columns, small[3], large[3], <object>scales[source.ndim - 3])
        if max(source.size, dense.size) > HOLD_GIL:
            with nogil:
                carry_out(&plan, forward, code, itemsize)
        else:
            carry_out(&plan, forward, code, itemsize)
    finally:
        PyMem_Free(plan.rows)
    return 0


cdef object run_either(Operator op, Keys keys, PyObject** args, bint forward):
    """The arguments are the source, one or two lists of sizes, a scale for each axis, and `out`."""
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
        source = converted(source, FLOAT32, False)
    if source.code != out.code or out.step != itemsizes[out.code]:
        dense = allocate(keys, source.code, out.ndim, out.dims)
    resample(source, dense, args + first_scale, forward)
    if dense is not out:
        copy_into(out, dense)
    return out


cdef object run_forward(Kernel _self, Operator op, Keys keys, PyObject** args):
    return run_either(op, keys, args, True)


cdef object run_backward(Kernel _self, Operator op, Keys keys, PyObject** args):
    return run_either(op, keys, args, False)


nearest = compiled(run_forward)
nearest_backward = compiled(run_backward)

"""The loops of nearest upsampling in each direction, and its index rule."""

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from tdispatch._core.base.dtypes cimport COMPLEX64, FLOAT32, FLOAT64, Item, itemsizes
from tdispatch._core.tensors.tensor cimport Tensor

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
    Images dense  # the one that is filled, which has no gaps
    # With channels last, a pixel's `depth` channels move as one, and the images have one channel.
    Py_ssize_t depth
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
    if m == n or m - n == n:
        for i in range(m):
            indices[i] = i >> (m != n)
        return 0
    for i in range(m):
        position = <float>i * step if i else 0  # 0 times an infinite step would be NaN
        indices[i] = min(<Py_ssize_t>position, n - 1) if position <= <float>n else n - 1
    return 0


def source_indices(Py_ssize_t n, Py_ssize_t m, scale):
    """For each of `m` outputs along an axis, which of the `n` inputs it reads."""
    cdef cnp.ndarray indices = np.empty(m, np.intp)
    fill_indices(<Py_ssize_t*>cnp.PyArray_DATA(indices), n, m, scale)
    return indices


cdef Images images_of(Tensor tensor, Py_ssize_t depth) noexcept:
    cdef Images images
    cdef int axis, own
    images.data = tensor.data
    for axis in range(4):
        own = min(axis, tensor.ndim - 1)
        images.dims[axis], images.strides[axis] = tensor.dims[own], tensor.strides[own]
    if tensor.ndim == 3:
        images.dims[2] = 1
    images.dims[1] //= depth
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
    cdef Py_ssize_t step = plan.strided.strides[3], size = plan.depth * sizeof(Bits)
    cdef Py_ssize_t* columns = plan.columns
    cdef Bits block[8]
    cdef Bits doubled[16]
    cdef Py_ssize_t done = 0
    if row and plan.rows[row] == plan.rows[row - 1]:
        memcpy(target, target - m * size, m * size)
        return
    if plan.depth > 1:
        for i in range(m):
            memcpy(target + i * size, source + columns[i] * step, size)
        return
    size = sizeof(Bits)  # which the compiler now knows
    if m - n == n and step == size:  # in blocks of a fixed length, which compilers vectorise
        while done + 16 <= m:
            memcpy(block, source + (done >> 1) * size, sizeof(block))
            for i in range(8):
                doubled[2 * i] = doubled[2 * i + 1] = block[i]
            memcpy(target + done * size, doubled, sizeof(doubled))
            done += 16
    while done + 2 <= m:
        memcpy(&block[0], source + columns[done] * step, size)
        memcpy(&block[1], source + columns[done + 1] * step, size)
        memcpy(target + done * size, block, 2 * size)
        done += 2
    for i in range(done, m):
        memcpy(target + i * size, source + columns[i] * step, sizeof(Bits))


cdef void spread(Plan* plan, Bits* type_) noexcept nogil:
    cdef Py_ssize_t batch, channel, row
    for batch in range(plan.dense.dims[0]):
        for channel in range(plan.dense.dims[1]):
            for row in range(plan.dense.dims[2]):
                spread_row(plan, batch, channel, row, type_)


cdef inline void add_pixel(Number* target, Number* source, Py_ssize_t depth) noexcept nogil:
    cdef Number block[4]
    cdef Py_ssize_t i, done = 0
    while done + 4 <= depth:
        memcpy(block, source + done, sizeof(block))
        for i in range(4):
            target[done + i] += block[i]
        done += 4
    for i in range(done, depth):
        target[i] += source[i]


cdef inline void collect_row(
    Plan* plan, Py_ssize_t batch, Py_ssize_t channel, Py_ssize_t row, Number* _type
) noexcept nogil:
    cdef char* source = row_at(&plan.strided, batch, channel, row)
    cdef Number* target = <Number*>row_at(&plan.dense, batch, channel, plan.rows[row])
    cdef Py_ssize_t i, n = plan.dense.dims[3], m = plan.strided.dims[3]
    cdef Py_ssize_t step = plan.strided.strides[3]
    cdef Py_ssize_t* columns = plan.columns
    if plan.depth > 1:
        for i in range(m):
            add_pixel(target + columns[i] * plan.depth, <Number*>(source + i * step), plan.depth)
    elif m - n == n:
        for i in range(n):
            target[i] = (
                target[i] + (<Number*>(source + 2 * i * step))[0]
                + (<Number*>(source + (2 * i + 1) * step))[0]
            )
    else:
        for i in range(m):
            target[columns[i]] += (<Number*>(source + i * step))[0]


cdef void collect(Plan* plan, Number* type_) noexcept nogil:
    cdef Py_ssize_t batch, channel, row
    cdef Py_ssize_t plane = plan.dense.dims[2] * plan.dense.dims[3] * plan.depth
    for batch in range(plan.dense.dims[0]):
        for channel in range(plan.dense.dims[1]):
            memset(row_at(&plan.dense, batch, channel, 0), 0, plane * sizeof(Number))
            for row in range(plan.strided.dims[2]):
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
    """Fill `dense`, whose images have no gaps, and their channels last where `source` has."""
    cdef Plan plan
    cdef int code = source.code
    cdef Py_ssize_t itemsize = itemsizes[code]
    plan.depth = source.dims[1] if has_channels_last(source) else 1
    plan.strided, plan.dense = images_of(source, plan.depth), images_of(dense, plan.depth)
    cdef Py_ssize_t* small = &plan.strided.dims[0] if forward else &plan.dense.dims[0]
    cdef Py_ssize_t* large = &plan.dense.dims[0] if forward else &plan.strided.dims[0]
    # A broadcast gradient can be longer than memory is.
    if <size_t>max(large[2], large[3]) > (<size_t>-1) // (4 * sizeof(Py_ssize_t)):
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

"""Running totals and differences along an axis, by a ufunc's inner loop."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memcpy

import numpy as np

from tdispatch._core.cpu.elementwise import Elementwise

from tdispatch._core.base.capi cimport fp_clear, fp_errors
from tdispatch._core.base.dtypes cimport (
    BOOL,
    COMPLEX64,
    DTYPES,
    FLOAT32,
    FLOAT64,
    code_of,
    dtypes,
    itemsizes,
    promote,
)
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.base.observers cimport ITEMS, UFUNC, AnyLoop, Work, is_observed
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.cpu.reductions cimport Reduction
from tdispatch._core.loops.arguments cimport apply, axis_index, noted, operand
from tdispatch._core.loops.axis_lines cimport Lines, lines_of, start_of
from tdispatch._core.loops.inner_loops cimport Loop, finish_loop, note_loop_on_line
from tdispatch._core.loops.unrecorded_views cimport as_vector, narrowed
from tdispatch._core.tensors.chains cimport run_on_walk
from tdispatch._core.tensors.copying cimport converted, copy_into, fill
from tdispatch._core.tensors.noting cimport start_work
from tdispatch._core.tensors.strided cimport Walk, add_tensor, merge_axes, start_walk
from tdispatch._core.tensors.tensor cimport Shape, Tensor, allocate
from tdispatch._core.tensors.wrapping cimport as_ndarray
from tdispatch._core.threads.sweeps cimport SMALL

cdef extern from "scan_loops.h":
    ctypedef struct ScanLoop "td_Scan":
        AnyLoop function
        void* data
        Py_ssize_t itemsize
        bint goes_across
        int sums

    AnyLoop td_scan_lines

cnp.import_array()


@cython.final
cdef class Scan(Kernel):
    """The CPU and Meta kernel of a running total: `(x, axis, dtype, include_initial)`."""

    cdef Reduction total
    cdef ScanLoop loops[DTYPES]  # a program may point to one, and built-in kernels are never freed

    def __cinit__(self, ufunc):
        self.function, self.is_noted = <KernelFunction>run_scan, True
        self.total = Reduction(ufunc)
        if self.total.identity is None:
            raise TypeError(f"{ufunc} has no identity to start from")


cdef object run_scan(Scan self, Operator op, Keys keys, PyObject** args):
    cdef Tensor out, totals, x = operand(args[0], keys)
    cdef bint include_initial = <object>args[3] is True
    cdef Shape shape
    cdef int code, axis = 0
    if x.ndim == 0:
        x = as_vector(x)
    if args[1] != <PyObject*>None:
        axis = axis_index(op, <object>args[1], x.ndim)
    elif x.ndim > 1:
        raise ValueError(f"{op.name} needs an 'axis' unless x is a vector, got shape {x.shape}")
    if args[2] == <PyObject*>None:
        code = self.total.result_code(x.code)
    else:
        code = code_of(<cnp.dtype>args[2])
    memcpy(shape.dims, x.dims, x.ndim * sizeof(Py_ssize_t))
    if include_initial and shape.dims[axis] == PY_SSIZE_T_MAX:
        raise ValueError(f"{op.name}: the result is too big for a tensor")
    shape.dims[axis] += include_initial
    totals = out = allocate(keys, code, x.ndim, shape.dims)
    if device_id(keys) != CPU_ID or not out.size:
        return out
    cdef Loop loop = self.total.loop_for(code)
    if include_initial:
        fill(narrowed(out, axis, 0, 1), <char*>&self.total.identities[code])
        totals = narrowed(out, axis, 1, x.dims[axis])
    if loop.function == NULL:
        self.total.ufunc.accumulate(as_ndarray(x), axis, dtypes[code], as_ndarray(totals))
    elif x.size > SMALL:
        if x.code != code:
            copy_into(totals, x)
        accumulate_large(self, loop, x if x.code == code else totals, totals, axis)
    else:
        copy_into(totals, x)
        accumulate(loop, lines_of(out, axis), include_initial)
    return out


cdef int accumulate(Loop loop, Lines lines, Py_ssize_t first) except -1:
    """In place, from the element `first` of each line. NumPy overlaps a loop's operands so too."""
    cdef char* data[3]
    cdef cnp.npy_intp[3] steps = [lines.step, lines.step, lines.step]
    cdef cnp.npy_intp count = lines.length - first - 1
    cdef Py_ssize_t line
    fp_clear()
    for line in range(lines.count if count > 0 else 0):
        data[0] = start_of(&lines, line) + first * lines.step
        data[1] = data[2] = data[0] + lines.step
        if is_observed():
            note_loop_on_line(loop, "accumulate", 2, data, count, steps)
        loop.function(data, &count, steps, loop.data)
    return finish_loop("accumulate", fp_errors())


cdef int accumulate_large(Scan self, Loop loop, Tensor x, Tensor totals, int axis) except -1:
    """Threads share the lines. Each line is one thread's, since its sums are in order."""
    cdef Walk walk
    cdef Work work
    cdef Tensor tensor
    cdef Py_ssize_t reach, itemsize = itemsizes[x.code]
    cdef bint adds = self.total.ufunc is np.add
    cdef int i
    self.loops[x.code] = ScanLoop(
        <AnyLoop><void*>loop.function, loop.data, itemsize, adds or x.code < COMPLEX64,
        itemsize if adds and x.code in (FLOAT32, FLOAT64) else 0,
    )
    start_work(&work, UFUNC, "accumulate", <void*>td_scan_lines, &self.loops[x.code], 1, 2)
    work.splits, work.sizes[1], work.weight = ITEMS, x.dims[axis], 2 * itemsize * x.dims[axis]
    work.code = x.code
    tensor = narrowed(x, axis, 0, 1)
    start_walk(&walk, tensor.ndim, tensor.dims)
    for i, tensor in enumerate((x, totals)):
        add_tensor(&walk, narrowed(tensor, axis, 0, 1))
        work.steps[2 + i], reach = tensor.strides[axis], (x.dims[axis] - 1) * tensor.strides[axis]
        work.low[i], work.high[i] = min(reach, 0), max(reach, 0) + itemsize
    merge_axes(&walk)
    return finish_loop("accumulate", run_on_walk(&work, &walk))


cdef Kernel SUBTRACT = Elementwise("subtract", np.subtract)
cdef Kernel NOT_EQUAL = Elementwise("not_equal", np.not_equal)


cdef object run_diff(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor later, earlier, x = operand(args[0], keys)
    n = <object>args[1]
    if n < 0:
        raise ValueError(f"{op.name}: 'n' must not be negative, got {n}")
    if n == 0:
        return converted(x, x.code, True)
    cdef int axis = axis_index(op, <object>args[2], x.ndim)
    if args[3] != <PyObject*>None or args[4] != <PyObject*>None:
        x = joined(op, keys, x, axis, args)
    if n >= x.dims[axis] or not x.size or device_id(keys) != CPU_ID:  # nothing to compute
        return converted(narrowed(x, axis, 0, max(x.dims[axis] - n, 0)), x.code, True)
    cdef Kernel kernel = NOT_EQUAL if x.code == BOOL else SUBTRACT
    for _ in range(<Py_ssize_t>n):
        PyErr_CheckSignals()
        later = narrowed(x, axis, 1, x.dims[axis] - 1)
        earlier = narrowed(x, axis, 0, x.dims[axis] - 1)
        x = apply(kernel, op, keys, later, earlier)
    return x


cdef Tensor joined(Operator op, Keys keys, Tensor x, int axis, PyObject** args):
    """x between `prepend` and `append`. A number there has its own dtype, as in NumPy."""
    cdef Tensor piece, out
    cdef Shape shape
    cdef Py_ssize_t length, start = 0
    cdef int position, i, code = x.code
    cdef list pieces = []
    memcpy(shape.dims, x.dims, x.ndim * sizeof(Py_ssize_t))
    shape.dims[axis] = 0
    for position in (3, 0, 4):
        if args[position] == <PyObject*>None:
            continue
        piece = operand(args[position], keys)
        for i in range(piece.ndim):
            if piece.ndim != x.ndim or (i != axis and piece.dims[i] != x.dims[i]):
                raise ValueError(
                    f"{op.name}: '{op.names[position]}' must be 0-d, or have the shape {x.shape} "
                    f"of x except along axis {axis}. Got {piece.shape}"
                )
        length = piece.dims[axis] if piece.ndim else 1
        if length > PY_SSIZE_T_MAX - shape.dims[axis]:
            raise ValueError(f"{op.name}: the joined axis {axis} is too long for a tensor")
        shape.dims[axis] += length
        code = promote(code, piece.code)
        pieces.append(piece)
    out = allocate(keys, code, x.ndim, shape.dims)
    for piece in pieces:
        length = piece.dims[axis] if piece.ndim else 1
        copy_into(narrowed(out, axis, start, length), piece)
        start += length
    return out


diff = noted(run_diff)  # (x, n, axis, prepend, append)

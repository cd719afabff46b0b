"""Running totals by a ufunc's inner loop."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.string cimport memcpy

from tdispatch._core.capi cimport fp_clear, fp_errors
from tdispatch._core.copying cimport copy_into, fill
from tdispatch._core.cpu.common cimport axis_index, operand
from tdispatch._core.cpu.lines cimport Lines, as_vector, lines_of, start_of
from tdispatch._core.cpu.loops cimport Loop, finish_loop
from tdispatch._core.cpu.reduction cimport Reduction
from tdispatch._core.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.dtypes cimport code_of, dtypes
from tdispatch._core.exchange cimport as_ndarray
from tdispatch._core.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.strided cimport SMALL
from tdispatch._core.tensor cimport Shape, Tensor, alias, allocate, finish_layout

cnp.import_array()


cdef Tensor part_of(Tensor x, int axis, Py_ssize_t start, Py_ssize_t length):
    cdef Tensor part = alias(x)
    part.data += start * x.strides[axis]
    part.dims[axis] = length
    finish_layout(part)
    return part


@cython.final
cdef class Scan(Kernel):
    """The CPU and Meta kernel of a running total: `(x, axis, dtype, include_initial)`."""

    cdef Reduction total

    def __cinit__(self, ufunc):
        self.function = <KernelFunction>run_scan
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
    shape.dims[axis] += include_initial
    totals = out = allocate(keys, code, x.ndim, shape.dims)
    if device_id(keys) != CPU_ID or not out.size:
        return out
    cdef Loop loop = self.total.loop_for(code)
    if include_initial:
        fill(part_of(out, axis, 0, 1), <char*>&self.total.identities[code])
        totals = part_of(out, axis, 1, x.dims[axis])
    if x.size > SMALL or loop.function == NULL:
        self.total.ufunc.accumulate(as_ndarray(x), axis, dtypes[code], as_ndarray(totals))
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
        loop.function(data, &count, steps, loop.data)
    return finish_loop("accumulate", fp_errors())

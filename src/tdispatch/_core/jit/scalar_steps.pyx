"""The steps behind arithmetic on the floats of a traced function. Python has done the arithmetic.

Each such float has a cell: a 0-d tensor with its value, which later steps read.
"""

import numpy as np

from tdispatch._core.base.dtypes cimport BOOL, FLOAT64
from tdispatch._core.base.observers cimport StandIn, Work
from tdispatch._core.jit.errstates cimport Errstate, current_errstate
from tdispatch._core.jit.tracer cimport Tracer
from tdispatch._core.loops.inner_loops cimport Loop, find_loop
from tdispatch._core.tensors.noting cimport note_copy, start_ufunc
from tdispatch._core.tensors.tensor cimport Tensor, allocate

cdef dict steps = {}  # by ufunc: its loop, and its name in a warning
with np.errstate(all="ignore"):
    QUIET = current_errstate()


cdef Tensor new_cell(object value):
    cdef Tensor cell = allocate(0, BOOL if type(value) is bool else FLOAT64, 0, NULL)
    if cell.code == BOOL:
        cell.data[0] = value
    else:
        (<double*>cell.data)[0] = value
    return cell


def argument_cell(Tracer tracer not None, Tensor numbers not None, Py_ssize_t position):
    """For one of the call's floats."""
    cdef Tensor cell = new_cell(numbers.wrapped[position].item())
    tracer.touch(numbers)
    note_copy(cell.data, numbers.data + position * sizeof(double), 1, sizeof(double))
    return cell


def computed_cell(Tracer tracer not None, ufunc, tuple operands not None, value):
    """For `ufunc(*operands)`, which is `value`. Only NumPy's own scalars heed `np.errstate`."""
    cdef Work work
    cdef char* pointers[3]
    cdef double constants[2]
    cdef Tensor cell = new_cell(value)
    cdef int i, count = len(operands)
    if ufunc not in steps:
        loop = find_loop(ufunc, [FLOAT64] * count + [cell.code])
        steps[ufunc] = loop, f"scalar {ufunc.__name__}".encode()
    cdef Loop found = steps[ufunc][0]
    cdef bytes name = steps[ufunc][1]
    if found.function == NULL or count != ufunc.nin or count > 2:
        raise TypeError(f"{ufunc} has no loop for {count} floats")
    for i in range(count):
        if isinstance(operands[i], StandIn):
            tracer.touch(<Tensor?>operands[i]._cell)
            pointers[i] = (<Tensor>operands[i]._cell).data
        else:
            constants[i], pointers[i] = operands[i], <char*>&constants[i]
    pointers[count] = cell.data
    start_ufunc(&work, name, <void*>found.function, found.data, count, count + 1, found.codes)
    cdef Errstate errstate = current_errstate() if type(value) is np.float64 else QUIET
    tracer.memory.note(&work, pointers, errstate)
    return cell


def called_cell(Tracer tracer not None, function, tuple operands not None, value):
    """For any other `function(*operands)`, which a replay leaves to Python."""
    cdef Tensor cell = new_cell(value)
    tracer.add_call(call_for_cell, (function, type(value), *operands), cell)
    return cell


def call_for_cell(function, cls, *operands):
    value = function(*operands)
    return new_cell(value) if type(value) is cls else None

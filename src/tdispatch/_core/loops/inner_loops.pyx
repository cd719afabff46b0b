"""A ufunc's inner loops, from the table in its public C struct."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_Occurred

from tdispatch._core.base.numpy_internals import USABLE

from tdispatch._core.base.capi cimport fp_clear, fp_errors
from tdispatch._core.base.dtypes cimport UNSUPPORTED, code_of_number, report_fp_errors
from tdispatch._core.base.observers cimport ELEMENTS, MOST_NOTED, Work, is_observed, of_thread
from tdispatch._core.tensors.noting cimport note_line, note_walk, start_ufunc
from tdispatch._core.threads.sweeps cimport run_work

# Declared here, since what NumPy's own .pxd shows of this struct differs between releases.
cdef extern from "numpy/ufuncobject.h":
    ctypedef struct Table "PyUFuncObject":
        int nargs
        int ntypes
        const char* types
        cnp.PyUFuncGenericFunction* functions
        void* const* data

cnp.import_array()
cnp.import_umath()


@cython.final
cdef class Loop:
    pass


cdef Loop find_loop(object ufunc, list codes):
    """The loop that NumPy would run on exactly these dtypes."""
    cdef Table* table = <Table*><void*><cnp.ufunc?>ufunc
    cdef Loop loop = Loop.__new__(Loop)
    cdef int row, i
    for i in range(len(codes)):
        loop.codes[i] = codes[i]
    loop.weight = 8
    if not USABLE or UNSUPPORTED in codes or table.functions == NULL:
        return loop
    for row in range(table.ntypes):
        offered = [code_of_number(table.types[row * table.nargs + i]) for i in range(table.nargs)]
        if offered == codes:
            loop.function = <InnerLoop><void*>table.functions[row]
            loop.data = NULL if table.data == NULL else table.data[row]
            break
    return loop


cdef int finish_loop(const char* name, int errors) except -1:
    """A loop reports trouble by setting an exception, or by the floating-point flags."""
    if PyErr_Occurred() != NULL:
        return -1
    return report_fp_errors(name, errors) if errors else 0


cdef void start_loop(Work* work, Loop loop, const char* name, int inputs, int operands) noexcept:
    """For at most MOST_NOTED operands."""
    start_ufunc(work, name, <void*>loop.function, loop.data, inputs, operands, loop.codes)
    work.splits, work.weight = loop.splits, loop.weight


cdef int run_loop_on_line(
    Loop loop, const char* name, int inputs, char** data, Py_ssize_t count, void* steps
) except -1:
    """A loop of one output, on a line that is long enough for other threads to get a turn."""
    cdef Work work
    cdef int i
    if inputs >= MOST_NOTED:
        if is_observed():
            of_thread().cannot_note()
        fp_clear()
        with nogil:
            loop.function(data, <cnp.npy_intp*>&count, <cnp.npy_intp*>steps, loop.data)
        return finish_loop(name, fp_errors())
    start_loop(&work, loop, name, inputs, inputs + 1)
    work.sizes[0] = count
    for i in range(inputs + 1):
        work.steps[i] = (<Py_ssize_t*>steps)[i]
    return finish_loop(name, run_work(&work, data))


cdef int note_loop_on_line(
    Loop loop, const char* name, int inputs, char** data, Py_ssize_t count, void* steps
) except -1:
    """For the observer, before a loop of one output runs."""
    cdef Work work
    if inputs >= MOST_NOTED:
        return of_thread().cannot_note()
    start_ufunc(&work, name, <void*>loop.function, loop.data, inputs, inputs + 1, loop.codes)
    if loop.splits == ELEMENTS:  # it may yet be a part of a large run
        work.splits = ELEMENTS
    return note_line(&work, data, count, <Py_ssize_t*>steps)


cdef int note_loop_on_walk(Loop loop, const char* name, int inputs, Walk* walk) except -1:
    cdef Work work
    if walk.operands > MOST_NOTED:
        return of_thread().cannot_note()
    start_ufunc(&work, name, <void*>loop.function, loop.data, inputs, walk.operands, loop.codes)
    return note_walk(&work, walk)

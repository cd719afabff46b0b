"""The logistic function as a ufunc, since NumPy has none."""

cimport numpy as cnp
from libc.math cimport exp, expf

from tdispatch._core.loops.traits import vouch_for

cdef extern from "<math.h>":
    bint isless(double, double) nogil  # unlike <, it raises no flag for a NaN

cnp.import_array()
cnp.import_umath()


cdef void on_doubles(char** data, cnp.npy_intp* count, cnp.npy_intp* steps, void* _) noexcept nogil:
    cdef cnp.npy_intp i
    cdef double x
    for i in range(count[0]):
        x = (<double*>(data[0] + i * steps[0]))[0]
        # Where exp(-x) is about to overflow, 1 + exp(x) has long been 1.
        (<double*>(data[1] + i * steps[1]))[0] = exp(x) if isless(x, -709) else 1 / (1 + exp(-x))


cdef void on_floats(char** data, cnp.npy_intp* count, cnp.npy_intp* steps, void* _) noexcept nogil:
    cdef cnp.npy_intp i
    cdef float x, one = 1
    for i in range(count[0]):
        x = (<float*>(data[0] + i * steps[0]))[0]
        x = expf(x) if isless(x, -88) else one / (one + expf(-x))
        (<float*>(data[1] + i * steps[1]))[0] = x


# Doubles come first, as in SciPy, so that every dtype but float32 is computed in float64.
cdef cnp.PyUFuncGenericFunction loops[2]
cdef void* no_data[2]
cdef char[4] types = [cnp.NPY_DOUBLE, cnp.NPY_DOUBLE, cnp.NPY_FLOAT, cnp.NPY_FLOAT]
loops[0], loops[1] = <cnp.PyUFuncGenericFunction>on_doubles, <cnp.PyUFuncGenericFunction>on_floats

expit = cnp.PyUFunc_FromFuncAndData(
    loops, no_data, types, 2, 1, 1, cnp.PyUFunc_None, "expit", "1 / (1 + exp(-x)).", 0
)
vouch_for(expit)

"""`x ** 2` at the speed of `square`, as an ndarray has it, while the operator stays `pow`.

NumPy's loop for `power` itself squares, inverts or takes the root where the exponent is one
number, but element by element. Those ufuncs' own loops give the same bits by vectors.
"""

cimport numpy as cnp
from libc.string cimport memcmp, memcpy

import numpy as np

from tdispatch._core.base.dtypes cimport DTYPES, FLOAT16, FLOAT64, INT8, Item, dtypes, itemsizes
from tdispatch._core.loops.inner_loops cimport find_loop
from tdispatch._core.tensors.strided cimport InnerLoop

cdef enum:
    MOST_SHORTCUTS = 3

cdef struct Shortcut:
    Item exponent
    InnerLoop function
    void* data

cdef struct Power:
    InnerLoop function
    void* data
    Py_ssize_t itemsize, count
    Shortcut shortcuts[MOST_SHORTCUTS]

cdef Power powers[DTYPES]


cdef void raise_to_power(
    char** data, cnp.npy_intp* count, cnp.npy_intp* steps, void* power_
) noexcept nogil:
    cdef Power* power = <Power*>power_
    cdef char* pair[2]
    cdef cnp.npy_intp[2] their_steps = [steps[0], steps[2]]
    cdef Py_ssize_t i
    for i in range(power.count if steps[1] == 0 and count[0] > 16 else 0):
        if not memcmp(data[1], &power.shortcuts[i].exponent, power.itemsize):
            pair[0], pair[1] = data[0], data[2]
            power.shortcuts[i].function(pair, count, their_steps, power.shortcuts[i].data)
            return
    power.function(data, count, steps, power.data)


cdef int shorten_powers(Loop loop) except -1:
    """Give these shortcuts to a loop of `np.power`, if its dtype has them."""
    cdef int code = loop.codes[0]
    cdef Power power
    cdef Loop other
    if loop.function == NULL or not INT8 <= code <= FLOAT64 or code == FLOAT16:
        return 0
    power.function, power.data, power.itemsize = loop.function, loop.data, itemsizes[code]
    power.count = 0
    for exponent, ufunc in ((2, np.square), (-1, np.reciprocal), (0.5, np.sqrt)):
        other = find_loop(ufunc, [code, code])
        if other.function != NULL and (code > FLOAT16 or ufunc is np.square):
            packed = np.array(exponent, dtypes[code]).tobytes()
            memcpy(&power.shortcuts[power.count].exponent, <char*>packed, power.itemsize)
            power.shortcuts[power.count].function = other.function
            power.shortcuts[power.count].data = other.data
            power.count += 1
    if powers[code].function == NULL:  # once, since other threads may be running it
        powers[code] = power
    loop.function, loop.data = raise_to_power, &powers[code]
    return 0

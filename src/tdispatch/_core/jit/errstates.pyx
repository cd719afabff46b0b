"""What `np.errstate` says, in the few nanoseconds that a replay has for asking."""

cimport cython
from cpython.object cimport PyObject

from contextvars import Context

import numpy as np

from tdispatch._core.base.capi cimport steal
from tdispatch._core.base.context cimport PyContextVar_Get

cdef tuple ERRORS = ("divide", "over", "under", "invalid")  # in the order of their bits


@cython.final
cdef class Errstate:
    """There is one for each choice of modes."""

    def __cinit__(self, dict modes not None):
        self.modes = modes
        self.watched = sum([(modes[name] != "ignore") << bit for bit, name in enumerate(ERRORS)])
        self.raises = "raise" in modes.values()
        self.calls_back = "call" in modes.values() or "log" in modes.values()


cdef object find_variable():
    """NumPy keeps the state in a context variable: the one that `seterr` sets."""
    context = Context()
    context.run(np.seterr, all="ignore")
    (found,) = context
    return found


cdef object variable = find_variable(), latest_value = None
cdef Errstate latest = None
cdef dict by_modes = {}


cdef Errstate current_errstate():
    global latest, latest_value
    cdef PyObject* held
    PyContextVar_Get(variable, NULL, &held)
    value = steal(held)
    if value is not latest_value:
        modes = np.geterr()
        key = tuple(modes.values())
        latest, latest_value = by_modes.get(key) or by_modes.setdefault(key, Errstate(modes)), value
    return latest

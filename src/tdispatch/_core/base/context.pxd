from cpython.object cimport PyObject

from tdispatch._core.base.capi cimport steal
from tdispatch._core.base.keys cimport Keys

cdef extern from "Python.h":
    int PyContextVar_Get(object, PyObject*, PyObject**) except -1
    object PyContextVar_Set(object, object)
    int PyContextVar_Reset(object, object) except -1


cdef class State:
    cdef Keys included
    cdef Keys excluded
    cdef bint grad_enabled
    cdef tuple modes
    # A call's keys are (keys | added) & allowed. Both follow from the fields above.
    cdef Keys added
    cdef Keys allowed
    # The scope that made this state, and the state that its exit brings back.
    cdef object scope
    cdef State outer
    # States that follow from this one, made when first needed.
    cdef State without_autograd
    cdef State without_grad
    cdef State without_mode

    cdef State changed(self, Keys included, Keys excluded, bint grad_enabled, tuple modes)
    cdef State beneath_autograd(self)
    cdef State with_grad(self, bint enabled)
    cdef State beneath_mode(self, Keys passed)


cdef class Scope:
    cdef State inside(self, State outside)


cdef object variable
cdef State DEFAULTS

cpdef bint is_recording() except -1


cdef inline State current():
    cdef PyObject* state
    PyContextVar_Get(variable, NULL, &state)
    if <void*>state.ob_type != <void*>State:  # `copy_context()` shows the variable to anyone
        steal(state)
        raise TypeError("the context variable 'tdispatch' was set from outside the library")
    return <State>steal(state)


cdef inline object enter(State state):
    """Make `state` the context's. Returns the token for `leave`."""
    return PyContextVar_Set(variable, state)


cdef inline int leave(object token) except -1:
    return PyContextVar_Reset(variable, token)

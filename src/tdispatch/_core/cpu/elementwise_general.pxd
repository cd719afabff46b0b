from cpython.object cimport PyObject

from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Operator
from tdispatch._core.loops.inner_loops cimport Loop
from tdispatch._core.loops.ufuncs cimport UfuncKernel

cdef object run_general(UfuncKernel self, Operator op, Keys keys, PyObject** args, Loop loop)

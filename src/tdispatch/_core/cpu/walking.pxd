from cpython.object cimport PyObject

from tdispatch._core.cpu.loops cimport Loop
from tdispatch._core.cpu.ufuncs cimport UfuncKernel
from tdispatch._core.dispatch cimport Operator
from tdispatch._core.keys cimport Keys

cdef object run_general(UfuncKernel self, Operator op, Keys keys, PyObject** args, Loop loop)

from cpython.object cimport PyObject

from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Operator

cdef object check_results(Operator op, Keys keys, PyObject** args, object returned)

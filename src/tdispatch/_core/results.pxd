from cpython.object cimport PyObject

from tdispatch._core.dispatch cimport Operator
from tdispatch._core.keys cimport Keys

cdef object check_results(Operator op, Keys keys, PyObject** args, object returned)

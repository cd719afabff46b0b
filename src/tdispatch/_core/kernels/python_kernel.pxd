from cpython.object cimport PyObject

from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Operator

cdef object call_user(object fn, Keys keys, PyObject** args, Py_ssize_t count, tuple keywords)
cdef int code_as_tensor(Operator op, PyObject** args, object value) noexcept
cdef object scalars_as_tensors(Operator op, Keys keys, PyObject** args, object value)
cdef object as_arrays(object value)

from cpython.object cimport PyObject

cdef tuple blank_recipe(Py_ssize_t size)
cdef void recycle(PyObject* recipe) noexcept

from tdispatch._core.tensors.tensor cimport Tensor

cdef int copy_into(Tensor target, Tensor source) except -1
cdef int fill(Tensor target, char* item) except -1
cdef Tensor converted(Tensor tensor, int code, bint keep_layout)
cpdef Tensor clone(Tensor tensor)
cdef int assign(Tensor target, Tensor source) except -1
cdef Tensor copy_of_bytes(char* start, Py_ssize_t count)

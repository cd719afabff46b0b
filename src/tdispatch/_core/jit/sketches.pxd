cimport cython

from tdispatch._core.jit.memory cimport Memory
from tdispatch._core.jit.templates cimport Template
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Known:
    cdef Memory memory
    cdef list inputs
    cdef dict slots  # by a tensor's id: (a weak reference to it, its slot)
    cdef set storages  # the ids of the inputs'
    cdef dict first_on  # by the id of a storage off the CPU: the slot of the first tensor on it
    cdef dict stand_ins  # by the id of its value
    # These are for the function's result.
    cdef dict exported  # by id: the tensors that are ndarrays to the caller
    cdef dict given  # by id: the number of each list and dict that the function got
    cdef dict lasting  # by id: the objects that a result may be, which guards keep the same

    cdef int note_elsewhere(self, Tensor tensor, Py_ssize_t slot) except -1


cdef enum Role:
    ARGUMENTS  # of a whole kernel
    RESULTS  # of one
    RESULT  # of the function


@cython.final
cdef class Sketch:
    cdef Known known
    cdef Role role
    cdef bint gives_arrays
    cdef Py_ssize_t older  # for RESULTS: how many storages were known before the kernel ran
    cdef list buffers, kept
    cdef dict seen
    cdef Py_ssize_t repeated

    cdef Template of(self, object value)


cdef Sketch new_sketch(Known known, Role role)

cimport numpy as cnp

cdef cnp.ndarray take_block(Py_ssize_t nbytes)
cdef cnp.ndarray new_block(Py_ssize_t nbytes, bint zeroed)
cdef void give_block(cnp.ndarray block) noexcept
cdef Py_ssize_t free_blocks() noexcept

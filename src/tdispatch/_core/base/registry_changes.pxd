cdef size_t changes

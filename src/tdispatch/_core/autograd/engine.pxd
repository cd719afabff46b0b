cdef set leading_to(list roots, set targets)

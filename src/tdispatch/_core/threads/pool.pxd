# Runs the parts from `first` to before `end`. It takes no GIL, and parts write apart.
ctypedef void (*Task)(void* job, Py_ssize_t first, Py_ssize_t end) noexcept nogil

cdef enum:
    # A job's cost is counted in bytes: what adding so many bytes of float64 would take.
    HOLDS_GIL = 1 << 14
    PART = 1 << 16  # the least that is handed to a thread
    SHARED = 1 << 19  # a cheaper job is not cut into parts
    SURELY_LONG = 1 << 22

cpdef int get_num_threads() except -1
cdef Py_ssize_t parts_for(double cost) except -1
cdef int share(Task task, void* job, Py_ssize_t parts, double cost) except -1

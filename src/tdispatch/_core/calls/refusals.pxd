cdef int note_error(object error, object op, tuple arguments, bint built_in) except -1
cpdef bint is_refusal(error) except -1

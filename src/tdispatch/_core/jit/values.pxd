cpdef object frozen(object value)
cpdef bint is_plain(object value) except -1

cpdef object map_leaves(object fn, object value)
cpdef list leaves_of(object value)
cpdef bint is_array(object value) except -1

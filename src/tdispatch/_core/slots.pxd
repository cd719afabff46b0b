cpdef bint is_basic_index(object index) noexcept

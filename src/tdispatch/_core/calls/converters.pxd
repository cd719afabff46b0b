cdef class Converter:
    cdef object convert(self, object value)


cdef object MISMATCH

cdef Converter converter_for(object type_, bint written)

cimport cython

from tdispatch._core.jit.steps cimport Call, Trace


@cython.final
cdef class Member:
    cdef Call call
    cdef object formula, place  # the last is the device and the shape
    cdef list operands  # slots, templates of numbers, and None
    cdef tuple codes  # of those, and then of the results
    cdef list results  # slots
    cdef set slots  # all that it reads or writes
    cdef bint writes  # to a tensor that there is already


cdef object generated_kernel_of(Call call)
cdef Member member_of(Trace trace, Call call)
cdef bint shares_storage(Trace trace, object written, object used) except -1
cdef list keys_of(Member member)
cdef list numbers_of(Member member)

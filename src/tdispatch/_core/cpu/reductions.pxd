cimport cython
from libc.stdint cimport uint64_t

from tdispatch._core.base.dtypes cimport DTYPES, Item
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.loops.inner_loops cimport Loop
from tdispatch._core.tensors.tensor cimport Shape, Tensor


@cython.final
cdef class Reduction(Kernel):
    cdef object ufunc
    cdef object identity
    cdef bint of_truth
    cdef list loops  # by the result's code
    cdef Item identities[DTYPES]  # likewise, set together with the loop
    cdef int results[DTYPES]  # the result's code by the input's, or -1 until it is needed

    cdef int result_code(self, int code) except -1
    cdef Loop loop_for(self, int code)


# A set of axes is a mask, with a bit for each.
cdef uint64_t axis_mask(Operator op, tuple axes, int ndim) except? 1
cdef void keep_axes(Shape* kept, Tensor x, uint64_t reduced) noexcept
cdef void drop_axes(Tensor out, uint64_t dropped) noexcept
cdef Tensor reduce(
    Reduction self, Operator op, Keys keys, Tensor x, tuple axes, int code, bint keepdims
)
cdef Tensor reduce_to(Reduction self, Tensor x, Shape* kept, int code, Keys keys)

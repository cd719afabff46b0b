cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject

from tdispatch._core.calls.dispatch cimport Operator
from tdispatch._core.loops.inner_loops cimport Loop
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.strided cimport InnerLoop
from tdispatch._core.tensors.tensor cimport Shape, Tensor

cdef enum:
    MOST = 4  # operands, and also named axes in a signature
    ABSENT = -1  # an optional core axis that an operand lacks

cdef struct Call:
    # One call of a gufunc. It borrows its tensors, whose leading axes broadcast to `batch`.
    Shape batch
    int operands
    int filled  # of `steps`
    int outputs  # the last operands
    bint changes_first  # as well
    bint fails  # by the flag "invalid", and warns of nothing
    PyObject* tensors[MOST]
    int batch_ndims[MOST]
    cnp.npy_intp sizes[1 + MOST]  # a line of the batch, then each named axis
    cnp.npy_intp steps[3 * MOST]  # along that line for each operand, then along all core axes
    InnerLoop function
    void* data


@cython.final
cdef class Loops:
    cdef object gufunc
    cdef tuple real_operands
    cdef list found  # by code

    cdef Loop for_code(self, int code)


cdef bint widen_batch(Call* call, Tensor tensor, int core_ndim) noexcept
cdef int broadcast_batches(
    Operator op, Call* call, Tensor first, int first_core, Tensor second, int second_core
) except -1
cdef int run_call(Call* call, Loop loop, double work, const char* name) except -1


cdef inline Tensor in_dtype(Tensor tensor, int code):
    """A gufunc casts into C order, and the layout decides how BLAS sums."""
    return tensor if tensor.code == code else converted(tensor, code, False)


cdef inline void start_call(Call* call, int operands) noexcept:
    call.batch.ndim, call.operands, call.filled = 0, 0, operands
    call.outputs, call.changes_first, call.fails = 1, False, False
    call.sizes[2] = call.sizes[3] = call.sizes[4] = 0  # an observer compares them all


cdef inline void add_stack(Call* call, Tensor tensor, int core_ndim) noexcept:
    """Add the next operand. `add_core_axis` follows for each axis that the signature gives it."""
    call.tensors[call.operands] = <PyObject*>tensor
    call.batch_ndims[call.operands] = tensor.ndim - core_ndim
    call.operands += 1


cdef inline void add_core_axis(Call* call, Tensor tensor, int axis) noexcept:
    # NumPy gives a loop no stride for a lone element, and loops choose their BLAS call by strides.
    cdef bint lone = axis == ABSENT or tensor.dims[axis] == 1
    call.steps[call.filled] = 0 if lone else tensor.strides[axis]
    call.filled += 1


cdef inline void add_matrices(Call* call, Tensor tensor) noexcept:
    add_stack(call, tensor, 2)
    add_core_axis(call, tensor, tensor.ndim - 2)
    add_core_axis(call, tensor, tensor.ndim - 1)


cdef inline void add_vectors(Call* call, Tensor tensor) noexcept:
    add_stack(call, tensor, 1)
    add_core_axis(call, tensor, tensor.ndim - 1)

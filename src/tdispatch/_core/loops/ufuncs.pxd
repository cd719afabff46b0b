from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.base.dtypes cimport Item
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.loops.inner_loops cimport Loop
from tdispatch._core.tensors.strided cimport may_overlap, same_elements
from tdispatch._core.tensors.tensor cimport Shape, Tensor, is_tensor

cdef enum:
    HOLD_GIL = 2048  # elements
    RECENT = 4  # loops


cdef class UfuncKernel(Kernel):
    cdef readonly object ufunc
    cdef str name
    cdef bytes ufunc_name
    cdef int inputs
    cdef int outputs
    cdef dict loops  # by the inputs' codes, packed into one number. A loop is never dropped.
    cdef uint64_t last_signature
    cdef Loop last_loop
    # Borrowed from `loops`, for code that takes turns with a few, as `i + j` and `i + 1`.
    cdef PyObject* recent_loops[RECENT]
    cdef uint64_t recent_signatures[RECENT]
    cdef int oldest

    cdef Loop loop_for(self, PyObject** args)
    cdef Loop resolve(self, list codes)
    cdef int shape_of(self, PyObject** args, Shape* shape) except -1
    cdef tuple operands(self, tuple args)


cdef bint packs(object value, int code, Item* item) except -1


cdef inline int first_written(UfuncKernel kernel, Operator op) noexcept:
    """`out` follows the inputs. In place it is the first of them."""
    return kernel.inputs if op.count > kernel.inputs else 0


cdef inline bint may_stride_out(UfuncKernel kernel) noexcept:
    """Whether its loops may be given an output whose elements are not side by side.

    In NumPy 2.4, `negative` and `isfinite` then give wrong values for some strides.
    """
    return kernel.inputs > 1


cdef inline bint spoils_input(UfuncKernel kernel, PyObject** args, Tensor out) noexcept:
    """An element may be written where it was just read, but nowhere else that is read."""
    cdef int i
    for i in range(kernel.inputs):
        if is_tensor(args[i]) and not (args[i] == <PyObject*>out and out.step):
            if may_overlap(<Tensor>args[i], out):
                if not (same_elements(<Tensor>args[i], out) and out.step):
                    return True
    return False


cdef inline bint is_reversed(Tensor tensor) noexcept:
    cdef int axis
    for axis in range(tensor.ndim):
        if tensor.strides[axis] < 0 and tensor.dims[axis] > 1:
            return True
    return False


cdef inline bint repeats(Tensor tensor, Shape* shape) noexcept:
    """Whether an element serves more than once, in a call of this shape."""
    cdef Py_ssize_t count = 1
    cdef int axis
    for axis in range(shape.ndim):
        count *= shape.dims[axis]
    for axis in range(tensor.ndim):
        if tensor.dims[axis] > 1 and not tensor.strides[axis]:
            return True
    return tensor.size < count

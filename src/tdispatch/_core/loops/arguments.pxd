# How a compiled kernel is made, reads its arguments, and calls another.

from cpython.object cimport PyObject

from tdispatch._core.base.dtypes cimport code_of_scalar, strong
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.kernels.python_kernel cimport scalars_as_tensors
from tdispatch._core.tensors.tensor cimport Shape, Tensor, is_tensor, shape_tuple
from tdispatch._core.tensors.wrapping cimport scalar_tensor


cdef inline Kernel compiled(KernelFunction function, bint resize_safe=False):
    """A kernel that needs no data. It trusts the schema that `operators` registers it under."""
    cdef Kernel kernel = Kernel.__new__(Kernel)
    kernel.function, kernel.resize_safe = function, resize_safe
    return kernel


cdef inline Kernel noted(KernelFunction function, bint resize_safe=False):
    """`compiled`, for a kernel whose every loop and copy is noted, unless it is left to NumPy."""
    cdef Kernel kernel = compiled(function, resize_safe)
    kernel.is_noted = True
    return kernel


cdef inline Tensor apply(Kernel kernel, Operator op, Keys keys, Tensor x1, object x2=None):
    """Another kernel of one or two arguments, as a step of `op`, which its messages then name."""
    cdef PyObject* args[2]
    args[0], args[1] = <PyObject*>x1, <PyObject*>x2
    return <Tensor>kernel.function(kernel, op, keys, args)


cdef inline Tensor operand(PyObject* value, Keys keys):
    """A `Tensor` argument, which may have come as a scalar."""
    if is_tensor(value):
        return <Tensor>value
    return scalar_tensor(<object>value, strong(code_of_scalar(<object>value)), keys)


cdef inline Tensor promoted_operand(Operator op, Keys keys, PyObject** args, int position):
    """The same where a scalar takes its dtype from the call's other tensors."""
    if is_tensor(args[position]):
        return <Tensor>args[position]
    return <Tensor>scalars_as_tensors(op, keys, args, <object>args[position])


cdef inline int code_of_operand(PyObject* value) noexcept:
    return (<Tensor>value).code if is_tensor(value) else code_of_scalar(<object>value)


cdef inline int axis_index(Operator op, object axis, int ndim) except -1:
    cdef int index
    if not -ndim <= axis < ndim:
        from numpy.exceptions import AxisError
        raise AxisError(axis, ndim, op.name)
    index = axis
    return index + ndim if index < 0 else index


cdef inline int check_value(Operator op, Tensor value, Shape* shape) except -1:
    """As in NumPy, a value may have more axes than the selection if they have size 1."""
    cdef int axis, extra = value.ndim - shape.ndim
    for axis in range(value.ndim):
        if value.dims[axis] != 1 and (axis < extra or value.dims[axis] != shape.dims[axis - extra]):
            raise ValueError(
                f"{op.name}: can't assign a value of shape {value.shape} "
                f"to a selection of shape {shape_tuple(shape.ndim, shape.dims)}"
            )
    return 0

# What the compiled kernels share.

from cpython.object cimport PyObject

from tdispatch._core.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.dtypes cimport code_of_scalar, strong
from tdispatch._core.exchange cimport scalar_tensor
from tdispatch._core.keys cimport Keys
from tdispatch._core.tensor cimport Tensor, is_tensor


cdef inline Kernel compiled(KernelFunction function, bint steady=False):
    """A kernel that needs no data. It trusts the schema that `operators` registers it under."""
    cdef Kernel kernel = Kernel.__new__(Kernel)
    kernel.function, kernel.steady = function, steady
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


cdef inline int code_of_operand(PyObject* value) noexcept:
    return (<Tensor>value).code if is_tensor(value) else code_of_scalar(<object>value)


cdef inline int axis_index(Operator op, object axis, int ndim) except -1:
    cdef int index
    if not -ndim <= axis < ndim:
        from numpy.exceptions import AxisError
        raise AxisError(axis, ndim, op.name)
    index = axis
    return index + ndim if index < 0 else index

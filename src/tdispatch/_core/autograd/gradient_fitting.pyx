"""Making a gradient fit its tensor, in shape, dtype and layout."""

from tdispatch._core.base import upcalls
from tdispatch._core.base.messages import describe
from tdispatch.errors import AutogradError

from tdispatch._core.autograd.accurate_sums cimport summed
from tdispatch._core.autograd.graph cimport set_history
from tdispatch._core.base.dtypes cimport (
    COMPLEX64,
    UNSUPPORTED,
    code_of_scalar,
    dtypes,
    itemsizes,
    strong,
)
from tdispatch._core.base.keys cimport BACKEND, DEVICE_BITS, device_of, may_cross, mixes_with_cpu
from tdispatch._core.tensors.batched cimport batched_on
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.tensor cimport (
    INLINE_DIMS,
    MAX_DIMS,
    Shape,
    alias,
    is_batched,
    read_shape,
    requires_grad,
)
from tdispatch._core.tensors.wrapping cimport from_any_array, scalar_tensor

cdef tuple LEADING_AXES = tuple([tuple(range(count)) for count in range(MAX_DIMS + 1)])


cdef Tensor zeros_for(Node node):
    device = device_of(node.device)
    if mixes_with_cpu(node.device):
        device = upcalls.gradient_device(device)
    return upcalls.zeros(node.shape(), dtypes[node.code], device=device)


cdef Tensor private_copy(Tensor grad):
    """A copy that may be written, through which gradients flow if they flow through `grad`."""
    if requires_grad(grad):
        return upcalls.cast(grad, grad.dtype)
    return clone(grad)


cdef Tensor without_base(Tensor view):
    """A view that was just made, as a tensor that keeps no other alive."""
    if is_batched(view):
        return batched_on(view.storage, without_base(<Tensor>view.wrapped))
    cdef Tensor tensor = alias(view)
    if view.node is not None:
        set_history(tensor, <Node>view.node)
    return tensor


cdef Tensor laid_out(Node node, Tensor grad):
    """`grad`, or a copy, in its tensor's order of axes: then the same reshapes of it are views."""
    cdef Py_ssize_t stride = itemsizes[grad.code]
    cdef int axis, place
    if not node.axes_order:
        return grad if grad.step == stride else upcalls.copy(grad)
    cdef list order = [node.axes_order >> 4 * place & 15 for place in range(node.ndim)]
    for axis in reversed(order):
        if grad.dims[axis] > 1 and grad.strides[axis] != stride:
            break
        stride *= grad.dims[axis]
    else:
        return grad
    grad = upcalls.copy(upcalls.permute_dims(grad, order))
    return without_base(upcalls.permute_dims(grad, [order.index(i) for i in range(node.ndim)]))


cdef Tensor conform(Node source, Node node, object value):
    """Undo the forward call's broadcasting and promotion; refuse anything else that differs.

    A gradient that is more precise than its tensor stays so, until it is `rounded`.
    """
    cdef Tensor grad
    cdef Shape shape
    if type(value) is Tensor:
        grad = <Tensor>value
    elif code_of_scalar(value) != UNSUPPORTED:
        grad = scalar_tensor(value, strong(code_of_scalar(value)), node.device)
    else:
        grad = from_any_array(value)
    if grad is None:
        raise AutogradError(f"the gradient from {source.label} is {describe(value)}, not a Tensor")
    if grad.keys & BACKEND and not may_cross(grad.keys, node.device):
        raise AutogradError(
            f"the gradient from {source.label} is on {grad.device}, "
            f"for a tensor on {device_of(node.device)}"
        )
    cdef int axis, extra = grad.ndim - node.ndim
    cdef tuple stretched = ()
    if node.ndim > INLINE_DIMS:
        read_shape(node.shape(), &shape)
    cdef Py_ssize_t* dims = &shape.dims[0] if node.ndim > INLINE_DIMS else &node.dims[0]
    for axis in range(node.ndim):
        if extra < 0 or (dims[axis] != 1 and dims[axis] != grad.dims[extra + axis]):
            raise AutogradError(
                f"the gradient from {source.label} has shape {grad.shape}, "
                f"for a tensor of shape {node.shape()}"
            )
        if dims[axis] != grad.dims[extra + axis]:
            stretched += (axis,)
    cdef bint is_for_cpu = not node.device and grad.keys & DEVICE_BITS != 0
    if is_for_cpu and upcalls.gradient_device(grad.device) is not grad.device:
        grad = to_cpu(grad)  # now, since its backend need not be able to sum it
    if extra:
        grad = summed(grad, LEADING_AXES[extra] if node.ndim else None)
    if stretched:
        grad = summed(grad, stretched, True)
    if is_for_cpu:
        grad = to_cpu(grad)
    if node.code < COMPLEX64 <= grad.code:
        grad = upcalls.real(grad)
    is_wider = grad.code > node.code and (grad.code < COMPLEX64) == (node.code < COMPLEX64)
    return grad if is_wider and grad.keys & BACKEND else rounded(node, grad)


cdef Tensor to_cpu(Tensor grad):
    """A gradient for a CPU tensor belongs there, where it can be written to that tensor."""
    return upcalls.asarray(grad, None, "cpu") if grad.device.backend.has_to_host else grad


cdef Tensor rounded(Node node, Tensor grad):
    return grad if grad.code == node.code else upcalls.cast(grad, dtypes[node.code])

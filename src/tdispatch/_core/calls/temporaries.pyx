"""In `a * b + c`, new memory for the sum costs more than adding. So it goes over the product.

A Python operator offers those of its large operands that nothing can read afterwards, and the call
is dispatched like any other. An elementwise kernel may then take one for its result. Before Python
3.14 nothing shows that an operand is such a temporary, and none is offered.
"""

cimport numpy as cnp

from tdispatch._core.base.capi cimport has_weakrefs, is_float, is_int, size_of
from tdispatch._core.base.context cimport State, current
from tdispatch._core.base.keys cimport BACKEND, CPU_ID, Keys, devices
from tdispatch._core.base.observers cimport is_observed
from tdispatch._core.calls.dispatch cimport Operator, Row, call_packet
from tdispatch._core.tensors.tensor cimport is_contiguous, keys_of
from tdispatch._core.tensors.wrapping cimport has_memory_alone

cdef extern from "temporaries.h":
    bint is_temporary "td_is_temporary"(PyObject** operands, int count, int position)

cnp.import_array()


cdef object call_offering(Packet packet, PyObject** operands, int count, int passed):
    """`call_packet` on the first `passed` operands, from the slot of a Python operator."""
    cdef int i
    if not goes_straight_to_built_in(packet, operands, passed):
        # A kernel in C may apply this same operator to them, and must not be offered its arguments.
        _held = [<object>operands[i] for i in range(passed)]
        return call_packet(packet, operands, passed, NULL, False)
    for i in range(passed):
        if is_worth_reusing(operands[i]) and is_temporary(operands, count, i):
            if is_like_new(<Tensor>operands[i]):
                offered[i] = operands[i]
    try:
        return call_packet(packet, operands, passed, NULL, False)
    finally:
        offered[0] = offered[1] = NULL


cdef bint goes_straight_to_built_in(Packet packet, PyObject** operands, int count) except -1:
    """Whether no other code gets the operands: no class's own operator, layer or user's kernel."""
    cdef State state = current()
    cdef Keys keys = state.added
    cdef int i
    if is_observed():  # a replay would have no temporary to offer
        return False
    if not (is_tensor(operands[0]) or is_float(operands[0]) or is_int(operands[0])):
        return False
    for i in range(count):
        if is_tensor(operands[i]):
            keys |= keys_of(<Tensor>operands[i])
    if keys & state.allowed & ~BACKEND:
        return False
    if not packet.overloads:
        packet._load()
    cdef Operator op = packet.overloads[0]
    cdef Row row = op.rows[CPU_ID] if op.rows else None
    if row is None:
        row = op._compute_row(devices[CPU_ID])
    return row.entries[size_of(<PyObject*>row.kernels) - 1].built_in


cdef bint is_like_new(Tensor tensor) noexcept:
    """Whether it is as a new result is: alone, in C order, on all of a memory of its own."""
    cdef PyObject* owner = <PyObject*>tensor.storage.owner  # an ndarray, since it is LARGE
    return (
        is_contiguous(tensor)
        and tensor.storage.nbytes == tensor.size * tensor.step
        and tensor.view is None and tensor.node is None and tensor.leaf is None
        and tensor.storage.leaf_views is None and not tensor.storage.borrowed
        and has_memory_alone(tensor) and not has_weakrefs(<PyObject*>tensor)
        and cnp.PyArray_BASE(<cnp.ndarray>owner) == NULL and not has_weakrefs(owner)
        and (tensor.wrapped is None or not has_weakrefs(<PyObject*>tensor.wrapped))
    )

"""Letting a kernel write its result over a large temporary, as in `(a * b) + c`, like NumPy.

An operand is a temporary if the interpreter's stack holds the only reference to it. The call is
dispatched as any other; a kernel that wants the memory asks `is_offered`.
"""

from opcode import opmap

from tdispatch._core.dispatch cimport call_packet
from tdispatch._core.exchange cimport is_exclusive
from tdispatch._core.tensor cimport Tensor, is_tensor

cdef extern from "temporaries.h":
    bint called_by_interpreter "td_called_by_interpreter"(void* slot)
    void* PyEval_GetFrame()

cdef extern from *:
    """
    #define td_has_weakrefs(obj) \
        (*(PyObject **)((char *)(obj) + Py_TYPE(obj)->tp_weaklistoffset) != NULL)
    """
    bint has_weakrefs "td_has_weakrefs"(PyObject*)

cdef frozenset OPERATORS = frozenset([opmap["BINARY_OP"], opmap["UNARY_NEGATIVE"]])
cdef PyObject* offered[2]  # the operands of the latest such call, until it returns


cdef bint is_at_operator() except -1:
    """`operator.add(*pair)` also passes a tensor that has one reference, but `pair` lives on."""
    cdef void* frame = PyEval_GetFrame()
    if frame == NULL:
        return False
    return (<object>frame).f_code.co_code[(<object>frame).f_lasti] in OPERATORS


cdef object call_offering(Packet packet, PyObject** args, int count, void* slot):
    if not (is_at_operator() and called_by_interpreter(slot)):
        return call_packet(packet, args, count, NULL, False)
    offered[0], offered[1] = args[0], args[count - 1]
    try:
        return call_packet(packet, args, count, NULL, False)
    finally:
        offered[0] = offered[1] = NULL


cdef bint is_offered(PyObject** args, int position) noexcept:
    """Whether this operand is a temporary that nothing on the call's way down has kept."""
    cdef PyObject* operand = args[position]
    return (
        (operand == offered[0] or operand == offered[1])
        and is_tensor(operand)
        and (<Tensor>operand).size >= REUSABLE
        and (<Tensor>operand).view is None
        and (<Tensor>operand).node is None
        and not has_weakrefs(operand)
        and is_exclusive(<Tensor>operand)
    )

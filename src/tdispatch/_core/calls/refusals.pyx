"""Telling a built-in that turns its arguments down from a user's kernel or mode that fails.

After a refusal, `np.f(tensor)` may ask NumPy instead. After a failure it must not. Both raise the
same classes, and a user's kernel may itself be refused by a built-in that it calls. So each table
entry that such an error leaves gives it a verdict: a Refusal, or False for a failure. Its class and
its text stay as they are.
"""

cimport cython

from numpy.exceptions import AxisError


@cython.final
@cython.binding(False)
cdef class Refusal:
    """A built-in's own kernel turned down this call."""

    cdef object op
    cdef tuple arguments

    def __reduce__(self):
        return bool, ()  # another process has none of the call, so there it is a failure


cdef int note_error(object error, object op, tuple arguments, bint built_in) except -1:
    """`error` is leaving a kernel for this call. A layer that only passed it on is no cause."""
    cdef Refusal refusal
    if not is_refusal(error):
        return 0
    if built_in:
        refusal = error._verdict = Refusal()
        refusal.op, refusal.arguments = op, arguments
        return 0
    refusal = getattr(error, "_verdict", None)
    if refusal is None or refusal.op is not op or not are_same(refusal.arguments, arguments):
        error._verdict = False
    return 0


cdef bint are_same(object first, object second) except -1:
    """Binding makes a new tuple of a list, and a layer's kernel gets a number as a 0-d tensor."""
    if first is second:
        return True
    if type(first) is tuple and type(second) is tuple and len(first) == len(second):
        return all([are_same(one, other) for one, other in zip(first, second)])
    return isinstance(second, (int, float, complex)) and getattr(first, "shape", None) == ()


cpdef bint is_refusal(error) except -1:
    """An error without a verdict has left no kernel: its arguments did not even bind."""
    return (
        type(error) in (TypeError, ValueError, AxisError)
        and getattr(error, "_verdict", None) is not False
    )

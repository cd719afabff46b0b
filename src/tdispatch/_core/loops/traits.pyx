"""What is known of a ufunc's loops: what their last bit depends on, and whether threads may share.

Of any other ufunc nothing is, so its loops get their lines whole and on the caller's thread.
"""

import numpy as np

from tdispatch._core.base.numpy_internals import private_ufunc

from tdispatch._core.base.dtypes cimport (
    BOOL,
    COMPLEX64,
    FLOAT16,
    UNSUPPORTED,
    is_inexact,
    itemsizes,
)
from tdispatch._core.base.observers cimport (
    ELEMENTS,
    EXTREME,
    IDEMPOTENT,
    IN_ORDER,
    PAIRWISE,
    PAIRWISE_COMPLEX,
    WRAPPING,
)
from tdispatch._core.loops.arithmetic cimport own_arithmetic
from tdispatch._core.loops.powers cimport shorten_powers

cdef enum:
    COSTLY = 64  # the weight of a function such as `exp`, or of a division of integers

cdef object CLIP = private_ufunc("_core.umath.clip")
cdef set OURS = set()
# For other functions NumPy may have vector code that rounds in its own way, and leaves reversed
# lines to libm. Whether its loop meets such a line is up to its iterator, so NumPy gets the call.
cdef set EXACT = {np.add, np.subtract, np.negative, np.positive, np.conjugate}
cdef set EXACT_IF_REAL = {
    np.multiply, np.divide, np.reciprocal, np.square, np.sqrt, np.absolute, np.sign, np.copysign,
    np.maximum, np.minimum, np.floor, np.ceil, np.rint, np.trunc, np.remainder, np.floor_divide,
}
cdef set DIVIDING = {np.remainder, np.floor_divide, np.sqrt, np.reciprocal}
cdef set QUIET_ON_INTEGERS = {
    np.add, np.subtract, np.multiply, np.negative, np.maximum, np.minimum,
    np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift,
    np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal,
    np.logical_and, np.logical_or, np.logical_xor, np.logical_not,
}


def vouch_for(*ufuncs):
    """Their loops are ours: thread-safe, and each result depends on its own inputs alone."""
    OURS.update(ufuncs)


cdef int quicken(Loop loop, object ufunc) except -1:
    own = own_arithmetic(ufunc, loop.codes[0])
    if own != NULL and loop.function != NULL and loop.data == NULL:
        loop.function, loop.data = own, <void*>loop.function
    return 0


cdef int describe_loop(Loop loop, object ufunc) except -1:
    cdef int first = loop.codes[0], last = loop.codes[ufunc.nargs - 1]
    cdef bint rounds = is_inexact(last) and not (
        ufunc in EXACT or ufunc in EXACT_IF_REAL and first < COMPLEX64
    )
    loop.minds_direction = rounds and ufunc not in OURS
    loop.minds_strides = loop.minds_direction and first == FLOAT16
    # Each has another formula for a second operand that is one number.
    loop.minds_broadcast = is_inexact(last) and ufunc.__name__ in ("power", "clip")
    if first == UNSUPPORTED:
        return 0
    if ufunc is np.power:
        shorten_powers(loop)
    if first == last:
        quicken(loop, ufunc)
    is_costly = (rounds and ufunc is not CLIP) or first == FLOAT16 or ufunc in DIVIDING
    loop.weight = COSTLY if is_costly else itemsizes[first]
    is_known = ufunc in OURS or ufunc is CLIP or vars(np).get(ufunc.__name__) is ufunc
    # A negative power of an integer sets an exception, which needs a thread of Python's.
    if is_known and (ufunc is not np.power or is_inexact(last)):
        loop.splits = ELEMENTS
    loop.is_quiet = ufunc in QUIET_ON_INTEGERS and not is_inexact(first) and not is_inexact(last)
    return 0


cdef Loop describe_reduction(Loop loop, object ufunc):
    """Returns `loop`, for which `ufunc` is one of NumPy's."""
    cdef int code = loop.codes[0]
    cdef bint selects = ufunc in (np.maximum, np.minimum, np.logical_and, np.logical_or)
    quicken(loop, ufunc)
    loop.weight, loop.splits = COSTLY if code == FLOAT16 else itemsizes[code], IN_ORDER
    if not is_inexact(code) and (selects or ufunc is np.add):
        loop.splits = IDEMPOTENT if selects or code == BOOL else WRAPPING
    elif code > FLOAT16 and ufunc is np.add:
        loop.splits = PAIRWISE if code < COMPLEX64 else PAIRWISE_COMPLEX
    elif FLOAT16 < code < COMPLEX64 and selects:
        loop.splits = EXTREME
    return loop

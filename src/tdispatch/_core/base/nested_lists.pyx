"""Looking through nested lists, ahead of NumPy."""

cimport numpy as cnp

from tdispatch._core.base.capi cimport enter_recursion, leave_recursion
from tdispatch._core.base.dtypes cimport UNSUPPORTED, code_of_scalar
from tdispatch._core.base.observers cimport StandIn

cnp.import_array()


cpdef object first_array(object nested):
    """The first item that NumPy should not be left to convert, or else None.

    From a tensor, another library's array or an ndarray subclass it would take just the values.
    """
    stand_in = None
    enter_recursion()  # a list may contain itself
    try:
        for item in nested:
            if type(item) is float or type(item) is int or type(item) is cnp.ndarray:
                continue
            if isinstance(item, (list, tuple)):
                found = first_array(item)
                if isinstance(found, StandIn):
                    stand_in = found
                elif found is not None:
                    return found
            elif isinstance(item, StandIn):
                stand_in = item
            elif not isinstance(item, (bool, complex, cnp.generic)) and hasattr(item, "shape"):
                return item
        return stand_in
    finally:
        leave_recursion()


cpdef object pinned(object nested):
    """The same values, in tuples if converting one of them may run Python code.

    That code could shorten a list, which NumPy would go on reading.
    """
    return nested if is_plain(nested) else as_tuples(nested)


cpdef bint is_plain(object value) except -1:
    """Whether these are numbers and ndarrays, in any lists and tuples."""
    if not isinstance(value, (list, tuple)):
        return type(value) is cnp.ndarray or code_of_scalar(value) != UNSUPPORTED
    enter_recursion()
    try:
        for item in value:
            if type(item) is not float and type(item) is not int and not is_plain(item):
                return False
        return True
    finally:
        leave_recursion()


cdef object as_tuples(object value):
    if not isinstance(value, (list, tuple)):
        return value
    enter_recursion()
    try:
        return tuple([as_tuples(item) for item in value])
    finally:
        leave_recursion()

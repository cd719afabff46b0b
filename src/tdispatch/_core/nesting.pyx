"""Looking through nested lists, ahead of NumPy."""

cimport numpy as cnp

from tdispatch._core.capi cimport enter_recursion, leave_recursion

cnp.import_array()


cpdef object first_array(object nested):
    """The first item that NumPy should not be left to convert, or else None.

    From a tensor, another library's array or an ndarray subclass it would take just the values.
    """
    enter_recursion()  # a list may contain itself
    try:
        for item in nested:
            if type(item) is float or type(item) is int or type(item) is cnp.ndarray:
                continue
            if isinstance(item, (list, tuple)):
                found = first_array(item)
                if found is not None:
                    return found
            elif not isinstance(item, (bool, complex, cnp.generic)) and hasattr(item, "shape"):
                return item
        return None
    finally:
        leave_recursion()

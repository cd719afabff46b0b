"""The values within nested lists, dicts, and plain and named tuples."""

from tdispatch._core.base.capi cimport enter_recursion, leave_recursion


cdef inline bint is_sequence(object value) except -1:
    if type(value) is tuple or type(value) is list:
        return True
    return isinstance(value, tuple) and hasattr(value, "_make")


cpdef object map_leaves(object fn, object value):
    """The same nesting, with what `fn` gives for each value in it."""
    if not isinstance(value, dict) and not is_sequence(value):
        return fn(value)
    enter_recursion()  # a list may contain itself
    try:
        if isinstance(value, dict):
            mapped = value.copy()  # an ordered or a default dict stays one
            for key, item in value.items():
                mapped[key] = map_leaves(fn, item)
            return mapped
        items = [map_leaves(fn, item) for item in value]
    finally:
        leave_recursion()
    if type(value) is list:
        return items
    return tuple(items) if type(value) is tuple else value._make(items)


cpdef list leaves_of(object value):
    """All that `map_leaves` would reach, in its order."""
    cdef list found = []
    gather(value, found)
    return found


cdef int gather(object value, list found) except -1:
    if not isinstance(value, dict) and not is_sequence(value):
        found.append(value)
        return 0
    enter_recursion()
    try:
        for item in value.values() if isinstance(value, dict) else value:
            gather(item, found)
    finally:
        leave_recursion()
    return 0


cpdef bint is_array(object value) except -1:
    """Whether this is a Tensor, or an array or a scalar of any library."""
    if value is None or type(value) in (float, int, bool, str):
        return False
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, type)

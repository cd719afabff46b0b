"""NumPy's basic indexing, for a library that takes only what the Array API standard defines.

Every index here has passed the shape rule: it is made of ints, slices, None and `...`, and fits.
"""

cimport numpy as cnp
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack

cnp.import_array()

cdef tuple REST = (...,)


cdef tuple standard(object index, tuple shape):
    """The same index with exactly one `...`, and with no bound outside its axis."""
    cdef tuple items = index if type(index) is tuple else (index,)
    cdef Py_ssize_t position, size, start, stop, step, axis = 0
    cdef bint complete = False
    for position in range(len(items)):
        item = items[position]
        if item is Ellipsis:
            complete = True
            axis = len(shape) - sum([later is not None for later in items[position + 1:]])
            continue
        if type(item) is slice:
            size = shape[axis]
            if not is_within(<slice>item, size):
                PySlice_Unpack(item, &start, &stop, &step)
                if PySlice_AdjustIndices(size, &start, &stop, step) == 0:
                    start, stop, step = 0, 0, 1
                item = slice(start, None if stop < 0 else stop, max(-size, min(step, size)) or 1)
                items = (*items[:position], item, *items[position + 1:])
        axis += item is not None
    return items if complete else items + REST


cdef inline bint is_within(slice item, Py_ssize_t size) except -1:
    """The common case, which needs no change: `a:b` with `0 <= a < b <= size`, or less of it."""
    cdef Py_ssize_t start, stop, step
    PySlice_Unpack(item, &start, &stop, &step)
    return step == 1 and 0 <= start < min(stop, size) and (stop <= size or item.stop is None)


def steps_back(index):
    """Whether an index has a slice with a negative step, which some libraries don't take."""
    for item in index if type(index) is tuple else (index,):
        if type(item) is slice and item.step is not None and item.step < 0:
            return True
    return False


cdef tuple forwards(tuple items, tuple shape):
    """A standard index that selects the same with positive steps, and the axes that it reverses.

    Those are axes of the selection, counted from its end.
    """
    cdef list turned = [], axes = []
    cdef Py_ssize_t spanned = len(shape) - sum([item is not None for item in items]) + 1
    cdef Py_ssize_t axis = 0, place = 0
    for item in items:
        if type(item) is slice and steps_back(item):
            picked = range(shape[axis])[item]
            item = slice(picked[-1], picked[0] + 1, -picked.step)
            axes.append(place)
        turned.append(item)
        axis += spanned if item is Ellipsis else item is not None
        place += spanned if item is Ellipsis else type(item) is not int
    return tuple(turned), tuple([reversed_axis - place for reversed_axis in axes])


def get_at(xp, x, index):
    if isinstance(x, cnp.ndarray):  # it needs only to be kept from giving a scalar
        if type(index) is slice:
            return x[index]
        if type(index) is int:
            return x[index, ...]
    cdef tuple shape = tuple(x.shape), items = standard(index, shape)
    try:
        return x[items]
    except Exception:
        if not steps_back(items):
            raise
    items, axes = forwards(items, shape)
    return xp.flip(x[items], axis=axes)


def put_at(xp, set_at, x, index, value):
    """`set_at` for any basic index, and a number or an array that NumPy could assign there."""
    if isinstance(x, cnp.ndarray) and set_at is set_in_place and (
        type(index) is slice or not isinstance(value, cnp.ndarray)
    ):
        x[index] = value
        return x
    cdef tuple shape = tuple(x.shape), items = standard(index, shape)
    cdef Py_ssize_t kept = len(shape), added = 0
    for item in items:
        kept -= type(item) is int
        added += item is None
    cdef Py_ssize_t ndim = 0 if isinstance(value, (int, float, complex)) else value.ndim
    if ndim > kept or (added and ndim):
        value = xp.reshape(value, without_new_axes(value.shape, items, len(shape)))
        ndim = value.ndim
    if added:
        items = tuple([item for item in items if item is not None])
    if ndim and set_at is set_in_place and not isinstance(x, cnp.ndarray):
        value = xp.duplicate(value)  # it may overlap x, and only NumPy is known to allow for that
    try:
        return set_at(x, items, value)
    except Exception:
        if not steps_back(items):
            raise
    items, axes = forwards(items, shape)
    axes = tuple([axis for axis in axes if axis >= -ndim])  # along the others it is repeated
    return set_at(x, items, xp.flip(value, axis=axes) if axes else value)


cdef tuple without_new_axes(object sizes, tuple items, Py_ssize_t ndim):
    """A value's shape without its spare leading axes, and without those that None adds."""
    cdef list real = []
    for item in items:
        if item is Ellipsis:
            real += [True] * (ndim - sum([other is not None for other in items]) + 1)
        elif type(item) is not int:
            real.append(item is not None)
    return tuple([size for size, is_real in zip(sizes[::-1], real[::-1]) if is_real][::-1])


def set_in_place(array, index, value):
    array[index] = value
    return array


def starts_within(cnp.ndarray view not None, cnp.ndarray base not None):
    """Whether an ndarray that was made from another begins in that one's memory."""
    cdef Py_ssize_t reach, low = 0, high = cnp.PyArray_ITEMSIZE(base)
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(base)):
        reach = (cnp.PyArray_DIM(base, axis) - 1) * cnp.PyArray_STRIDE(base, axis)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low <= cnp.PyArray_BYTES(view) - cnp.PyArray_BYTES(base) < high

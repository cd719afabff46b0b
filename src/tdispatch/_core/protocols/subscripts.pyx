"""The short ways for common indices that are not quite basic. All others go on to Python."""

cimport cython
cimport numpy as cnp
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject
from cpython.slice cimport PySlice_New
from libc.string cimport memcmp

from tdispatch._core.base.capi cimport small_int
from tdispatch._core.base.context cimport is_recording
from tdispatch._core.base.dtypes cimport (
    BOOL,
    UNSUPPORTED,
    code_of_number,
    code_of_scalar,
    is_inexact,
)
from tdispatch._core.base.observers cimport StandIn
from tdispatch._core.calls.dispatch cimport Packet, call_packet
from tdispatch._core.tensors.basic_index cimport PySliceObject
from tdispatch._core.tensors.batched cimport Level, levels_of
from tdispatch._core.tensors.tensor cimport Tensor, is_batched, on_cpu, requires_grad

cnp.import_array()

cdef enum Kind:
    INTEGERS, MASK, OTHER

cdef slice EVERYTHING = slice(None)


@cython.final
@cython.binding(False)
cdef class Subscripts:
    """`get` and `set` are `x[index]` and `x[index] = value`. `core` holds the operators."""

    cdef Packet getitem, setitem, gather, scatter, masked_gather, masked_scatter, copy, permute
    cdef object get_any, set_any

    def __cinit__(self, core, get_any, set_any):
        self.getitem, self.setitem = checked(core.getitem), checked(core.setitem)
        self.gather, self.scatter = checked(core.gather), checked(core.scatter_)
        self.masked_gather = checked(core.masked_gather)
        self.masked_scatter = checked(core.masked_scatter_)
        self.copy, self.permute = checked(core.copy), checked(core.permute_dims)
        self.get_any, self.set_any = get_any, set_any

    def get(self, Tensor x not None, index, /):
        result = self.select(x, index)
        cdef Tensor part = <Tensor>result
        if type(result) is Tensor and is_batched(part) and part.ndim and is_basic_in_a_loop(index):
            (<Level>part.storage.level).copies.selections.add(part.storage.born)
        elif type(result) is Tensor and part.ndim and is_basic_but_for_tensors(index):
            part.storage.is_picked = True
        return result

    cdef object select(self, Tensor x, object index):
        if is_leading_mask(x, index):
            return call(self.masked_gather, x, self.lasting(index, requires_grad(x)))
        indices = leading_arrays(x, index)
        if indices is not None:
            return call(self.gather, x, indices)
        basic = as_basic(index)
        if basic is not NotImplemented:
            return call(self.getitem, x, basic)
        if has_positions(x, index):
            try:
                view, indices = self.positions_first(x, <tuple>index)
                return call(self.gather, view, indices)
            except IndexError:
                pass
            return self.get_any(x, index)  # whose error names the axis as the user counts it
        cdef int axis = len(<tuple>index) - 1 if is_one_axis(x, index) else 0
        if axis == 0:
            return self.get_any(x, index)
        rest = tuple(range(axis + 1, x.ndim))
        rows = call(self.permute, x, (axis, *range(axis), *rest))
        try:
            picked = call(self.gather, rows, (<tuple>index)[axis:])
        except IndexError:
            picked = None
        if picked is None:
            return self.get_any(x, index)  # likewise
        return call(self.permute, picked, (*range(1, axis + 1), 0, *rest))

    def set(self, Tensor x not None, index, value, /):
        cdef Tensor part = <Tensor>value
        if type(value) is Tensor and is_batched(part):
            (<Level>part.storage.level).copies.unassigned.discard(part.storage.born)
        if type(value) is Tensor or is_number(value):
            if is_leading_mask(x, index):
                mask = self.lasting(
                    index, requires_grad(x) or type(value) is Tensor and requires_grad(value)
                )
                return call(self.masked_scatter, x, mask, value)
            indices = leading_arrays(x, index)
            if indices is not None:
                return call(self.scatter, x, indices, value)
            basic = as_basic(index)
            if basic is not NotImplemented:
                return call(self.setitem, x, basic, value)
            if has_positions(x, index):
                try:
                    view, indices = self.positions_first(x, <tuple>index)
                    return call(self.scatter, view, indices, value)
                except IndexError:
                    pass  # nothing has been written
        return self.set_any(x, index, value)

    cdef object lasting(self, object mask, bint has_gradient):
        """Backward reads the mask, whose memory an ndarray may change unseen until then."""
        cdef PyObject* argument = <PyObject*>mask
        if has_gradient and is_recording():
            return call_packet(self.copy, &argument, 1, NULL, False)
        return mask

    cdef tuple positions_first(self, Tensor x, tuple index):
        """A view by all of the index but its tensors, with their axes first; and those tensors."""
        cdef list basic = [], positions = [], theirs = [], others = []
        cdef int axis = 0
        for item in index:
            if type(item) is Tensor:
                positions.append(item)
                theirs.append(axis)
            elif type(item) is slice:
                others.append(axis)
            basic.append(EVERYTHING if type(item) is Tensor else basic_item(item))
            axis += type(item) is Tensor or type(item) is slice
        cdef Tensor view = <Tensor?>call(self.getitem, x, tuple(basic))
        if theirs[-1] >= len(theirs):
            view = <Tensor?>call(self.permute, view, (*theirs, *others, *range(axis, view.ndim)))
        return view, tuple(positions)


cdef bint is_basic_but_for_tensors(object index) except -1:
    """Whether it has 0-d integer tensors, and would be basic with NumPy's integers for those."""
    cdef bint found = False
    if type(index) is not tuple:
        return is_one_integer(index)
    for item in <tuple>index:
        if is_one_integer(item):
            found = True
        elif type(item) is not slice and item is not Ellipsis and as_int(item) is NotImplemented:
            return False
    return found


cdef inline bint is_one_integer(object item) noexcept:
    return (
        type(item) is Tensor and (<Tensor>item).ndim == 0 and kind_of(item) == INTEGERS
        and not is_batched(<Tensor>item)
    )


cdef bint is_basic_in_a_loop(object index) except -1:
    """Whether it has batched items, and a loop over the examples may have ints in their place."""
    cdef bint found = False
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) is not Tensor:
            if as_basic(item) is NotImplemented:
                return False
        elif (<Tensor>item).ndim or kind_of(item) != INTEGERS:
            return False
        elif any([(<Level>level).maps_ints for level in levels_of(<Tensor>item)]):
            found = True
        else:
            return False
    return found


cdef inline bint is_leading_mask(Tensor x, object index) noexcept:
    """Whether this is a mask of x's leading axes, and both are on the CPU."""
    cdef Py_ssize_t* dims
    cdef int ndim
    if kind_of(index) != MASK or not on_cpu(x):
        return False
    if type(index) is not Tensor:
        ndim, dims = cnp.PyArray_NDIM(index), <Py_ssize_t*>cnp.PyArray_DIMS(index)
    elif on_cpu(<Tensor>index):
        ndim, dims = (<Tensor>index).ndim, (<Tensor>index).dims
    else:
        return False
    return 0 < ndim <= x.ndim and not memcmp(dims, x.dims, ndim * sizeof(dims[0]))


cdef tuple leading_arrays(Tensor x, object index):
    """The integer arrays for the leading axes, if that is all the index amounts to."""
    if type(index) is tuple:
        if not 0 < len(<tuple>index) <= x.ndim:
            return None
        for item in <tuple>index:
            if kind_of(item) != INTEGERS:
                return <tuple>index if is_one_row(x, <tuple>index) else None
        return <tuple>index
    if type(index) is list and all([type(item) is int for item in <list>index]):
        index = cnp.PyArray_FROM_O(index)  # never a mask
    return (index,) if kind_of(index) == INTEGERS and x.ndim else None


cdef inline bint is_position(object item) noexcept:
    """Whether this is a 0-d integer tensor on the CPU."""
    return is_one_integer(item) and on_cpu(<Tensor>item)


cdef bint is_one_row(Tensor x, tuple index) noexcept:
    """Whether this is like `x[1, j]` on the CPU: ints, and at least one position."""
    cdef Py_ssize_t whole
    cdef bint found = False
    for item in index:
        if is_position(item):
            found = True
        elif not small_int(<PyObject*>item, &whole):
            return False
    return found and on_cpu(x)


cdef bint has_positions(Tensor x, object index) except -1:
    """Whether this is like `x[1:, j]` on the CPU: ints, slices, and at least one position."""
    cdef bint found = False
    if type(index) is not tuple or len(<tuple>index) > x.ndim or not on_cpu(x):
        return False
    for item in <tuple>index:
        if is_position(item):
            found = True
        elif item is None or item is Ellipsis or basic_item(item) is NotImplemented:
            return False
    return found


cdef Packet checked(packet):
    if not isinstance(packet, Packet):
        raise TypeError(f"expected an operator, got {type(packet).__name__}")
    return <Packet>packet


cdef inline object call(Packet packet, object x, object index, object value=None):
    cdef PyObject* args[3]
    args[0], args[1], args[2] = <PyObject*>x, <PyObject*>index, <PyObject*>value
    return call_packet(packet, args, 2 if value is None else 3, NULL, False)


cdef inline Kind kind_of(object index) noexcept:
    cdef int code = UNSUPPORTED
    if type(index) is Tensor:
        code = (<Tensor>index).code
    elif type(index) is cnp.ndarray:
        code = code_of_number(cnp.PyArray_TYPE(index))
    return OTHER if code == UNSUPPORTED or is_inexact(code) else MASK if code == BOOL else INTEGERS


cdef object as_basic(object index):
    """A basic index with Python's ints for NumPy's, or NotImplemented if it is not basic."""
    if type(index) is not tuple:
        return basic_item(index)
    cdef list items = []
    for item in <tuple>index:
        item = basic_item(item)
        if item is NotImplemented:
            return item
        items.append(item)
    return tuple(items)


cdef object basic_item(object item):
    if type(item) is not slice:
        return item if item is Ellipsis else as_int(item)
    cdef PySliceObject* bounds = <PySliceObject*>item
    start, stop, step = as_bound(bounds.start), as_bound(bounds.stop), as_bound(bounds.step)
    if start is NotImplemented or stop is NotImplemented or step is NotImplemented:
        return NotImplemented
    return PySlice_New(start, stop, step)


cdef inline object as_bound(PyObject* bound):
    """In a slice a 0-d tensor is an int. Elsewhere it indexes as an array, and gives a copy."""
    value = <object>bound
    return PyNumber_Index(value) if is_position(value) else as_int(value)


cdef inline object as_int(object value):
    if value is None or type(value) is int:
        return value
    return PyNumber_Index(value) if isinstance(value, cnp.integer) else NotImplemented


cdef bint is_one_axis(Tensor x, object index) except -1:
    """Whether this is `x[:, ..., :, vector]`, with a vector of integers."""
    if type(index) is not tuple or not 1 < len(<tuple>index) <= x.ndim:
        return False
    if kind_of(index[-1]) != INTEGERS or index[-1].ndim != 1:
        return False
    for item in (<tuple>index)[:-1]:
        if type(item) is not slice or basic_item(item) != EVERYTHING:
            return False
    return True


cdef inline bint is_number(object value) noexcept:
    return code_of_scalar(value) != UNSUPPORTED or isinstance(value, StandIn)

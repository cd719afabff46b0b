"""The short ways for common indices that are not quite basic. All others go on to Python."""

cimport cython
cimport numpy as cnp
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject
from libc.string cimport memcmp

from tdispatch._core.base.dtypes cimport (
    BOOL,
    UNSUPPORTED,
    code_of_number,
    code_of_scalar,
    is_inexact,
)
from tdispatch._core.base.observers cimport StandIn
from tdispatch._core.calls.dispatch cimport Packet, call_packet
from tdispatch._core.tensors.tensor cimport Tensor, on_cpu

cnp.import_array()

cdef enum Kind:
    INTEGERS, MASK, OTHER

cdef slice EVERYTHING = slice(None)


@cython.final
@cython.binding(False)
cdef class Subscripts:
    """`get` and `set` are `x[index]` and `x[index] = value`. `core` holds the operators."""

    cdef Packet getitem, setitem, gather, scatter, nonzero, permute
    cdef object get_any, set_any

    def __cinit__(self, core, get_any, set_any):
        self.getitem, self.setitem = checked(core.getitem), checked(core.setitem)
        self.gather, self.scatter = checked(core.gather), checked(core.scatter_)
        self.nonzero, self.permute = checked(core.nonzero), checked(core.permute_dims)
        self.get_any, self.set_any = get_any, set_any

    def get(self, Tensor x not None, index, /):
        indices = self.leading_arrays(x, index)
        if indices is not None:
            return call(self.gather, x, indices)
        basic = as_basic(index)
        if basic is not NotImplemented:
            return call(self.getitem, x, basic)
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
            return self.get_any(x, index)  # whose error names the axis as the user counts it
        return call(self.permute, picked, (*range(1, axis + 1), 0, *rest))

    def set(self, Tensor x not None, index, value, /):
        if type(value) is Tensor or is_number(value):
            indices = self.leading_arrays(x, index)
            if indices is not None:
                return call(self.scatter, x, indices, value)
            basic = as_basic(index)
            if basic is not NotImplemented:
                return call(self.setitem, x, basic, value)
        return self.set_any(x, index, value)

    cdef tuple leading_arrays(self, Tensor x, object index):
        """The integer arrays for the leading axes, if that is all the index amounts to."""
        cdef PyObject* mask = <PyObject*>index
        cdef Py_ssize_t* dims
        cdef int ndim
        if type(index) is tuple:
            for item in <tuple>index:
                if kind_of(item) != INTEGERS:
                    return None
            return <tuple>index if 0 < len(<tuple>index) <= x.ndim else None
        if type(index) is list and all([type(item) is int for item in <list>index]):
            index = cnp.PyArray_FROM_O(index)  # never a mask
        if kind_of(index) != MASK:
            return (index,) if kind_of(index) == INTEGERS and x.ndim else None
        if type(index) is Tensor:
            ndim, dims = (<Tensor>index).ndim, (<Tensor>index).dims
        else:
            ndim, dims = cnp.PyArray_NDIM(index), <Py_ssize_t*>cnp.PyArray_DIMS(index)
        if not (on_cpu(x) and 0 < ndim <= x.ndim) or memcmp(dims, x.dims, ndim * sizeof(dims[0])):
            return None
        return tuple(call_packet(self.nonzero, &mask, 1, NULL, False))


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
        return item if item is Ellipsis else as_bound(item)
    start, stop, step = as_bound(item.start), as_bound(item.stop), as_bound(item.step)
    if start is NotImplemented or stop is NotImplemented or step is NotImplemented:
        return NotImplemented
    return slice(start, stop, step)


cdef inline object as_bound(object value):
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

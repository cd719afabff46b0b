"""Basic indexing: by ints, slices, None and `...`."""

cimport cython
from cpython.number cimport PyNumber_AsSsize_t
from cpython.object cimport PyObject
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from libc.string cimport memcpy

from tdispatch._core.base.messages import brief

from tdispatch._core.autograd.accurate_sums cimport add_into
from tdispatch._core.autograd.graph cimport Addend
from tdispatch._core.base.capi cimport is_int, is_slice, is_tuple, items_of, size_of, small_int
from tdispatch._core.base.dtypes cimport FLOAT64, Item, itemsizes, pack
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.base.observers cimport is_observed
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.loops.arguments cimport noted, operand
from tdispatch._core.tensors.basic_index cimport PySliceObject, is_basic_item
from tdispatch._core.tensors.copying cimport converted, copy_into, fill
from tdispatch._core.tensors.noting cimport note_copy
from tdispatch._core.tensors.tensor cimport (
    MAX_DIMS,
    NOT_FLAT,
    Tensor,
    allocate,
    finish_layout,
    is_tensor,
    new_view,
    on_cpu,
)

cdef extern from "Python.h":
    object PyMethod_New(object function, object first)


cdef inline char* find_element(Tensor base, PyObject* index) noexcept:
    """The address that an int for each axis selects on the CPU. NULL for any other index."""
    cdef PyObject** items = items_of(index) if is_tuple(index) else &index
    cdef char* address = base.data
    cdef Py_ssize_t place
    cdef int axis
    if (size_of(index) if is_tuple(index) else 1) != base.ndim or address == NULL:
        return NULL
    for axis in range(base.ndim):
        if not small_int(items[axis], &place) or not -base.dims[axis] <= place < base.dims[axis]:
            return NULL
        address += (place + base.dims[axis] if place < 0 else place) * base.strides[axis]
    return address


cdef inline Py_ssize_t clamped(Py_ssize_t bound, Py_ssize_t size) noexcept:
    return max(bound + size, 0) if bound < 0 else min(bound, size)


cdef inline Py_ssize_t read_slice(
    PyObject* item, Py_ssize_t size, Py_ssize_t* start, Py_ssize_t* step
) except -1:
    """Returns its length."""
    cdef PySliceObject* bounds = <PySliceObject*>item
    cdef PyObject* none = <PyObject*>None
    cdef Py_ssize_t stop = size
    start[0], step[0] = 0, 1
    if (
        bounds.step == none
        and (bounds.start == none or small_int(bounds.start, start))
        and (bounds.stop == none or small_int(bounds.stop, &stop))
    ):
        start[0] = clamped(start[0], size)
        return max(clamped(stop, size) - start[0], 0)
    PySlice_Unpack(<object>item, start, &stop, step)
    return PySlice_AdjustIndices(size, start, &stop, step[0])


cdef inline Tensor select_rows(Tensor base, PyObject* index):
    """Whole rows that lie in one line, by an int or a slice alone. None for any other index."""
    cdef Py_ssize_t start, step = 1, count = 1, rest = 1
    cdef int axis, dropped = not is_slice(index)
    if base.ndim <= dropped or base.data == NULL:
        return None
    if not dropped and is_basic_item(index):
        count = read_slice(index, base.dims[0], &start, &step)
    elif not small_int(index, &start) or not -base.dims[0] <= start < base.dims[0]:
        return None
    if count == 0 or step != 1 or base.step == NOT_FLAT or base.size == 0:
        return None
    cdef Tensor view = new_view(base, base.ndim - dropped)
    view.dims[0], view.strides[0] = count, base.strides[0]
    for axis in range(1, base.ndim):
        view.dims[axis - dropped] = base.dims[axis]
        view.strides[axis - dropped] = base.strides[axis]
        rest *= base.dims[axis]
    view.size = count * rest
    view.step = base.step if view.size > 1 else itemsizes[base.code]
    view.data += (start + base.dims[0] if start < 0 else start) * base.strides[0]
    return view


cdef Tensor select(Operator op, Tensor base, PyObject* index, bint* is_element):
    """The view that `index` selects. `is_element`: it has an int for each axis, and no more."""
    cdef PyObject** items = items_of(index) if is_tuple(index) else &index
    cdef Py_ssize_t i, count = size_of(index) if is_tuple(index) else 1
    cdef Py_ssize_t start, step, ints = 0, slices = 0, new_axes = 0, offset = 0
    cdef int source = 0, target = 0
    for i in range(count):
        if not is_basic_item(items[i]):
            raise TypeError(
                f"{op.name} takes ints, slices of ints, None and ...: not {brief(<object>index)}"
            )
        ints += is_int(items[i])
        slices += is_slice(items[i])
        new_axes += items[i] == <PyObject*>None
    cdef Py_ssize_t ellipses = count - ints - slices - new_axes
    if ellipses > 1 or ints + slices > base.ndim or base.ndim - ints + new_axes > MAX_DIMS:
        raise index_error(op, base, ellipses, ints + slices)
    cdef Tensor view = new_view(base, base.ndim - ints + new_axes)
    for i in range(count):
        if is_int(items[i]):
            if not small_int(items[i], &start):
                start = PyNumber_AsSsize_t(<object>items[i], IndexError)
            if not -base.dims[source] <= start < base.dims[source]:
                raise IndexError(
                    f"{op.name}: index {start} is out of bounds for axis {source} "
                    f"with size {base.dims[source]}"
                )
            offset += (start + base.dims[source] if start < 0 else start) * base.strides[source]
            source += 1
        elif is_slice(items[i]):
            view.dims[target] = read_slice(items[i], base.dims[source], &start, &step)
            view.strides[target] = base.strides[source] * (step if view.dims[target] > 1 else 1)
            offset += start * base.strides[source] if view.dims[target] else 0
            source, target = source + 1, target + 1
        elif items[i] == <PyObject*>None:
            view.dims[target], view.strides[target] = 1, 0
            target += 1
        else:
            for _ in range(base.ndim - ints - slices):
                view.dims[target], view.strides[target] = base.dims[source], base.strides[source]
                source, target = source + 1, target + 1
    while source < base.ndim:
        view.dims[target], view.strides[target] = base.dims[source], base.strides[source]
        source, target = source + 1, target + 1
    finish_layout(view)
    if on_cpu(view) and view.size:
        view.data += offset
    is_element[0] = view.ndim == 0 and not ellipses
    return view


cdef object index_error(Operator op, Tensor base, Py_ssize_t ellipses, Py_ssize_t taken):
    if ellipses > 1:
        return IndexError(f"{op.name}: an index may have only one ellipsis (...)")
    if taken > base.ndim:
        return IndexError(
            f"{op.name}: too many indices, {taken}, for a tensor of shape {base.shape}"
        )
    return IndexError(f"{op.name}: the result would have more than {MAX_DIMS} dimensions")


cdef inline int copy_element(char* target, char* source, int code) except -1:
    if is_observed():
        note_copy(target, source, 1, itemsizes[code])
    if code == FLOAT64:
        memcpy(target, source, 8)
    else:
        memcpy(target, source, itemsizes[code])
    return 0


cdef object run_getitem(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef bint is_element
    cdef Tensor result, base = operand(args[0], keys)
    cdef char* element = NULL if is_slice(args[1]) else find_element(base, args[1])
    if element != NULL:
        result = allocate(keys, base.code, 0, NULL)
        copy_element(result.data, element, base.code)
        return result
    result = select_rows(base, args[1])
    if result is not None:
        return result
    result = select(op, base, args[1], &is_element)
    return converted(result, result.code, False) if is_element else result


cdef object run_setitem(Kernel _self, Operator op, Keys _keys, PyObject** args):
    cdef Item item
    cdef int code = (<Tensor>args[0]).code
    cdef char* element = find_element(<Tensor>args[0], args[1])
    if element != NULL and not is_tensor(args[2]):
        pack(<object>args[2], code, &item)
        copy_element(element, <char*>&item, code)
    elif element != NULL and (<Tensor>args[2]).code == code and (<Tensor>args[2]).ndim == 0:
        copy_element(<char*>&item, (<Tensor>args[2]).data, code)
        copy_element(element, <char*>&item, code)
    else:
        assign_selection(op, <Tensor>args[0], args[1], args[2])


cdef int assign_selection(Operator op, Tensor base, PyObject* index, PyObject* source) except -1:
    cdef bint is_element
    cdef Item item
    cdef Tensor view = select(op, base, index, &is_element)
    if not is_tensor(source):
        pack(<object>source, view.code, &item)
        return fill(view, <char*>&item)
    cdef Tensor value = <Tensor>source
    cdef int axis, extra = value.ndim - view.ndim
    for axis in range(value.ndim):
        if value.dims[axis] != 1 and (axis < extra or value.dims[axis] != view.dims[axis - extra]):
            raise ValueError(
                f"{op.name}: can't assign a value of shape {value.shape} "
                f"to a selection of shape {view.shape}"
            )
    return copy_into(view, value)


@cython.binding(False)
def selected(Operator op not None, Tensor x not None, index, _value, /):
    """The one part of x that `setitem` writes, in a list."""
    cdef bint is_element
    return [select(op, x, <PyObject*>index, &is_element)]


def getitem_derivative(grad, index):
    """Scripts read elements at every step, so this formula is compiled. It calls operators only."""
    if type(index) is tuple and only_adds_axes(<tuple>index):
        return grad[tuple([0 if item is None else item for item in <tuple>index])]
    return Addend.__new__(Addend, PyMethod_New(add_at, (index, grad)))


cdef bint only_adds_axes(tuple index) except -1:
    cdef PySliceObject* bounds
    for item in index:
        bounds = <PySliceObject*>item
        if type(item) is int:
            return False
        if type(item) is slice:
            if not bounds.start == bounds.stop == bounds.step == <PyObject*>None:
                return False
    return True


@cython.binding(False)
def add_at(tuple part not None, total, /):
    index, grad = part
    if not (<Tensor?>grad).ndim:  # or else the selection is a view as it is
        index = index if type(index) is tuple else (index,)
        index = index if ... in <tuple>index else <tuple>index + (...,)
    add_into(<Tensor?>total[index], grad)


# Resize-safe: what can warn comes after `select`, and works on its view and on a value that has
# elements.
getitem = noted(run_getitem, resize_safe=True)  # (x, index)
setitem = noted(run_setitem, resize_safe=True)  # (x, index, value)

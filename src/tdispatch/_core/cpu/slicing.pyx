"""Basic indexing: by ints, slices, None and `...`."""

from cpython.number cimport PyNumber_AsSsize_t
from cpython.object cimport PyObject
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack

from tdispatch._core.capi cimport tuple_items
from tdispatch._core.copying cimport converted, copy_into, fill
from tdispatch._core.cpu.common cimport compiled, operand
from tdispatch._core.dispatch cimport Kernel, Operator
from tdispatch._core.dtypes cimport Item, pack
from tdispatch._core.keys cimport Keys
from tdispatch._core.slots cimport is_basic_index
from tdispatch._core.tensor cimport MAX_DIMS, Tensor, finish_layout, is_tensor, new_view, on_cpu


cdef Tensor select(Operator op, Tensor base, PyObject* index, bint* is_element):
    """The view that `index` selects. `is_element`: it has an int for each axis, and no more."""
    cdef PyObject** items = &index
    cdef Py_ssize_t i, count = 1, ints = 0, slices = 0, new_axes = 0, ellipses = 0
    cdef Py_ssize_t start, stop, step, offset = 0
    cdef int source = 0, target = 0
    if not is_basic_index(<object>index):
        raise TypeError(f"{op.name} takes ints, slices of ints, None and ...: not {<object>index}")
    if type(<object>index) is tuple:
        items, count = tuple_items(<object>index), len(<tuple>index)
    for i in range(count):
        ints += type(<object>items[i]) is int
        slices += type(<object>items[i]) is slice
        new_axes += items[i] == <PyObject*>None
    ellipses = count - ints - slices - new_axes
    if ellipses > 1:
        raise IndexError(f"{op.name}: an index may have only one ellipsis (...)")
    if ints + slices > base.ndim:
        raise IndexError(
            f"{op.name}: too many indices, {ints + slices}, for a tensor of shape {base.shape}"
        )
    if base.ndim - ints + new_axes > MAX_DIMS:
        raise IndexError(f"{op.name}: the result would have more than {MAX_DIMS} dimensions")
    cdef Tensor view = new_view(base, base.ndim - ints + new_axes)
    for i in range(count):
        item = <object>items[i]
        if type(item) is int:
            start = PyNumber_AsSsize_t(item, IndexError)
            if not -base.dims[source] <= start < base.dims[source]:
                raise IndexError(
                    f"{op.name}: index {item} is out of bounds for axis {source} "
                    f"with size {base.dims[source]}"
                )
            offset += (start + base.dims[source] if start < 0 else start) * base.strides[source]
            source += 1
        elif type(item) is slice:
            PySlice_Unpack(item, &start, &stop, &step)
            view.dims[target] = PySlice_AdjustIndices(base.dims[source], &start, &stop, step)
            view.strides[target] = base.strides[source] * (step if view.dims[target] > 1 else 1)
            offset += start * base.strides[source] if view.dims[target] else 0
            source, target = source + 1, target + 1
        elif item is None:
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


cdef object run_getitem(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef bint is_element
    cdef Tensor view = select(op, operand(args[0], keys), args[1], &is_element)
    return converted(view, view.code, False) if is_element else view


cdef object run_setitem(Kernel _self, Operator op, Keys _keys, PyObject** args):
    cdef bint is_element
    cdef Item item
    cdef Tensor value, view = select(op, <Tensor>args[0], args[1], &is_element)
    cdef int axis, extra
    if not is_tensor(args[2]):
        pack(<object>args[2], view.code, &item)
        fill(view, <char*>&item)
        return None
    value = <Tensor>args[2]
    extra = value.ndim - view.ndim
    for axis in range(value.ndim):
        if value.dims[axis] != 1 and (axis < extra or value.dims[axis] != view.dims[axis - extra]):
            raise ValueError(
                f"{op.name}: can't assign a value of shape {value.shape} "
                f"to a selection of shape {view.shape}"
            )
    copy_into(view, value)
    return None


getitem = compiled(run_getitem)  # (x, index)
setitem = compiled(run_setitem)  # (x, index, value)

"""Copying elements between tensors. None of this is dispatched or recorded."""

cimport numpy as cnp

from tdispatch._core.base.capi cimport fp_clear, fp_errors
from tdispatch._core.base.dtypes cimport Cast, cast_function, itemsizes, report_fp_errors
from tdispatch._core.base.keys cimport device_of
from tdispatch._core.base.observers cimport Work, is_observed, of_thread
from tdispatch._core.tensors.noting cimport note_cast, note_line, note_walk, start_copy
from tdispatch._core.tensors.strided cimport (
    SMALL,
    InnerLoop,
    Walk,
    add_operand,
    add_tensor,
    allocate_along,
    lengthen_inner_loop,
    may_overlap,
    merge_axes,
    run_walk,
    same_elements,
    sort_axes,
    start_walk,
)
from tdispatch._core.tensors.tensor cimport NOT_FLAT, Tensor, allocate, is_strided, on_cpu
from tdispatch._core.tensors.wrapping cimport array_of, as_ndarray, from_array

cdef extern from "copying.h":
    InnerLoop copy_loop "td_copy_loop"(Py_ssize_t itemsize) nogil

cnp.import_array()


cdef int copy_line(Tensor target, char* source, Py_ssize_t step) except -1:
    cdef char* data[2]
    cdef cnp.npy_intp[2] steps = [step, target.step]
    cdef cnp.npy_intp count = target.size
    cdef InnerLoop loop = copy_loop(itemsizes[target.code])
    data[0], data[1] = source, target.data
    if is_observed():
        note_copied_line(target, data, steps)
    if count > SMALL:
        with nogil:
            loop(data, &count, steps, NULL)
    else:
        loop(data, &count, steps, NULL)
    return 0


cdef int note_copied_line(Tensor target, char** data, cnp.npy_intp* steps) except -1:
    cdef Work work
    start_copy(&work, itemsizes[target.code])
    return note_line(&work, data, target.size, <Py_ssize_t*>steps)


cdef int copy_walk(Walk* walk, Tensor target) except -1:
    """Add `target` to a walk that holds the source, and copy."""
    cdef Work work
    add_tensor(walk, target)
    sort_axes(walk)
    merge_axes(walk)
    lengthen_inner_loop(walk)
    if is_observed():
        start_copy(&work, itemsizes[target.code])
        note_walk(&work, walk)
    run_walk(walk, copy_loop(itemsizes[target.code]), NULL)
    return 0


cdef inline bint is_contiguous(Tensor tensor) noexcept:
    return tensor.step == itemsizes[tensor.code]


cdef int copy_into(Tensor target, Tensor source) except -1:
    """Assign, as NumPy does: `source` broadcasts to `target`, is cast, and may overlap it."""
    cdef Walk walk
    cdef Cast cast = cast_function(source.code, target.code)
    cdef int errors
    if not on_cpu(target) or target.size == 0 or same_elements(target, source):
        return 0
    if source.size == 0 or not on_cpu(source):
        raise ValueError(f"a result of shape {source.shape} can't be written to {target.shape}")
    cdef bint observed = is_observed()
    if observed:
        of_thread().touch(target)
        of_thread().touch(source)
    if (target.size > SMALL and not observed) or (source.code != target.code and cast == NULL):
        return cnp.PyArray_CopyInto(as_ndarray(target), as_ndarray(source))
    if may_overlap(target, source) or (source.code != target.code and not is_contiguous(source)):
        source = converted(source, source.code, False)
    if source.code != target.code:
        if source.size == target.size and is_contiguous(target):
            if observed:
                note_cast(target.data, target.code, source.data, source.code, target.size)
            fp_clear()
            cast(source.data, target.data, target.size, NULL, NULL)
            errors = fp_errors()
            return report_fp_errors("cast", errors) if errors else 0
        source = converted(source, target.code, False)
    if source.size == target.size and source.step != NOT_FLAT and target.step != NOT_FLAT:
        copy_line(target, source.data, source.step)
    else:
        start_walk(&walk, target.ndim, target.dims)
        add_tensor(&walk, source)
        copy_walk(&walk, target)
    return 0


cdef int fill(Tensor target, char* item) except -1:
    """Set every element to `item`, which has the target's dtype."""
    cdef Walk walk
    if not on_cpu(target) or target.size == 0:
        return 0
    if target.step != NOT_FLAT:
        copy_line(target, item, 0)
    else:
        start_walk(&walk, target.ndim, target.dims)
        add_operand(&walk, item, 0, NULL, NULL)
        copy_walk(&walk, target)
    return 0


cdef Tensor converted(Tensor tensor, int code, bint keep_layout):
    """A copy of a CPU or meta tensor with this dtype, in its own order of axes or in C order."""
    cdef Walk walk
    cdef Tensor copy
    if keep_layout and tensor.step == NOT_FLAT:
        start_walk(&walk, tensor.ndim, tensor.dims)
        add_tensor(&walk, tensor)
        sort_axes(&walk)
        copy = allocate_along(&walk, tensor.keys, code, tensor.ndim, tensor.dims)
    else:
        copy = allocate(tensor.keys, code, tensor.ndim, tensor.dims)
    copy_into(copy, tensor)
    return copy


cpdef Tensor clone(Tensor tensor):
    """A copy on the same device, without history."""
    if tensor is None:
        raise TypeError("expected a Tensor, got None")
    if not on_cpu(tensor) and is_observed():
        return <Tensor>of_thread().call(clone, (tensor,), False)
    if is_strided(tensor.keys):
        return converted(tensor, tensor.code, True)
    return from_array(tensor.keys, device_of(tensor.keys).backend.copy(array_of(tensor)))


cdef int assign(Tensor target, Tensor source) except -1:
    """`copy_into` for two tensors of one shape on any one device."""
    if is_strided(target.keys):
        return copy_into(target, source)
    device_of(target.keys).backend.assign(target, array_of(source))
    return 0

"""Copying elements between tensors. None of this is dispatched or recorded."""

cimport numpy as cnp

from tdispatch._core.base.capi cimport fp_clear, fp_errors
from tdispatch._core.base.dtypes cimport UINT8, Cast, cast_function, itemsizes, report_fp_errors
from tdispatch._core.base.keys cimport device_of
from tdispatch._core.base.observers cimport Work, is_observed, of_thread
from tdispatch._core.tensors.batched cimport batched, live_level
from tdispatch._core.tensors.chains cimport run_on_walk
from tdispatch._core.tensors.noting cimport note_cast, start_cast, start_copy
from tdispatch._core.tensors.strided cimport (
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
from tdispatch._core.tensors.tensor cimport (
    NOT_FLAT,
    Tensor,
    allocate,
    is_batched,
    is_contiguous,
    is_strided,
    on_cpu,
)
from tdispatch._core.tensors.wrapping cimport array_of, as_ndarray, from_array
from tdispatch._core.threads.sweeps cimport SMALL, SWEEP_AXES, run_work

cdef extern from "copying.h":
    InnerLoop copy_loop "td_copy_loop"(Py_ssize_t itemsize) nogil

cnp.import_array()


cdef int copy_line(Tensor target, char* source, Py_ssize_t step) except -1:
    cdef char* data[2]
    cdef cnp.npy_intp[2] steps = [step, target.step]
    cdef cnp.npy_intp count = target.size
    data[0], data[1] = source, target.data
    if count > SMALL or is_observed():
        return copy_line_as_work(target, data, steps)
    copy_loop(itemsizes[target.code])(data, &count, steps, NULL)
    return 0


cdef int copy_line_as_work(Tensor target, char** data, cnp.npy_intp* steps) except -1:
    cdef Work work
    start_copy(&work, itemsizes[target.code])
    work.sizes[0], work.steps[0], work.steps[1] = target.size, steps[0], steps[1]
    return run_work(&work, data)


cdef int copy_walk(Walk* walk, Tensor target, int code) except -1:
    """Add `target` to a walk that holds the source, whose dtype is `code`, and copy."""
    cdef Work work
    cdef int errors
    add_tensor(walk, target)
    sort_axes(walk)
    merge_axes(walk)
    if target.size <= SMALL or walk.ndim > SWEEP_AXES:
        lengthen_inner_loop(walk)
    if target.size <= SMALL and not is_observed():
        run_walk(walk, copy_loop(itemsizes[code]), NULL)
        return 0
    if code == target.code:
        start_copy(&work, itemsizes[code])
    else:
        start_cast(&work, code, target.code, 0)
    errors = run_on_walk(&work, walk)
    return report_fp_errors("cast", errors) if errors else 0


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
    cdef bint is_large = target.size > SMALL and not observed
    if may_overlap(target, source):
        if is_large and is_shift(target, source):
            return cnp.PyArray_CopyInto(as_ndarray(target), as_ndarray(source))
        source = converted(source, source.code, False)
    if (source.code != target.code and cast == NULL) or (is_large and target.ndim > SWEEP_AXES):
        return cnp.PyArray_CopyInto(as_ndarray(target), as_ndarray(source))
    cdef bint casts_small = source.code != target.code and target.size <= SMALL
    if casts_small and not is_contiguous(source):
        source = converted(source, source.code, False)
    if casts_small or (source.code != target.code and source.size < target.size):
        if source.size == target.size and is_contiguous(target):
            if observed:
                note_cast(target.data, target.code, source.data, source.code, target.size)
            fp_clear()
            cast(source.data, target.data, target.size, NULL, NULL)
            errors = fp_errors()
            return report_fp_errors("cast", errors) if errors else 0
        source = converted(source, target.code, False)
    if source.code == target.code and source.size == target.size and (
        source.step != NOT_FLAT and target.step != NOT_FLAT
    ):
        copy_line(target, source.data, source.step)
    else:
        start_walk(&walk, target.ndim, target.dims)
        add_tensor(&walk, source)
        copy_walk(&walk, target, source.code)
    return 0


cdef inline bint is_shift(Tensor target, Tensor source) noexcept:
    """NumPy moves such a vector in place. It tries that with unequal steps too, and spoils it."""
    return (
        target.ndim == source.ndim == 1 and target.size == source.size
        and target.step == source.step and target.code == source.code
    )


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
        copy_walk(&walk, target, target.code)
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


cdef Tensor copy_of_bytes(char* start, Py_ssize_t count):
    """As a vector of them, which is aligned as they are."""
    cdef Py_ssize_t padding = <size_t>start % 16, size = padding + count
    cdef Tensor copy = allocate(0, UINT8, 1, &size)
    copy.data, copy.dims[0], copy.size = copy.data + padding, count, count
    if count:
        copy_line(copy, start, 1)
    return copy


cpdef Tensor clone(Tensor tensor):
    """A copy on the same device, without history."""
    if tensor is None:
        raise TypeError("expected a Tensor, got None")
    cdef Tensor copy
    if is_batched(tensor):
        copy = batched(clone(<Tensor>tensor.wrapped), live_level(tensor))
        copy.storage.is_uniform = tensor.storage.is_uniform
        return copy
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

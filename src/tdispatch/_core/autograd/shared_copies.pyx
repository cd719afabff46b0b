"""Copies that keep values for backward, made once however many calls need the same elements."""

cimport cython
cimport numpy as cnp
from libc.string cimport memcmp

from weakref import WeakValueDictionary

from tdispatch._core.base.observers import unobserved

from tdispatch._core.autograd.footprints cimport Span, extent_of
from tdispatch._core.autograd.view_chains cimport follow, path_of, root_of
from tdispatch._core.base.capi cimport enter_recursion, leave_recursion
from tdispatch._core.base.dtypes cimport UINT8, itemsizes
from tdispatch._core.base.observers cimport is_observed, of_thread
from tdispatch._core.tensors.copying cimport clone, copy_into, copy_of_bytes
from tdispatch._core.tensors.storage cimport Storage
from tdispatch._core.tensors.strided cimport (
    Walk,
    add_tensor,
    extent,
    merge_axes,
    run_walk,
    sort_axes,
    start_walk,
)
from tdispatch._core.tensors.tensor cimport alias, allocate, is_strided, on_cpu, shape_tuple

cnp.import_array()

cdef enum:
    WORTH_SHARING = 1024  # bytes; a smaller copy takes about as much as its node
    MOST_OWNERS = 6

cdef struct Comparison:
    Py_ssize_t itemsize
    bint differs

cdef object originals = WeakValueDictionary()  # by address and size
cdef object latest = WeakValueDictionary()  # by `place_of` what was copied, or by its Original's id


@cython.final
cdef class Original:
    """The memory of an ndarray that operands are cut from."""


@cython.final
@cython.no_gc
cdef class Snapshot:
    """A copy that later calls can find, for as long as a saved value holds this."""

    def __dealloc__(self):
        if self.original is not None:
            self.original.copied = max(self.original.copied - self.counted, 0)


cdef tuple place_of(Tensor tensor):
    return <size_t>tensor.data, tensor.code, tensor.shape, shape_tuple(tensor.ndim, tensor.strides)


cdef void compare_line(
    char** data, cnp.npy_intp* count, cnp.npy_intp* steps, void* state
) noexcept nogil:
    cdef Comparison* comparison = <Comparison*>state
    cdef Py_ssize_t i, size = comparison.itemsize
    if comparison.differs:
        return
    if steps[0] == steps[1] == size:
        comparison.differs = memcmp(data[0], data[1], count[0] * size) != 0
        return
    for i in range(count[0]):
        if memcmp(data[0] + i * steps[0], data[1] + i * steps[1], size):
            comparison.differs = True
            return


cdef bint same_bits(Tensor first, Tensor second) noexcept:
    cdef Walk walk
    cdef Comparison comparison = Comparison(itemsizes[first.code], False)
    start_walk(&walk, first.ndim, first.dims)
    add_tensor(&walk, first)
    add_tensor(&walk, second)
    sort_axes(&walk)
    merge_axes(&walk)
    run_walk(&walk, compare_line, &comparison)
    return not comparison.differs


cdef Original original_of(Tensor tensor):
    """All of the array that the tensor is a slice of, if that is one piece of memory."""
    cdef Original original = Original.__new__(Original)
    cdef Storage storage = tensor.storage
    cdef char* start = storage.start
    cdef Py_ssize_t nbytes = storage.nbytes
    original.start, original.nbytes = start, nbytes
    owner = None if storage.is_block else storage.owner
    for _ in range(MOST_OWNERS):  # `sliding_window_view` puts an object of its own between two
        if type(owner) is Storage:
            start, nbytes = (<Storage>owner).start, (<Storage>owner).nbytes
        elif isinstance(owner, cnp.ndarray) and cnp.PyArray_ISONESEGMENT(owner):
            start, nbytes = cnp.PyArray_BYTES(owner), cnp.PyArray_NBYTES(owner)
        if 0 <= original.start - start <= nbytes - original.nbytes:
            original.start, original.nbytes = start, nbytes
        owner = getattr(owner, "base", None)
    return originals.setdefault((<size_t>original.start, original.nbytes), original)


cdef Tensor moved(Tensor tensor, char* start, Tensor copy):
    """The same view of a copy of the bytes from `start` on."""
    cdef Tensor view = alias(tensor)
    view.data, view.storage = copy.data + (tensor.data - start), copy.storage
    return view


cdef tuple snapshot(Tensor tensor):
    """A copy of memory that can change unseen, and what must be held for later calls to share it.

    They do if their bits are the same. Once the slices of one array have been copied for as many
    bytes as it has, as by `k[:i]` in a loop, all of it is copied for the next ones to share.
    """
    if not on_cpu(tensor) or tensor.size * itemsizes[tensor.code] < WORTH_SHARING:
        return clone(tensor), None
    if is_observed():
        return observed_snapshot(tensor)
    key = place_of(tensor)
    cdef Snapshot found = latest.get(key)
    if found is not None and same_bits(found.copy, tensor):
        return alias(found.copy), found
    cdef Original original = original_of(tensor)
    found = latest.get(id(original))
    if found is not None and same_bits(moved(tensor, original.start, found.copy), tensor):
        return moved(tensor, original.start, found.copy), found
    found = Snapshot.__new__(Snapshot)
    found.original = original
    if original.copied < original.nbytes or tensor.size * itemsizes[tensor.code] >= original.nbytes:
        found.copy = clone(tensor)
        found.counted = found.copy.storage.nbytes
        original.copied += found.counted
        latest[key] = found
        return alias(found.copy), found
    found.copy, original.copied = copy_of_bytes(original.start, original.nbytes), 0
    latest[id(original)] = found
    return moved(tensor, original.start, found.copy), found


cdef tuple observed_snapshot(Tensor tensor):
    """Equal bits may be chance, so an observed copy is shared only if nothing was written since.

    It has the strides of the one that a plain call would get, since those decide how BLAS sums.
    """
    cdef Tensor model, copy
    cdef char* low
    cdef char* high
    cdef Py_ssize_t size
    model, shared = unobserved(lambda: snapshot(tensor))
    key = of_thread().stamp(tensor), place_of(tensor), shape_tuple(model.ndim, model.strides)
    cdef Snapshot found = latest.get(key)
    if found is None:
        low, high = extent(model)
        size = high - low
        found = latest[key] = Snapshot.__new__(Snapshot)
        copy = allocate(0, UINT8, 1, &size)
        found.copy = moved(model, low, copy)
        copy_into(found.copy, tensor)
    return alias(found.copy), (shared, found)


cdef object with_arrays_copied(object value):
    """For an argument of any type. A list, tuple or dict without arrays stays the same object."""
    if type(value) is Tensor:
        return clone(<Tensor>value)
    if isinstance(value, cnp.ndarray):
        return value.copy("K")
    if type(value) not in (tuple, list, dict):
        return value
    cdef list items = list(value.values() if type(value) is dict else value)
    enter_recursion()
    try:
        copies = [with_arrays_copied(item) for item in items]
    finally:
        leave_recursion()
    if all([copy is item for copy, item in zip(copies, items)]):
        return value
    return type(value)(zip(value, copies) if type(value) is dict else copies)


cdef list copies_of(list tensors):
    """For tensors on one storage. Together the copies are no larger than that storage."""
    cdef Tensor first = <Tensor>tensors[0]
    if len(tensors) == 1 or (is_strided(first.keys) and not on_cpu(first)):
        return [clone(<Tensor>tensor) for tensor in tensors]
    return copies_on_cpu(tensors) if on_cpu(first) else copies_by_root(tensors)


cdef list copies_on_cpu(list tensors):
    cdef Tensor tensor
    cdef Span span, whole = extent_of(<Tensor>tensors[0])
    cdef list places = [place_of(tensor) for tensor in tensors]
    cdef dict distinct = dict(zip(places, tensors))
    cdef double apart = 0
    for tensor in distinct.values():
        span = extent_of(tensor)
        whole.low, whole.high = min(whole.low, span.low), max(whole.high, span.high)
        apart += <double>tensor.size * itemsizes[tensor.code]
    if apart <= whole.high - whole.low:
        distinct = {place: clone(tensor) for place, tensor in distinct.items()}
        return [alias(<Tensor>distinct[place]) for place in places]
    cdef char* start = tensor.storage.start + whole.low
    if is_observed():
        for tensor in tensors:
            of_thread().touch(tensor)
    cdef Tensor copy = copy_of_bytes(start, whole.high - whole.low)
    return [moved(tensor, start, copy) for tensor in tensors]


cdef list copies_by_root(list tensors):
    """Without addresses: views that add up to more than their root are taken from its copy."""
    cdef Tensor tensor, root
    cdef dict sizes = {}, roots = {}
    cdef list copies = []
    for tensor in tensors:
        key = id(root_of(tensor))
        sizes[key] = sizes.get(key, 0) + tensor.size
    for tensor in tensors:
        root = root_of(tensor)
        if sizes[id(root)] <= root.size:
            copies.append(clone(tensor))
            continue
        if id(root) not in roots:
            roots[id(root)] = clone(root)
        copies.append(alias(follow(<Tensor>roots[id(root)], path_of(tensor))))
    return copies

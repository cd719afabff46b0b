# cython: boundscheck=False, wraparound=False
"""All that a run can depend on in its input tensors, but for their values, as integers."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy

from tdispatch._core.autograd.graph cimport Leaf, Node
from tdispatch._core.autograd.view_chains cimport root_of
from tdispatch._core.base.keys cimport AUTOGRAD
from tdispatch._core.tensors.strided cimport extent
from tdispatch._core.tensors.tensor cimport keys_of, on_cpu

cdef enum:
    FEW = 8


cdef int grow(Words* words, Py_ssize_t more) except -1:
    cdef Py_ssize_t room = 2 * (words.count + more)
    cdef int64_t* items = <int64_t*>PyMem_Malloc(room * sizeof(int64_t))
    if items == NULL:
        raise MemoryError
    memcpy(items, words.items, words.count * sizeof(int64_t))
    free_words(words)
    words.items, words.room = items, room
    return 0


cdef void free_words(Words* words) noexcept:
    if words.items != words.inline_items:
        PyMem_Free(words.items)


cdef bytes bytes_of(Words* words):
    return PyBytes_FromStringAndSize(<char*>words.items, words.count * sizeof(int64_t))


cdef bint are_words(Words* words, bytes stored) noexcept:
    cdef Py_ssize_t size = words.count * sizeof(int64_t)
    return len(stored) == size and memcmp(PyBytes_AS_STRING(stored), words.items, size) == 0


cdef int history_of(Tensor tensor) noexcept:
    """0 if it requires no grad, 1 for a bare leaf, 2 if a gradient would go on from it."""
    if not keys_of(tensor) & AUTOGRAD:
        return 0
    return 1 if type(tensor.node) is Leaf and not (<Node>tensor.node).hooks else 2


cdef int add_input(Words* words, list inputs, Tensor tensor) except -1:
    """Describe a tensor, and list it. Its `.grad` follows it, since the function may read that."""
    cdef Tensor grad = None if tensor.leaf is None else (<Leaf>tensor.leaf).grad
    add_layout(words, tensor, grad is not None)
    inputs.append(tensor)
    if grad is not None:
        add_layout(words, grad, False)
        inputs.append(grad)
    return 0


cdef inline int add_layout(Words* words, Tensor tensor, bint has_grad) except -1:
    cdef int axis
    if words.count + 2 + 2 * tensor.ndim > words.room:
        grow(words, 2 + 2 * tensor.ndim)
    cdef int64_t* items = words.items + words.count
    items[0] = (
        tensor.ndim | tensor.code << 8 | history_of(tensor) << 16 | has_grad << 18
        | (tensor.read_only != 0) << 19 | (tensor.storage.guards != 0) << 20
        | (tensor.storage.borrowed != 0) << 21 | (tensor.storage.was_number != 0) << 22
    )
    items[1] = keys_of(tensor)
    for axis in range(tensor.ndim):
        items[2 + 2 * axis], items[3 + 2 * axis] = tensor.dims[axis], tensor.strides[axis]
    words.count += 2 + 2 * tensor.ndim
    return 0


cdef Extent extent_of_input(Tensor tensor, Py_ssize_t position) noexcept:
    """Where there are no bytes to overlap, the object that two tensors would share stands in."""
    cdef Extent found = Extent(<char*><void*>tensor, NULL, position)
    if on_cpu(tensor) and tensor.size:
        found.low, found.high = extent(tensor)
        return found
    if not on_cpu(tensor):
        found.low = <char*><void*>tensor.storage
    found.high = found.low + 1
    return found


cdef int by_address(const void* first, const void* second) noexcept nogil:
    cdef const Extent* a = <const Extent*>first
    cdef const Extent* b = <const Extent*>second
    if a.low != b.low:
        return -1 if a.low < b.low else 1
    return -1 if a.input < b.input else 1


cdef int add_overlaps(Words* words, list inputs) except -1:
    """Nothing if the inputs are all apart. Else how each lies to the others that it overlaps."""
    cdef Extent[FEW] few
    cdef Py_ssize_t i, j, count = len(inputs)
    cdef bint overlaps = count > FEW
    for i in range(0 if overlaps else count):
        few[i] = extent_of_input(<Tensor>inputs[i], i)
        for j in range(i):
            overlaps |= few[i].low < few[j].high and few[j].low < few[i].high
    if not overlaps:
        return 0
    for group in groups_of(inputs, 2):
        add_group(words, inputs, group)
    return 0


cdef int add_group(Words* words, list inputs, list group) except -1:
    cdef Tensor tensor, first = <Tensor>inputs[group[0]]
    cdef dict objects = {}
    add_word(words, -len(group))
    for position in group:
        tensor = <Tensor>inputs[position]
        add_word(words, position)
        add_word(words, tensor.data - first.data if tensor.size else 0)
        add_word(words, objects.setdefault(id(tensor), position))
        add_word(words, objects.setdefault(id(tensor.storage), position))
    return 0


cpdef list groups_of(list inputs, Py_ssize_t least):
    """The positions of the inputs whose extents hang together, in groups of at `least` so many."""
    cdef Py_ssize_t i, first = 0, count = len(inputs)
    cdef char* high = NULL
    cdef list groups = []
    cdef Extent* extents = <Extent*>PyMem_Malloc(count * sizeof(Extent))
    if extents == NULL:
        raise MemoryError
    try:
        for i in range(count):
            extents[i] = extent_of_input(<Tensor?>inputs[i], i)
        qsort(extents, count, sizeof(Extent), by_address)
        for i in range(count):
            high = max(high, extents[i].high)
            if i + 1 == count or extents[i + 1].low >= high:
                if i + 1 - first >= least:
                    groups.append(sorted([extents[j].input for j in range(first, i + 1)]))
                first = i + 1
    finally:
        PyMem_Free(extents)
    groups.sort()
    return groups


def history_marks(Tensor tensor not None):
    """What changes if a run fills an outside tensor's `.grad`, or gives it a history or a hook."""
    cdef Leaf leaf = <Leaf>tensor.leaf
    cdef Node node = <Node>tensor.node
    return (
        None if leaf is None else leaf.grad, root_of(tensor).node, history_of(tensor) > 0,
        tensor.size > 0, leaf is not None and leaf.active,
        len(node.hooks or ()) if node is not None else 0,
    )

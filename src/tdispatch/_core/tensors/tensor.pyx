"""The Tensor: a data pointer, a shape, strides and a dtype of its own, on a shared Storage.

Only its layout and lifetime are here. Its methods and Python operators are filled in through
`protocols.slots`, from `operators.tensor`.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from tdispatch._core.base import upcalls
from tdispatch._core.base.messages import brief

from tdispatch._core.base.capi cimport (
    CYTHON_USE_FREELISTS,
    PyObject_GC_UnTrack,
    clear_weakrefs,
    destructor,
    is_tuple,
    items_of,
    likely,
    refcount,
    rename_type,
    revive,
    size_of,
    small_int,
    swap_dealloc,
    unlikely,
)
from tdispatch._core.base.dtypes cimport dtypes, itemsizes
from tdispatch._core.base.keys cimport BACKEND, CPU_ID, GRAD_KEYS, device_id, device_of
from tdispatch._core.base.observers cimport is_observed, of_thread
from tdispatch._core.tensors.storage cimport INLINE_BYTES, REUSED_BYTES, births, new_storage

cdef extern from "Python.h":
    bint PyGC_Disable()
    bint PyGC_Enable()

cdef enum:
    FREELIST = 2048
    SIZES = REUSED_BYTES // INLINE_BYTES
    SAFE_SIZE = 1 << 14  # an item's size times INLINE_DIMS such sizes fits in 64 bits

cdef struct Freelist:
    int count, room
    PyObject* tensors[FREELIST]

# Freed tensors, kept for reuse: without a storage, and by size with a small one of their own.
cdef PyObject* free_headers[FREELIST]
cdef int header_count = 0
cdef Freelist freelists[SIZES]
cdef Storage NOTHING = new_storage(0, False)


@cython.final
@cython.no_gc_clear  # `data` must stay valid; any cycle also runs through a node or a container
cdef class Tensor:
    """An array on some device, whose operations are dispatched. Make one with `asarray`.

    `ndim` counts its axes and `size` its elements.
    """

    def __cinit__(self):
        # An empty vector, so that even `Tensor.__new__(Tensor)` is safe to use.
        self.dims, self.strides = self.inline_dims, self.inline_dims + INLINE_DIMS
        self.keys, self.ndim = BACKEND, 1
        self.storage, self.data = NOTHING, NOTHING.start

    def __init__(self, *_args, **_kwargs):
        raise TypeError("a Tensor is made by tdispatch.asarray(obj), not by calling its class")

    @property
    def shape(self):
        """The size of each axis. Setting it reshapes a tensor that nothing else refers to."""
        return shape_tuple(self.ndim, self.dims)

    @shape.setter
    def shape(self, sizes):
        check_unshared(self)
        twin = alias(self)
        if self.view is not None:  # the reshaped view needs a base that keeps the old shape
            track(twin)
            twin.view, twin.seen, twin.until_pruned = self.view, self.seen, self.until_pruned
        cdef Tensor reshaped = <Tensor?>upcalls.reshape(twin, sizes, copy=False)
        check_unshared(self)
        take_shape(self, reshaped)

    @property
    def dtype(self):
        """The elements' type, as a NumPy dtype."""
        return dtypes[self.code]

    @property
    def device(self):
        """Where the data is."""
        return device_of(self.keys)

    def __len__(self):
        if self.ndim == 0:
            raise TypeError("len() of a 0-d tensor")
        return self.dims[0]


cdef inline Freelist* freelist_for(Tensor tensor) noexcept:
    """NULL unless its storage is as a new small one would be, and has no other holder."""
    if not (
        refcount(<PyObject*>tensor.storage) == 1 and tensor.storage is not None
        and tensor.storage.rebound is None and tensor.storage.leaf_views is None
        and tensor.storage.level is None and not tensor.storage.borrowed
        and not tensor.storage.is_picked
    ):
        return NULL
    if likely(tensor.storage.start == <char*>tensor.storage.small):
        return freelists
    if tensor.storage.allocation != NULL and tensor.storage.nbytes <= REUSED_BYTES:
        return freelists + <size_t>(tensor.storage.nbytes - 1) // INLINE_BYTES
    return NULL


cdef void release(PyObject* self) noexcept:
    """The Tensor's tp_dealloc: empties the object and keeps it for `new_header`."""
    global header_count
    cdef Freelist* kept
    PyObject_GC_UnTrack(self)
    clear_weakrefs(self)
    if (<Tensor>self).dims != (<Tensor>self).inline_dims:
        PyMem_Free((<Tensor>self).dims)
    if (<Tensor>self).wrapped is not None:
        (<Tensor>self).wrapped = None
    if (<Tensor>self).node is not None or (<Tensor>self).leaf is not None:
        (<Tensor>self).node = (<Tensor>self).leaf = None
    if (<Tensor>self).view is not None:
        (<Tensor>self).view = None  # a tuple, whose own guard frees a long chain without recursion
    elif CYTHON_USE_FREELISTS:
        kept = freelist_for(<Tensor>self)
        if kept != NULL and kept.count < kept.room:
            kept.tensors[kept.count] = self
            kept.count += 1
            return
    (<Tensor>self).storage = None
    if CYTHON_USE_FREELISTS and header_count < FREELIST:
        free_headers[header_count] = self
        header_count += 1
    else:
        deallocate(self)


cdef destructor deallocate = swap_dealloc(Tensor, release)
rename_type(Tensor, "tdispatch.Tensor")


cdef void keep_storages(bint keeps) noexcept:
    """Whether a freed tensor's storage may serve the next. Not while any thread is observed.

    So a storage's serial names one piece of memory, and `allocate` need not ask for an observer.
    """
    cdef Freelist* kept
    cdef int size
    for size in range(SIZES):
        kept = &freelists[size]
        kept.room = FREELIST // (size + 1) if keeps else 0
        while kept.count > kept.room:
            kept.count -= 1
            (<Tensor>kept.tensors[kept.count]).storage = None
            deallocate(kept.tensors[kept.count])


keep_storages(True)


cdef inline int make_room(Tensor tensor, int ndim) except -1:
    """Point `dims` and `strides` at room for `ndim` axes. What they pointed at is not freed."""
    cdef Py_ssize_t* room = tensor.inline_dims
    if ndim > INLINE_DIMS:
        if ndim > MAX_DIMS:
            raise ValueError(f"a tensor has at most {MAX_DIMS} dimensions, got {ndim}")
        room = <Py_ssize_t*>PyMem_Malloc(2 * ndim * sizeof(Py_ssize_t))
        if room == NULL:
            raise MemoryError
    tensor.dims, tensor.strides, tensor.ndim = room, room + max(ndim, INLINE_DIMS), ndim
    return 0


cdef Tensor untracked():
    """A new object. The collector waits: a finalizer could resize the tensor being copied."""
    cdef bint collects = PyGC_Disable()
    try:
        tensor = Tensor.__new__(Tensor)
    finally:
        if collects:
            PyGC_Enable()
    PyObject_GC_UnTrack(<void*>tensor)
    return tensor


cdef inline Tensor header(Keys keys, int code, int ndim):
    """A tensor on the device of `keys`, whose storage and layout the caller must fill in."""
    global header_count
    cdef Tensor tensor
    if header_count:
        header_count -= 1
        tensor = <Tensor>revive(free_headers[header_count])
    else:
        tensor = untracked()
    tensor.dims, tensor.strides = tensor.inline_dims, tensor.inline_dims + INLINE_DIMS
    tensor.keys, tensor.code, tensor.ndim = keys & DEVICE_BITS | BACKEND, code, ndim
    tensor.data, tensor.read_only = NULL, False
    if ndim > INLINE_DIMS:
        make_room(tensor, ndim)
    return tensor


cdef Tensor new_header(Keys keys, int code, int ndim):
    return header(keys, code, ndim)


cdef Tensor allocate(Keys keys, int code, int ndim, const Py_ssize_t* dims, bint zeroed=False):
    """A contiguous tensor. It has memory only if it is on the CPU."""
    global births
    cdef int64_t stride = itemsizes[code], size = 1
    cdef int axis
    cdef Freelist* kept = freelists
    if not kept.count or ndim > INLINE_DIMS:
        return allocate_anew(keys, code, ndim, dims, zeroed)
    cdef PyObject* small = kept.tensors[kept.count - 1]
    cdef Py_ssize_t* room = (<Tensor>small).inline_dims
    for axis in range(ndim - 1, -1, -1):
        if unlikely(<size_t>dims[axis] - 1 >= SAFE_SIZE):
            return allocate_anew(keys, code, ndim, dims, zeroed)
        room[axis], room[INLINE_DIMS + axis] = dims[axis], stride
        stride, size = stride * dims[axis], size * dims[axis]
    if stride > INLINE_BYTES and device_id(keys) == CPU_ID:
        if stride > REUSED_BYTES or zeroed:
            return allocate_anew(keys, code, ndim, dims, zeroed)
        kept += <size_t>(stride - 1) // INLINE_BYTES
        if not kept.count:
            return allocate_anew(keys, code, ndim, dims, zeroed)
        small = kept.tensors[kept.count - 1]
        for axis in range(ndim):  # one by one, as they were just stored
            (<Tensor>small).inline_dims[axis] = room[axis]
            (<Tensor>small).inline_dims[INLINE_DIMS + axis] = room[INLINE_DIMS + axis]
        room = (<Tensor>small).inline_dims
    kept.count -= 1
    cdef Tensor tensor = <Tensor>revive(small)
    tensor.dims, tensor.strides, tensor.ndim = room, room + INLINE_DIMS, ndim
    tensor.keys, tensor.code, tensor.read_only = keys & DEVICE_BITS | BACKEND, code, False
    tensor.size, tensor.step = size, itemsizes[code]
    births += 1
    tensor.storage.born = births
    tensor.storage.is_exposed = tensor.storage.is_taped = False
    if unlikely(device_id(keys) != CPU_ID):
        tensor.data, tensor.storage.nbytes = NULL, 0
        return tensor
    tensor.data, tensor.storage.nbytes = tensor.storage.start, stride
    if zeroed:
        memset(tensor.data, 0, INLINE_BYTES)
    return tensor


cdef Tensor allocate_anew(Keys keys, int code, int ndim, const Py_ssize_t* dims, bint zeroed):
    cdef Tensor tensor = new_header(keys, code, ndim)
    cdef Py_ssize_t stride = itemsizes[code], size = 1, dim
    cdef int axis
    for axis in range(ndim - 1, -1, -1):
        dim = tensor.dims[axis] = dims[axis]
        tensor.strides[axis] = stride
        if dim < 0:
            raise ValueError(f"negative size in shape {shape_tuple(ndim, dims)}")
        if dim > 1:
            if (stride | dim) >> 31 and stride > PY_SSIZE_T_MAX // dim:
                raise ValueError(f"shape {shape_tuple(ndim, dims)} is too big for a tensor")
            stride *= dim
        size *= dim
    tensor.size, tensor.step = size, itemsizes[code]
    if on_cpu(tensor):
        tensor.storage = new_storage(size * tensor.step, zeroed)
        tensor.data = tensor.storage.start
        if is_observed():
            of_thread().allocated(tensor, zeroed)
    else:
        tensor.storage = new_storage(0, False)
    return tensor


cdef Tensor new_view(Tensor base, int ndim):
    """A tensor on `base`'s storage. The caller fills in dims and strides, then `finish_layout`."""
    cdef Tensor view = header(base.keys, base.code, ndim)
    view.storage, view.data, view.read_only = base.storage, base.data, base.read_only
    return view


cdef void finish_layout(Tensor tensor) noexcept:
    """Work out `size` and `step` from dims and strides."""
    cdef Py_ssize_t size = 1, step = itemsizes[tensor.code]
    cdef int axis
    for axis in range(tensor.ndim - 1, -1, -1):
        if tensor.dims[axis] == 1:
            continue
        if size == 1:
            step = tensor.strides[axis]
        elif step != NOT_FLAT and tensor.strides[axis] != step * size:
            step = NOT_FLAT
        size *= tensor.dims[axis]
    tensor.size, tensor.step = size, step if size else itemsizes[tensor.code]


cdef inline void copy_layout(Tensor target, Tensor source) noexcept:
    memcpy(target.dims, source.dims, source.ndim * sizeof(Py_ssize_t))
    memcpy(target.strides, source.strides, source.ndim * sizeof(Py_ssize_t))
    target.size, target.step = source.size, source.step
    if not is_strided(source.keys):
        track(target)
        target.wrapped = source.wrapped


cdef Tensor alias(Tensor tensor):
    """Another Tensor for the same elements, with no history and no base."""
    cdef Tensor other
    if is_batched(tensor):
        values = alias(<Tensor>tensor.wrapped)
        other = new_view(tensor, tensor.ndim)
        copy_layout(other, tensor)
        other.keys, other.wrapped = other.keys | BATCHED, values
        return other
    if not on_cpu(tensor) and is_observed():  # such a tensor has no address to be known by
        return <Tensor>of_thread().call(detached, (tensor,), False)
    other = new_view(tensor, tensor.ndim)
    copy_layout(other, tensor)
    return other


def detached(Tensor tensor not None):
    return alias(tensor)


cdef int become(Tensor tensor, Tensor other) except -1:
    """Resize: give a tensor that has no elements the layout and storage of `other`.

    No tensor that has elements is ever moved, so a pointer to one stays valid while it lives.
    """
    # Freeing these can run Python code, which must not see the tensor half changed.
    _kept = (tensor.storage, tensor.wrapped, tensor.view, tensor.leaf)
    cdef Py_ssize_t* old = tensor.dims
    if tensor.size or tensor.node is not None:
        raise ValueError("`out` was changed by other code while this call was about to resize it")
    make_room(tensor, other.ndim)
    if old != tensor.inline_dims:
        PyMem_Free(old)
    tensor.wrapped = tensor.view = tensor.leaf = None
    tensor.storage, tensor.data = other.storage, other.data
    copy_layout(tensor, other)
    return 0


cdef int check_unshared(Tensor tensor) except -1:
    """Views, saved values and running kernels all count on a tensor's shape. Each holds it.

    One reference is the caller's variable and one its stack's. Python 3.14 may spare the second,
    but a view holds its base twice, and saved values are listed on the storage.
    """
    if not on_cpu(tensor) or requires_grad(tensor) or tensor.leaf is not None:
        why = "has a gradient, is batched or is not on the CPU"
    elif refcount(<PyObject*>tensor) > 2 or tensor.storage.saved or tensor.storage.is_taped:
        why = "has views, or another name, or was saved for backward"
    else:
        return 0
    raise AttributeError(f"can't set the shape of a tensor that {why}. Use x = x.reshape(...)")


cdef int take_shape(Tensor tensor, Tensor view) except -1:
    """`view` has the same elements in the same order."""
    _kept = (tensor.wrapped, tensor.view)  # as in `become`
    cdef Py_ssize_t* old = tensor.dims
    if view.storage is not tensor.storage or view.data != tensor.data or view.code != tensor.code:
        raise AttributeError("can't set a shape, since core::reshape gave no view")
    make_room(tensor, view.ndim)
    if old != tensor.inline_dims:
        PyMem_Free(old)
    copy_layout(tensor, view)
    tensor.wrapped = None
    if tensor.view is not None:
        tensor.view, tensor.until_pruned = view.view, view.until_pruned
    return 0


cdef Keys keys_of_stale_view(Tensor view) noexcept:
    """A view requires grad exactly when its base does, even if that came later."""
    cdef Tensor base = view
    while is_stale(base) and base.seen != ~base.storage.version:
        base = <Tensor>base.view[0]
    if is_stale(base) or base.keys & AUTOGRAD:
        # Still stale: `view_history` rebuilds its node when one is needed. The inverted version
        # says that it requires grad, so that a chain of such views is not walked for each new one.
        view.seen = ~view.storage.version
        return view.keys | GRAD_KEYS
    view.keys &= ~GRAD_KEYS
    view.seen = view.storage.version
    view.node = None
    return view.keys


cdef tuple shape_tuple(int ndim, const Py_ssize_t* dims):
    if ndim == 1:
        return (dims[0],)
    if ndim == 2:
        return (dims[0], dims[1])
    cdef Shape shape  # making the list can run a finalizer, and that can resize an empty tensor
    if ndim:
        memcpy(shape.dims, dims, ndim * sizeof(Py_ssize_t))
    return tuple([shape.dims[axis] for axis in range(ndim)])


cdef int read_shape(object sizes, Shape* shape) except -1:
    cdef int axis
    if is_tuple(<PyObject*>sizes) and size_of(<PyObject*>sizes) <= MAX_DIMS:
        shape.ndim = size_of(<PyObject*>sizes)
        for axis in range(shape.ndim):
            if not small_int(items_of(<PyObject*>sizes)[axis], &shape.dims[axis]):
                break
        else:
            return 0
    return read_any_shape(tuple(sizes), shape)


cdef int read_any_shape(tuple items, Shape* shape) except -1:
    cdef int axis
    if len(items) > MAX_DIMS:
        raise ValueError(f"a tensor has at most {MAX_DIMS} dimensions, got {len(items)}")
    shape.ndim = len(items)
    try:
        for axis in range(shape.ndim):
            shape.dims[axis] = items[axis]
    except OverflowError:
        raise ValueError(f"shape {brief(items)} is too big for a tensor") from None
    return 0

cimport cython
from cpython.object cimport PyObject

from tdispatch._core.base.capi cimport PyObject_GC_IsTracked, PyObject_GC_Track, unlikely
from tdispatch._core.base.dtypes cimport itemsizes
from tdispatch._core.base.keys cimport AUTOGRAD, BATCHED, DEVICE_BITS, DEVICE_SHIFT, META_ID, Keys
from tdispatch._core.tensors.storage cimport Storage

cdef enum:
    MAX_DIMS = 64  # NumPy's limit
    INLINE_DIMS = 4

cdef extern from "Python.h":
    const Py_ssize_t NOT_FLAT "PY_SSIZE_T_MIN"

cdef struct Shape:
    int ndim
    Py_ssize_t dims[MAX_DIMS]


@cython.final
cdef class Tensor:
    cdef Keys keys
    cdef char* data  # NULL unless on the CPU
    cdef Py_ssize_t* dims
    cdef Py_ssize_t* strides  # in bytes; they mean something on the CPU and on meta
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t step  # the one stride that walks all elements in C order, or NOT_FLAT
    cdef readonly int ndim
    cdef unsigned char code
    cdef unsigned char read_only
    cdef unsigned short until_pruned  # of a view: how many more may hang beneath it until then
    cdef Storage storage
    # The backend's array; on the CPU the last ndarray view made, or None; if batched, its values.
    cdef object wrapped
    cdef object node  # where this tensor's gradient goes; None if it requires none
    cdef object leaf  # the Leaf that holds .grad, or None
    cdef tuple view  # (base, operator, position among its results, *arguments), or None
    cdef size_t seen  # the storage's version when a view's node was last known to be right
    cdef object __weakref__
    cdef Py_ssize_t inline_dims[2 * INLINE_DIMS]


cdef Tensor new_header(Keys keys, int code, int ndim)
cdef Tensor allocate(Keys keys, int code, int ndim, const Py_ssize_t* dims, bint zeroed=*)
cdef Tensor new_view(Tensor base, int ndim)
cdef void finish_layout(Tensor tensor) noexcept
cdef Tensor alias(Tensor tensor)
cdef void keep_storages(bint keeps) noexcept
cdef int become(Tensor tensor, Tensor other) except -1
cdef Keys keys_of_stale_view(Tensor view) noexcept
cdef tuple shape_tuple(int ndim, const Py_ssize_t* dims)
cdef int read_shape(object sizes, Shape* shape) except -1


cdef inline bint is_tensor(PyObject* value) noexcept:
    return <void*>value.ob_type == <void*>Tensor


cdef inline bint is_batched(Tensor tensor) noexcept:
    return unlikely(tensor.keys & BATCHED != 0)


cdef inline bint on_cpu(Tensor tensor) noexcept:
    """Whether it has a data pointer, which a batched tensor has on no device."""
    return not tensor.keys & (DEVICE_BITS | BATCHED)


cdef inline bint is_strided(Keys keys) noexcept:
    """Whether tensors with these keys are described by their strides: CPU and meta."""
    return not keys & (DEVICE_BITS | BATCHED) & ~(<Keys>META_ID << DEVICE_SHIFT)


cdef inline bint is_contiguous(Tensor tensor) noexcept:
    """Whether its elements lie side by side, in C order."""
    return tensor.step == itemsizes[tensor.code]


cdef inline bint is_stale(Tensor tensor) noexcept:
    """Whether this is a view whose base may have changed its history since it was looked at."""
    return unlikely(tensor.view is not None) and tensor.seen != tensor.storage.version


cdef inline Keys keys_of(Tensor tensor) noexcept:
    return keys_of_stale_view(tensor) if is_stale(tensor) else tensor.keys


cdef inline bint requires_grad(Tensor tensor) noexcept:
    cdef PyObject* values = <PyObject*>tensor
    while is_batched(<Tensor>values):
        values = <PyObject*>(<Tensor>values).wrapped
    return keys_of(<Tensor>values) & AUTOGRAD != 0


cdef inline void track(Tensor tensor) noexcept:
    """Show a tensor to the garbage collector, before it gets a field that can close a cycle."""
    if not PyObject_GC_IsTracked(tensor):
        PyObject_GC_Track(<void*>tensor)


cdef inline bint has_shape(Tensor tensor, int ndim, const Py_ssize_t* dims) noexcept:
    cdef int axis
    if tensor.ndim != ndim:
        return False
    for axis in range(ndim):
        if tensor.dims[axis] != dims[axis]:
            return False
    return True

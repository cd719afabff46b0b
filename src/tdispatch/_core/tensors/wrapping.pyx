"""Between Tensors and the backends' own arrays, without copying."""

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.string cimport memcmp

import numpy as np

from tdispatch._core.base import upcalls

from tdispatch._core.base.capi cimport refcount
from tdispatch._core.base.dtypes cimport FLOAT16, code_of, dtypes, itemsizes, pack
from tdispatch._core.base.keys cimport (
    CPU_ID,
    META_ID,
    Device,
    Keys,
    device_id,
    device_of,
    mixes_with_cpu,
)
from tdispatch._core.base.observers cimport is_observed, of_thread
from tdispatch._core.tensors.batched cimport readable
from tdispatch._core.tensors.replayed_views cimport current_array
from tdispatch._core.tensors.storage cimport Storage, new_storage
from tdispatch._core.tensors.tensor cimport (
    Shape,
    Tensor,
    allocate,
    finish_layout,
    is_batched,
    new_header,
    on_cpu,
    read_shape,
    track,
)

cdef extern from "numpy/arrayobject.h":
    # Steals its reference to the dtype.
    object PyArray_NewFromDescr(
        PyTypeObject*, cnp.dtype, int, Py_ssize_t*, Py_ssize_t*, void*, int, PyObject*
    )

cnp.import_array()


cdef inline bint still_mirrors(cnp.ndarray array, Tensor tensor, bint writable) noexcept:
    """Whoever holds an ndarray can reshape it, retype it or freeze it in place."""
    cdef size_t length = tensor.ndim * sizeof(Py_ssize_t)
    return (
        cnp.PyArray_NDIM(array) == tensor.ndim
        and cnp.PyArray_BYTES(array) == tensor.data
        and <PyObject*>cnp.PyArray_DESCR(array) == <PyObject*>dtypes[tensor.code]
        and cnp.PyArray_ISWRITEABLE(array) == writable
        and (length == 0 or memcmp(cnp.PyArray_DIMS(array), tensor.dims, length) == 0)
        and (length == 0 or memcmp(cnp.PyArray_STRIDES(array), tensor.strides, length) == 0)
    )


cdef cnp.ndarray as_ndarray(Tensor tensor):
    """An ndarray on a CPU tensor's memory. It keeps the storage alive, not the tensor."""
    cdef bint writable = not tensor.read_only and not tensor.storage.guards
    if is_observed():
        of_thread().read(tensor, True)
    if tensor.wrapped is not None and still_mirrors(<cnp.ndarray>tensor.wrapped, tensor, writable):
        return <cnp.ndarray>tensor.wrapped
    cdef cnp.dtype dtype = <cnp.dtype>dtypes[tensor.code]
    Py_INCREF(dtype)
    cdef cnp.ndarray array = <cnp.ndarray>PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray, dtype, tensor.ndim, tensor.dims, tensor.strides, tensor.data,
        cnp.NPY_ARRAY_WRITEABLE if writable else 0, NULL,
    )
    cnp.set_array_base(array, tensor.storage)
    tensor.wrapped = array
    return array


cdef bint can_share(cnp.ndarray array) noexcept:
    """NumPy's inner loops need aligned elements in the machine's byte order."""
    return cnp.PyArray_ISALIGNED(array) and cnp.PyArray_ISNOTSWAPPED(array)


cdef Tensor from_ndarray(cnp.ndarray array):
    """A tensor on an ndarray's memory, or on a copy of it where that can't be shared."""
    if type(array) is not cnp.ndarray:
        array = plain(array)
    cdef int axis, code = code_of(<cnp.dtype>cnp.PyArray_DESCR(array))
    if not can_share(array):
        array = array.astype(dtypes[code])
    cdef Tensor tensor = new_header(0, code, cnp.PyArray_NDIM(array))
    cdef Storage storage = new_storage(0, False)
    cdef Py_ssize_t reach, low = 0, high = itemsizes[code]
    for axis in range(tensor.ndim):
        tensor.dims[axis] = cnp.PyArray_DIM(array, axis)
        tensor.strides[axis] = cnp.PyArray_STRIDE(array, axis)
        reach = (tensor.dims[axis] - 1) * tensor.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    finish_layout(tensor)
    tensor.data = cnp.PyArray_BYTES(array)
    tensor.read_only = not cnp.PyArray_ISWRITEABLE(array)
    storage.start, storage.nbytes = tensor.data + low, high - low if tensor.size else 0
    tensor.storage = storage
    storage.owner = tensor.wrapped = array
    if is_observed():
        of_thread().wrapped(tensor)
    return tensor


cdef cnp.ndarray plain(cnp.ndarray array):
    """An ndarray subclass as a plain ndarray, unless its arithmetic would change by that."""
    cls = type(array)
    for name in ("__array_ufunc__", "__add__", "__mul__"):
        if getattr(cls, name) is not getattr(np.ndarray, name):
            raise TypeError(
                f"a {cls.__name__} would lose its meaning as a Tensor. "
                "If its plain values are meant, pass np.asarray(it)"
            )
    return np.asarray(array)


cdef Tensor from_array(Keys keys, object array):
    """A tensor on the device of `keys`, around an array of that device's backend."""
    cdef Shape shape
    cdef int axis
    if is_observed():
        return <Tensor>of_thread().call(wrap_on, (device_of(keys), array), False)
    backend = device_of(keys).backend
    if backend.normalize is not None:
        array = backend.normalize(array)
    sizes, dtype = backend.describe(array)
    read_shape(sizes, &shape)
    cdef Tensor tensor = allocate(keys, code_of(<cnp.dtype?>dtype), shape.ndim, shape.dims)
    strides = getattr(array, "strides", None) if backend.aliases else None
    if type(strides) is tuple and len(<tuple>strides) == tensor.ndim:  # they decide what is a view
        for axis in range(tensor.ndim):
            tensor.strides[axis] = strides[axis]
            # CuPy has no flag for a broadcast view, whose elements threads would race for.
            tensor.read_only |= tensor.size > 0 and tensor.dims[axis] > 1 and strides[axis] == 0
        finish_layout(tensor)
    track(tensor)
    tensor.wrapped = array
    return tensor


cdef Tensor from_any_array(object value):
    """A tensor around an array of any backend. None if `value` is no such array."""
    if type(value) is cnp.ndarray:
        return from_ndarray(<cnp.ndarray>value)
    if value is None or isinstance(value, (int, float, str, tuple, list)):
        return None
    backend = upcalls.find_backend(value)
    if backend is None:
        return from_ndarray(<cnp.ndarray>value) if isinstance(value, cnp.ndarray) else None
    return from_array((<Device?>backend.device_of(value)).keys, value)


cdef object array_of(Tensor tensor):
    """The backend's own array."""
    if on_cpu(tensor):
        return as_ndarray(tensor)
    if is_batched(tensor):
        return array_of(readable(tensor))
    if device_id(tensor.keys) == META_ID:
        raise ValueError("a meta tensor has no data, only a shape and a dtype")
    if is_observed():
        of_thread().read(tensor, True)
    return current_array(tensor)


def wait_for(list tensors not None):
    """Return once their values are there, as far as their backends work on after a call."""
    cdef Tensor tensor
    for tensor in tensors:
        while tensor is not None and is_batched(tensor):
            tensor = <Tensor>tensor.wrapped
        if tensor is not None and device_id(tensor.keys) > META_ID:
            device = device_of(tensor.keys)
            if device.backend.synchronize is not None:
                device.backend.on(device, device.backend.synchronize, current_array(tensor))


cdef Tensor scalar_tensor(object value, int code, Keys keys):
    """A number as a 0-d tensor on the device of `keys`, or on the CPU if its kernels take that."""
    cdef Tensor tensor
    if mixes_with_cpu(keys) and device_of(keys).backend.xp is None:
        keys = 0
    if (device_id(keys) != CPU_ID or code == FLOAT16) and is_observed():
        return <Tensor>of_thread().call(number_on, (value, dtypes[code], device_of(keys)), False)
    if device_id(keys) == META_ID:
        return allocate(keys, code, 0, NULL)
    tensor = allocate(0, code, 0, NULL)
    pack(value, code, tensor.data)
    if device_id(keys) == CPU_ID:
        return tensor
    device = device_of(keys)
    array = device.backend.scalar(as_ndarray(tensor), device)
    if array is not None:
        return from_array(keys, array)
    tensor.keys = 0  # the backend takes no data from the host; without keys this goes with it
    return tensor


def number_on(value, cnp.dtype dtype not None, Device device not None):
    return scalar_tensor(value, code_of(dtype), device.keys)


cdef bint has_memory_alone(Tensor tensor) noexcept:
    """Whether this tensor is the only way to reach its memory, and may write it."""
    cdef PyObject* wrapped = <PyObject*>tensor.wrapped
    cdef PyObject* owner = <PyObject*>tensor.storage.owner
    cdef Py_ssize_t storage_users = 1, owner_users = 1
    if tensor.read_only:
        return False
    if is_batched(tensor):
        return (
            refcount(<PyObject*>tensor.storage) == 1 and not tensor.storage.is_lent
            and refcount(wrapped) == 1 and has_memory_alone(<Tensor>wrapped)
        )
    if tensor.wrapped is not None:
        if wrapped == owner:
            owner_users = 2
        elif refcount(wrapped) != 1:
            return False
        elif on_cpu(tensor):
            storage_users = 2
    if refcount(<PyObject*>tensor.storage) != storage_users:
        return False
    return owner == <PyObject*>None or is_sole_owner(owner, owner_users)


cdef bint is_sole_owner(PyObject* owner, Py_ssize_t owner_users) noexcept:
    """Whether a storage's ndarray, which so many of ours hold, is the only way to its memory."""
    while owner != NULL and cnp.PyArray_Check(<object>owner) and refcount(owner) == owner_users:
        if cnp.PyArray_CHKFLAGS(<cnp.ndarray>owner, cnp.NPY_ARRAY_OWNDATA):
            return True
        owner, owner_users = cnp.PyArray_BASE(<cnp.ndarray>owner), 1
    return False


def wrap(array):
    """A Tensor that shares the memory of an array of any backend. None if it is no such array."""
    return from_any_array(array)


def unwrap(Tensor tensor not None):
    """The backend's own array, whether or not the tensor requires grad."""
    return array_of(tensor)


def wrap_on(Device device not None, array):
    """A Tensor around an array that is known to be on this device of a registered backend."""
    if device_id(device.keys) <= META_ID:
        raise TypeError(f"{device} is not a registered backend's device")
    return from_array(device.keys, array)


def as_borrowed(Tensor tensor not None):
    """Mark a tensor that was just made of the caller's own memory, as `wrap_borrowed` does."""
    tensor.storage.borrowed = True
    return tensor


def wrap_borrowed(array):
    """`wrap` for an operand that the caller gave as an array, and so may reuse unseen."""
    cdef Tensor tensor = from_any_array(array)
    if tensor is not None:
        tensor.storage.borrowed = True
    return tensor


def was_ndarray(Tensor tensor not None):
    return tensor.storage.borrowed != 0


def was_number(Tensor tensor not None):
    return tensor.storage.was_number != 0


def set_was_number(Tensor tensor not None, bint value):
    """While this is set, `op=` on the tensor warns that a number would not have changed."""
    tensor.storage.was_number = value

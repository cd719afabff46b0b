"""The ways out of a Tensor. Those that a library might take unasked refuse to drop a gradient."""

cimport numpy as cnp
from cpython.buffer cimport PyObject_GetBuffer

from contextvars import ContextVar

import numpy as np

from tdispatch._core.base import upcalls
from tdispatch.errors import AutogradError, ExportError

from tdispatch._core.autograd.copy_on_write cimport copy_all_out
from tdispatch._core.base.context cimport is_recording
from tdispatch._core.base.dtypes cimport BOOL, COMPLEX64, INT8, UINT8, is_inexact, unpack
from tdispatch._core.base.keys cimport device_of
from tdispatch._core.base.observers cimport is_observed, of_thread
from tdispatch._core.tensors.batched cimport readable
from tdispatch._core.tensors.tensor cimport Tensor, is_batched, on_cpu, requires_grad
from tdispatch._core.tensors.wrapping cimport array_of, as_ndarray, from_ndarray

cdef extern from *:
    """
    static PyBufferProcs td_buffer_procs;
    static inline void td_set_getbuffer(PyObject *type, getbufferproc function) {
        td_buffer_procs.bf_getbuffer = function;
        ((PyTypeObject *)type)->tp_as_buffer = &td_buffer_procs;
    }
    static inline void td_set_conversions(
        PyObject *type, inquiry to_bool, unaryfunc to_int, unaryfunc to_index
    ) {
        PyNumberMethods *slots = ((PyTypeObject *)type)->tp_as_number;
        slots->nb_bool = to_bool, slots->nb_int = to_int, slots->nb_index = to_index;
    }
    """
    void set_conversions "td_set_conversions"(
        object, int (*)(object) except -1, object (*)(object), object (*)(object)
    )
    void set_getbuffer "td_set_getbuffer"(object, int (*)(object, Py_buffer*, int) except -1)

cnp.import_array()

cdef object reader = ContextVar("tdispatch.reader", default=None)
cdef Py_ssize_t readers = 0  # in all threads: without any, no read need look at the variable


def with_reader(note, function):
    """`function()`, during which `note(tensor, value)` is told of each read of floats."""
    global readers
    token = reader.set(note)
    readers += 1
    try:
        return function()
    finally:
        readers -= 1
        reader.reset(token)


cdef inline object noted(Tensor tensor, object value):
    if readers and is_inexact(tensor.code):
        note = reader.get()
        if note is not None:
            note(tensor, value)
    return value


cpdef Tensor exposed(Tensor tensor):
    """The tensor, about to give out an array through which it may be written unseen."""
    if tensor is None:
        raise TypeError("expected a Tensor, got None")
    tensor.storage.is_exposed = True
    if tensor.storage.is_taped:
        tensor.storage.is_taped = False
        copy_all_out(tensor.storage)
    return tensor


cpdef int refuse_if_recorded(
    Tensor tensor, str way_out, error=AutogradError, str instead=""
) except -1:
    """`instead` says how to keep the gradient."""
    if tensor is not None and requires_grad(tensor) and is_recording():
        raise error(
            f"{way_out} would lose the gradient of a tensor that requires grad. If that is meant, "
            "use .detach() first, or .item() for a number" + (instead and f". If not, {instead}")
        )
    return 0


cpdef cnp.ndarray shared_ndarray(Tensor tensor, str way_out, str instead=""):
    if tensor is None:
        raise TypeError("expected a Tensor, got None")
    refuse_if_recorded(tensor, way_out, AutogradError, instead)
    if is_batched(tensor):
        tensor = readable(tensor)
    if not on_cpu(tensor):
        array_of(tensor)  # on meta this says that there is no data
        raise TypeError(
            f"{way_out} needs a tensor on the CPU, and this one is on {tensor.device}. "
            "Data moves only when asked: use .to_device('cpu')"
        )
    return noted(tensor, as_ndarray(exposed(tensor)))


def numpy(Tensor tensor not None):
    """An ndarray on this CPU tensor's memory."""
    return shared_ndarray(tensor, ".numpy()")


def get_array(Tensor tensor not None):
    """The backend's own array, not a copy."""
    refuse_if_recorded(tensor, ".array")
    return noted(tensor, array_of(exposed(tensor)))


def to_array(Tensor tensor not None, dtype=None, copy=None):
    if requires_grad(tensor) and is_recording():
        way_out, instead = upcalls.explain_conversion()
        refuse_if_recorded(tensor, way_out, AutogradError, instead)
    return np.array(shared_ndarray(tensor, "np.asarray(x)"), dtype, copy=copy)


cdef int get_buffer(object tensor, Py_buffer* view, int flags) except -1:
    refuse_if_recorded(<Tensor>tensor, "a buffer", ExportError)
    if is_batched(<Tensor>tensor):
        tensor = readable(<Tensor>tensor)
    if not on_cpu(<Tensor>tensor):
        raise BufferError(
            f"only a CPU tensor has a buffer, and this one is on {tensor.device}. "
            "Data moves only when asked: use .to_device('cpu')"
        )
    # The buffer belongs to an ndarray, which keeps the memory alive whatever becomes of the tensor.
    array = as_ndarray(exposed(<Tensor>tensor))
    return PyObject_GetBuffer(noted(<Tensor>tensor, array), view, flags)


set_getbuffer(Tensor, get_buffer)


cpdef object on_host(Tensor tensor):
    """The values as an ndarray, wherever they are, for reading."""
    if tensor is None:
        raise TypeError("expected a Tensor, got None")
    if on_cpu(tensor):
        return as_ndarray(tensor)
    if is_batched(tensor):
        return on_host(readable(tensor))
    if is_observed():
        return as_ndarray(<Tensor>of_thread().call(host_copy, (tensor,), False))
    return device_of(tensor.keys).backend.to_host(array_of(tensor))


def host_copy(Tensor tensor not None):
    return from_ndarray(np.array(on_host(tensor), order="C"))


def can_peek(Tensor tensor not None):
    """Whether looking at its values would neither compute a lazy array nor break a trace."""
    if is_observed():
        return of_thread().call(can_peek, (tensor,), False)
    return bool(device_of(tensor.keys).backend.can_peek(array_of(tensor)))


cpdef object item(Tensor tensor):
    """The one element, as a Python number."""
    if tensor is None:
        raise TypeError("expected a Tensor, got None")
    return noted(tensor, element(tensor))


cdef inline object element(Tensor tensor):
    if tensor.size != 1:
        raise ValueError(f"item() needs a tensor of one element, got shape {tensor.shape}")
    if on_cpu(tensor) and is_observed():
        of_thread().read(tensor, False)
    return unpack(tensor.data, tensor.code) if on_cpu(tensor) else on_host(tensor).item()


def tolist(Tensor tensor not None):
    """The values as nested lists of Python numbers."""
    return noted(tensor, on_host(tensor).tolist())


cdef object number(Tensor tensor, str kind):
    if tensor.ndim:
        raise TypeError(
            f"only a 0-d tensor converts to {kind}, and this one has shape {tensor.shape}"
        )
    if tensor.code >= COMPLEX64 and kind != "complex":
        raise TypeError(f"a {tensor.dtype} tensor does not convert to {kind}: take its real part")
    return element(tensor)


cdef int on_bool(object self) except -1:
    cdef Tensor tensor = <Tensor>self
    if tensor.size != 1:
        raise ValueError(
            f"the truth value of a tensor of shape {tensor.shape} is ambiguous. "
            "Use .any(), .all() or .size"
        )
    if tensor.code in (BOOL, INT8, UINT8) and on_cpu(tensor) and not is_observed():
        return tensor.data[0] != 0
    return 1 if element(tensor) else 0


cdef object on_int(object self):
    return int(number(<Tensor>self, "int"))


cdef object on_index(object self):
    cdef Tensor tensor = <Tensor>self
    if is_inexact(tensor.code) or tensor.code == BOOL:
        raise TypeError(f"only an integer tensor can be an index, and this one is {tensor.dtype}")
    return number(tensor, "an index")


def to_bool(Tensor tensor not None):
    return on_bool(tensor) != 0


def to_int(Tensor tensor not None):
    return on_int(tensor)


def to_index(Tensor tensor not None):
    return on_index(tensor)


def fill_conversion_slots():
    """Spare `if x` and `range(x)` the search for a method. Setting those methods undoes this."""
    set_conversions(Tensor, on_bool, on_int, on_index)


def to_float(Tensor tensor not None):
    refuse_if_recorded(tensor, "float(x)")
    return noted(tensor, float(number(tensor, "float")))


def to_complex(Tensor tensor not None):
    refuse_if_recorded(tensor, "complex(x)")
    return noted(tensor, complex(number(tensor, "complex")))

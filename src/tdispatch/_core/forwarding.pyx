"""The short ways from NumPy's spellings to an operator. Every other call goes on to Python."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.string cimport memcmp

from types import MethodType

from tdispatch._core.capi cimport (
    PyVectorcall_NARGS,
    enable_vectorcall,
    mark_method_descriptor,
    vectorcall,
    vectorcallfunc,
)
from tdispatch._core.dispatch cimport Packet, call_packet
from tdispatch._core.dtypes cimport BOOL, UNSUPPORTED, code_of_number, code_of_scalar, is_inexact
from tdispatch._core.tensor cimport Tensor, is_tensor, on_cpu

cnp.import_array()

cdef enum IndexKind:
    INTEGERS, MASK, OTHER


cpdef bint is_refusal(error) except -1:
    """Whether a built-in turned its arguments down, as opposed to a user's kernel failing."""
    return type(error) in (TypeError, ValueError) and "core::" in str(error)


cdef class Forwarder:
    """A method with a short way for its common calls, and `general` for the rest."""

    cdef vectorcallfunc entry_point
    cdef object general
    cdef dict __dict__

    def __get__(self, tensor, _cls):
        return self if tensor is None else MethodType(self, tensor)


@cython.final
cdef class ArrayMethod(Forwarder):
    """An ndarray's method. Its first `positional` arguments mean the same to `target`."""

    cdef object target
    cdef Py_ssize_t positional

    def __cinit__(self, general, target, Py_ssize_t positional):
        self.entry_point = <vectorcallfunc>method_entry
        self.general, self.target, self.positional = general, target, positional


cdef object method_entry(ArrayMethod self, PyObject** args, size_t flagged, PyObject* keywords):
    if PyVectorcall_NARGS(flagged) <= self.positional + 1:
        try:
            return vectorcall(self.target, args, flagged, keywords)
        except (TypeError, ValueError) as error:
            if not is_refusal(error):
                raise
    return vectorcall(self.general, args, flagged, keywords)


@cython.final
cdef class ArrayUfunc(Forwarder):
    """`__array_ufunc__`. `general` fills `packets` with each ufunc's operator as it meets it."""

    cdef dict packets

    def __cinit__(self, general, dict packets not None):
        self.entry_point = <vectorcallfunc>ufunc_entry
        self.general, self.packets = general, packets


cdef inline bint is_plain(object value) noexcept:
    """A 0-d ndarray is not: it may be a scalar that NumPy has converted."""
    if type(value) is Tensor:
        return True
    if type(value) is not cnp.ndarray:
        return code_of_scalar(value) != UNSUPPORTED
    return cnp.PyArray_NDIM(value) and code_of_number(cnp.PyArray_TYPE(value)) != UNSUPPORTED


cdef object ufunc_entry(ArrayUfunc self, PyObject** args, size_t flagged, PyObject* keywords):
    """`args` are the tensor, the ufunc, the name of its method, and then the inputs."""
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged)
    if (
        4 <= count <= 5
        and (keywords == NULL or not len(<tuple>keywords))
        and is_plain(<object>args[3])
        and is_plain(<object>args[count - 1])
        and <object>args[2] == "__call__"
    ):
        packet = self.packets.get(<object>args[1])
        if isinstance(packet, Packet):
            return call_packet(<Packet>packet, args + 3, count - 3, NULL, False)
    return vectorcall(self.general, args, flagged, keywords)


@cython.final
cdef class Subscript(Forwarder):
    """Reading or writing by integer arrays for the leading axes, or by one mask for them.

    `target` takes the tensor, the index arrays and any value. `nonzero` makes those of a mask.
    """

    cdef Packet target
    cdef Packet nonzero

    def __cinit__(self, general, Packet target not None, Packet nonzero not None):
        self.entry_point = <vectorcallfunc>subscript_entry
        self.general, self.target, self.nonzero = general, target, nonzero


cdef inline IndexKind kind_of(object index) noexcept:
    cdef int code = UNSUPPORTED
    if type(index) is Tensor:
        code = (<Tensor>index).code
    elif type(index) is cnp.ndarray:
        code = code_of_number(cnp.PyArray_TYPE(index))
    return OTHER if code == UNSUPPORTED or is_inexact(code) else MASK if code == BOOL else INTEGERS


cdef tuple index_arrays(Subscript self, Tensor x, object index):
    """None if the index is of another kind, or wrong: `general` says what is wrong with it."""
    cdef PyObject* mask = <PyObject*>index
    cdef Py_ssize_t* dims
    cdef int ndim
    if type(index) is tuple:
        for item in <tuple>index:
            if kind_of(item) != INTEGERS:
                return None
        return <tuple>index if 0 < len(<tuple>index) <= x.ndim else None
    kind = kind_of(index)
    if kind != MASK:
        return (index,) if kind == INTEGERS and x.ndim else None
    if not on_cpu(x):
        return None
    if type(index) is Tensor:
        ndim, dims = (<Tensor>index).ndim, (<Tensor>index).dims
    else:
        ndim, dims = cnp.PyArray_NDIM(index), <Py_ssize_t*>cnp.PyArray_DIMS(index)
    if not 0 < ndim <= x.ndim or memcmp(dims, x.dims, ndim * sizeof(Py_ssize_t)):
        return None
    return tuple(call_packet(self.nonzero, &mask, 1, NULL, False))


cdef object subscript_entry(Subscript self, PyObject** args, size_t flagged, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged)
    cdef PyObject* stack[3]
    if keywords == NULL and 2 <= count <= 3 and is_tensor(args[0]):
        if count == 2 or is_plain(<object>args[2]):
            indices = index_arrays(self, <Tensor>args[0], <object>args[1])
            if indices is not None:
                stack[0], stack[1], stack[2] = args[0], <PyObject*>indices, args[count - 1]
                return call_packet(self.target, stack, count, NULL, False)
    return vectorcall(self.general, args, flagged, keywords)


cdef Forwarder unset = None
for cls in (ArrayMethod, ArrayUfunc, Subscript):
    enable_vectorcall(cls, <char*>&unset.entry_point - <char*><PyObject*>unset)
    mark_method_descriptor(cls)

"""The short ways from NumPy's spellings to an operator. Every other call goes on to Python."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject

from types import MethodType

from tdispatch._core.base.capi cimport (
    PyVectorcall_NARGS,
    enable_vectorcall,
    mark_method_descriptor,
    vectorcall,
    vectorcallfunc,
)
from tdispatch._core.base.dtypes cimport UNSUPPORTED, code_of_number, code_of_scalar
from tdispatch._core.calls.dispatch cimport Packet, call_packet
from tdispatch._core.calls.refusals cimport is_refusal
from tdispatch._core.tensors.tensor cimport Tensor, has_shape, is_tensor, on_cpu

cnp.import_array()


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


cdef inline bint is_array(object value) noexcept:
    if type(value) is cnp.ndarray:
        return code_of_number(cnp.PyArray_TYPE(value)) != UNSUPPORTED
    return type(value) is Tensor


cdef inline bint is_input(object value, PyObject* tensor) noexcept:
    """Off the CPU a 0-d ndarray is not: it may be a scalar that NumPy has converted."""
    if type(value) is cnp.ndarray and not cnp.PyArray_NDIM(value):
        return is_tensor(tensor) and on_cpu(<Tensor>tensor) and is_array(value)
    return is_array(value) or code_of_scalar(value) != UNSUPPORTED


cdef object ufunc_entry(ArrayUfunc self, PyObject** args, size_t flagged, PyObject* keywords):
    """`args` are the tensor, the ufunc, the name of its method, and then the inputs."""
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged)
    if (
        4 <= count <= 5
        and (keywords == NULL or not len(<tuple>keywords))
        and is_input(<object>args[3], args[0])
        and is_input(<object>args[count - 1], args[0])
        and <object>args[2] == "__call__"
    ):
        packet = self.packets.get(<object>args[1])
        if isinstance(packet, Packet):
            return call_packet(<Packet>packet, args + 3, count - 3, NULL, False)
    return vectorcall(self.general, args, flagged, keywords)


@cython.final
@cython.binding(False)
cdef class PlainCall:
    """A call of a NumPy function that needs no conversion, only its options renamed.

    `names` are NumPy's in its order, `marks` those of the leading operands, as in `routes`, and
    `options` gives our name for each option that is passed as it is. The first `positional`
    arguments stand where `target` has them.
    """

    cdef object target
    cdef tuple names
    cdef tuple marks
    cdef dict options
    cdef Py_ssize_t positional

    def __cinit__(
        self, target, tuple names not None, tuple marks not None, dict options not None,
        Py_ssize_t positional=0,
    ):
        self.target, self.names, self.marks, self.options = target, names, marks, options
        self.positional = max(positional, len(marks))

    def attempt(self, tuple args not None, dict kwargs not None):
        """NotImplemented if this is no such call, or if the operator refuses it."""
        cdef Py_ssize_t i, count = len(self.marks)
        if not count <= len(args) <= len(self.names):
            return NotImplemented
        for i in range(count):
            if not is_operand(args[i], self.marks[i]):
                return NotImplemented
        named = {self.options.get(name): value for name, value in kwargs.items()}
        for i in range(count, len(args)):
            named[self.options.get(self.names[i])] = args[i]
        if None in named or len(named) != len(args) - count + len(kwargs):
            return NotImplemented
        try:
            return self.target(*args[:count], **named)
        except (TypeError, ValueError) as error:
            if not is_refusal(error):
                raise
        return NotImplemented


@cython.final
@cython.binding(False)
cdef class NumPyFunction:
    """A function of `tdispatch.numpy`: `plain` for the calls that it takes, and else `general`.

    Like a ufunc, it does not become a method in a class.
    """

    cdef vectorcallfunc entry_point
    cdef object general
    cdef PlainCall plain
    cdef dict __dict__
    cdef object __weakref__

    def __cinit__(self, general, PlainCall plain):
        self.entry_point = <vectorcallfunc>function_entry
        self.general, self.plain = general, plain

    def __repr__(self):
        return f"<function {self.__module__}.{self.__name__}>"

    def __reduce__(self):
        return self.__name__


cdef object function_entry(NumPyFunction self, PyObject** args, size_t flagged, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged)
    cdef tuple named = None if self.plain is None else options_of(self.plain, args, count, keywords)
    if named is not None:
        try:
            result = vectorcall(
                self.plain.target, args, min(count, self.plain.positional),
                <PyObject*>named if named else NULL,
            )
            if result is not NotImplemented:
                return result
        except (TypeError, ValueError) as error:
            if not is_refusal(error):
                raise
    return vectorcall(self.general, args, flagged, keywords)


cdef tuple options_of(PlainCall plain, PyObject** args, Py_ssize_t count, PyObject* keywords):
    """Our names for all that goes by name, or None if the call is not a plain one."""
    cdef Py_ssize_t i, first = min(count, plain.positional)
    if not len(plain.marks) <= count <= len(plain.names):
        return None
    for i in range(len(plain.marks)):
        if not is_operand(<object>args[i], plain.marks[i]):
            return None
    if keywords == NULL and count == first:
        return ()
    cdef list named = []
    for theirs in plain.names[first:count] + (() if keywords == NULL else <tuple>keywords):
        ours, value = plain.options.get(theirs), <object>args[first + len(named)]
        if ours is None or ours in named:
            return None
        if ours == "out" and not is_plain_out(value, args, len(plain.marks)):
            return None
        named.append(ours)
    return tuple(named)


cdef bint is_plain_out(object value, PyObject** operands, Py_ssize_t count) noexcept:
    """Unlike NumPy, an operator resizes an empty `out`, and refuses to broadcast to it."""
    cdef Py_ssize_t i
    for i in range(count if type(value) is Tensor and (<Tensor>value).size else 0):
        if is_tensor(operands[i]):
            if has_shape(<Tensor>operands[i], (<Tensor>value).ndim, (<Tensor>value).dims):
                return True
    return False


cdef bint is_operand(object value, object mark) except -1:
    if is_array(value):
        return mark != "*"
    if mark == "*":
        return type(value) in (list, tuple) and all([is_array(item) for item in value])
    return mark == "~" and code_of_scalar(value) != UNSUPPORTED


cdef Forwarder unset = None
for cls in (ArrayMethod, ArrayUfunc):
    enable_vectorcall(cls, <char*>&unset.entry_point - <char*><PyObject*>unset)
    mark_method_descriptor(cls)
cdef NumPyFunction no_function = None
enable_vectorcall(NumPyFunction, <char*>&no_function.entry_point - <char*><PyObject*>no_function)

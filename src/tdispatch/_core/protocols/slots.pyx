"""The Tensor's Python operators and methods, as slots that `operators` fills with operators."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF

from types import MethodType
from warnings import warn

import numpy as np

from tdispatch._core.base import upcalls
from tdispatch._core.base.keys import device_for_data
from tdispatch._core.base.messages import changed_number_warning, repeated_list_warning

from tdispatch._core.base.capi cimport (
    PyVectorcall_NARGS,
    enable_vectorcall,
    is_tuple,
    items_of,
    mark_method_descriptor,
    refcount,
    set_type_attribute,
    size_of,
    small_int,
    tuple_items,
    vectorcallfunc,
)
from tdispatch._core.base.context cimport is_recording
from tdispatch._core.base.dtypes cimport BOOL, COMPLEX64, FLOAT16, is_inexact
from tdispatch._core.base.keys cimport CPU_ID, device_id
from tdispatch._core.base.observers cimport StandIn
from tdispatch._core.calls.dispatch cimport Packet, call_packet
from tdispatch._core.calls.temporaries cimport call_offering, is_worth_reusing
from tdispatch._core.tensors.basic_index cimport is_basic_item
from tdispatch._core.tensors.tensor cimport Tensor, is_strided, on_cpu, requires_grad

cdef extern from "slots.h":
    enum: TD_SLOT_COUNT
    enum: IN_PLACE_POWER "td_slot_ipow"
    object (*td_on_binary)(int, object, object)
    object (*td_on_inplace)(int, object, object)
    object (*td_on_power)(int, object, object)
    object (*td_on_unary)(int, object)
    int td_fill_number_slot(const char*)
    void td_own_number_slots(type)
    void td_fill_compare_slot(type, object (*)(object, object, int))
    void td_fill_getitem_slot(type, object (*)(object, object))
    void td_fill_setitem_slot(type, int (*)(object, object, PyObject*) except -1)

cnp.import_array()

COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")  # in the order of Py_LT and the rest

cdef enum:
    SQUARE, RECIPROCAL, SQRT, ANY_POWER

cdef bint SQUARES_BOOLS = (np.ones(1, bool) ** 2).dtype == np.int8  # not so in NumPy 2.3.0

cdef PyObject* powers[2][3]  # by whether it is in place, and by exponent; never released either
cdef PyObject* packets[TD_SLOT_COUNT + 6]  # never released, since a call borrows its packet
cdef dict names = {}  # by slot
cdef Packet get_basic, set_basic
cdef object get_any, set_any


def set_attribute(str name not None, value):
    """Give every Tensor this method or property."""
    set_type_attribute(Tensor, name, value)


cdef object as_operand(int slot, object value, object other):
    if isinstance(value, (cnp.ndarray, cnp.generic, int, float, complex, StandIn)):
        return value
    if isinstance(value, (list, tuple, range)):
        return upcalls.asarray(value, device=device_for_data(other.device))
    backend = upcalls.find_backend(value)
    if backend is None or (backend.explicit and is_left_to_library(slot, other)):
        return NotImplemented
    return value


cdef bint is_left_to_library(int slot, object tensor) except -1:
    """It takes the tensor for an ndarray. Only `@` is sure to mean the same there and here."""
    if type(tensor) is not Tensor or device_id((<Tensor>tensor).keys) != CPU_ID:
        return False
    is_plain = on_cpu(<Tensor>tensor) and not (requires_grad(<Tensor>tensor) and is_recording())
    return is_plain or names.get(slot) != "matmul"


cdef inline bint is_operand(object value) noexcept:
    return type(value) is Tensor or type(value) is float or type(value) is int


cdef object on_binary(int slot, object left, object right):
    cdef PyObject* args[2]
    if not is_operand(left) or not is_operand(right):
        return on_other_operand(slot, left, right)
    args[0], args[1] = <PyObject*>left, <PyObject*>right
    return call_operator(slot, args, 2)


cdef object on_inplace(int slot, object left, object right):
    if type(left) is Tensor:
        before_augmenting(slot, <Tensor>left)
    return on_binary(slot, left, right)


cdef inline int before_augmenting(int slot, Tensor left) except -1:
    if left.storage.was_number:
        warn(changed_number_warning(names[slot]))
    # In `x[i] += y` only the stack holds the copy, and Python goes on to assign it to x.
    if left.storage.is_picked and left.view is None:
        left.storage.is_picked = refcount(<PyObject*>left) > 1
    return 0


def allow_write(Tensor tensor not None):
    """For `x[i] @= y`, whose method in Python can't count who holds the copy."""
    tensor.storage.is_picked = False


cdef inline object on_power(int slot, object left, object right):
    if type(left) is Tensor and (<Tensor>left).ndim and type(right) is not Tensor:
        return on_number_power(slot, left, right)
    if slot == IN_PLACE_POWER:
        return on_inplace(slot, left, right)
    return on_binary(slot, left, right)


cdef object on_number_power(int slot, object left, object right):
    """An ndarray's `**`, unlike `np.power`, calls another function for three Python numbers.

    That of NumPy's scalars does not, and a 0-d tensor stands for one of those.
    """
    cdef PyObject* args[2]
    cdef bint in_place = slot == IN_PLACE_POWER
    cdef int power = power_of(<Tensor>left, right)
    if power == ANY_POWER or powers[in_place][power] == NULL:
        return on_inplace(slot, left, right) if in_place else on_binary(slot, left, right)
    if in_place:
        before_augmenting(slot, <Tensor>left)
    args[0], args[1] = <PyObject*>left, <PyObject*>right
    if is_worth_reusing(args[0]):
        return call_offering(<Packet>powers[in_place][power], args, 2, 1)
    return call_packet(<Packet>powers[in_place][power], args, 1, NULL, False)


cdef inline int power_of(Tensor base, object exponent) except -1:
    """Modes, overrides and backends expect `pow`, so it stays unless the result would differ.

    For integers it can't, and the loops for float32 and float64 know these exponents themselves.
    """
    cdef Py_ssize_t whole
    cdef bint differs = is_strided(base.keys) and (base.code == FLOAT16 or base.code >= COMPLEX64)
    if not (SQUARES_BOOLS if base.code == BOOL else differs):
        return ANY_POWER
    if small_int(<PyObject*>exponent, &whole):
        if whole == 2:
            return SQUARE
        return RECIPROCAL if whole == -1 and is_inexact(base.code) else ANY_POWER
    if not is_inexact(base.code):
        return ANY_POWER
    if type(exponent) is float:
        return SQRT if <double>exponent == 0.5 else ANY_POWER
    if isinstance(exponent, StandIn) and type((<StandIn>exponent)._value) is float:
        return SQRT if exponent == 0.5 else ANY_POWER  # the comparison guards its answer
    return ANY_POWER


cdef object on_other_operand(int slot, object left, object right):
    cdef PyObject* args[2]
    cdef bint on_right = is_operand(left)
    operand = as_operand(slot, right, left) if on_right else as_operand(slot, left, right)
    if operand is NotImplemented:
        return NotImplemented
    if isinstance(right if on_right else left, (list, tuple)) and names.get(slot) == "mul":
        tensor = left if on_right else right  # only here: with a name, it is no temporary
        if not tensor.ndim and tensor.dtype.kind in "iu":
            warn(repeated_list_warning())
    args[0], args[1] = <PyObject*>left, <PyObject*>right
    args[on_right] = <PyObject*>operand
    return call_operator(slot, args, 2)


cdef inline object call_operator(int slot, PyObject** args, int count):
    if packets[slot] == NULL:
        return NotImplemented
    if is_worth_reusing(args[0]) or is_worth_reusing(args[count - 1]):
        return call_offering(<Packet>packets[slot], args, count, count)
    return call_packet(<Packet>packets[slot], args, count, NULL, False)


cdef object on_unary(int slot, object tensor):
    cdef PyObject* argument = <PyObject*>tensor
    return call_operator(slot, &argument, 1)


cdef object on_compare(object left, object right, int comparison):
    return on_binary(TD_SLOT_COUNT + comparison, left, right)


td_on_binary, td_on_inplace, td_on_power, td_on_unary = on_binary, on_inplace, on_power, on_unary
td_own_number_slots(Tensor)


def fill_operator(str name not None, Packet packet not None):
    """Have a Python operator call `packet`. `name` is "add" for `+`, "iadd" for `+=`, and so on."""
    cdef int slot

    def forward(Tensor self not None, other, /):
        if name.endswith("pow"):
            return on_power(slot, self, other)
        return (on_inplace if name.startswith("i") else on_binary)(slot, self, other)

    def reflected(Tensor self not None, other, /):
        return on_binary(slot, other, self)

    # The methods are for those who call them by name. Setting one resets its slot: that is next.
    if name in COMPARISONS:
        set_attribute(f"__{name}__", forward)
        slot = TD_SLOT_COUNT + COMPARISONS.index(name)
        td_fill_compare_slot(Tensor, on_compare)
    elif td_fill_number_slot(name.encode()) < 0:
        raise ValueError(f"a Tensor has no slot {name!r}")
    else:
        unary = name in ("neg", "pos", "abs", "invert")
        set_attribute(f"__{name}__", Method(packet) if unary else forward)
        if not unary and not name.startswith("i"):
            set_attribute(f"__r{name}__", reflected)
        slot = td_fill_number_slot(name.encode())
    Py_INCREF(packet)
    packets[slot], names[slot] = <PyObject*>packet, name


def fill_powers(
    Packet square not None, Packet reciprocal not None, Packet sqrt not None, *, bint in_place
):
    """The operators that `**` or `**=` calls for the exponents 2, -1 and 0.5."""
    for power, packet in ((SQUARE, square), (RECIPROCAL, reciprocal), (SQRT, sqrt)):
        Py_INCREF(packet)
        powers[in_place][power] = <PyObject*>packet


cdef inline bint is_basic(PyObject* index) noexcept:
    """Whether an index is made of Python ints, slices of them, None and `...` alone."""
    cdef Py_ssize_t i
    if not is_tuple(index):
        return is_basic_item(index)
    for i in range(size_of(index)):
        if not is_basic_item(items_of(index)[i]):
            return False
    return True


cdef object on_getitem(object tensor, object index):
    cdef PyObject* args[2]
    if not is_basic(<PyObject*>index):
        return get_any(tensor, index)
    args[0], args[1] = <PyObject*>tensor, <PyObject*>index
    return call_packet(get_basic, args, 2, NULL, False)


cdef int on_setitem(object tensor, object index, PyObject* value) except -1:
    cdef PyObject* args[3]
    if value == NULL:
        raise TypeError("a tensor's elements can't be deleted")
    if is_basic(<PyObject*>index) and is_operand(<object>value):
        args[0], args[1], args[2] = <PyObject*>tensor, <PyObject*>index, value
        call_packet(set_basic, args, 3, NULL, False)
    else:
        set_any(tensor, index, <object>value)
    return 0


def fill_indexing(Packet getitem not None, Packet setitem not None, get_other, set_other):
    """Basic indices go straight to two operators, and all else to two functions."""
    global get_basic, set_basic, get_any, set_any
    get_basic, set_basic, get_any, set_any = getitem, setitem, get_other, set_other
    set_attribute("__getitem__", lambda self, index, /: get_other(self, index))
    set_attribute("__setitem__", lambda self, index, value, /: set_other(self, index, value))
    td_fill_getitem_slot(Tensor, on_getitem)
    td_fill_setitem_slot(Tensor, on_setitem)


@cython.final
cdef class Method:
    """An operator as a method. As on an ndarray, keyword-only arguments may come by position.

    With `gathers`, `x.f(2, 3)` means `x.f((2, 3))`.
    """

    cdef vectorcallfunc entry_point
    cdef Packet packet
    cdef bint gathers

    def __cinit__(self, Packet packet not None, *, bint gathers=False):
        self.entry_point = <vectorcallfunc>method_entry
        self.packet, self.gathers = packet, gathers

    def __get__(self, tensor, _cls):
        return self if tensor is None else MethodType(self, tensor)

    def __getattr__(self, name):
        if name in ("__name__", "__qualname__", "__signature__"):
            return getattr(self.packet, name)
        raise AttributeError(name)

    @property
    def __doc__(self):
        return self.packet.__doc__


cdef object method_entry(Method self, PyObject** args, size_t flagged_count, PyObject* keywords):
    cdef Py_ssize_t i, count = PyVectorcall_NARGS(flagged_count)
    cdef tuple gathered
    if self.gathers and count > 2:
        named = 0 if keywords == NULL else len(<tuple>keywords)
        gathered = (
            <object>args[0],
            tuple([<object>args[i] for i in range(1, count)]),
            *[<object>args[count + i] for i in range(named)],
        )
        return call_packet(self.packet, tuple_items(gathered), 2, keywords, True)
    return call_packet(self.packet, args, count, keywords, True)


cdef Method unset = None
enable_vectorcall(Method, <char*>&unset.entry_point - <char*><PyObject*>unset)
mark_method_descriptor(Method)

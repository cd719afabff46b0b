"""One converter for each schema type: a caller's value to the one form that kernels see.

A conversion never loses anything, and its result is immutable, so defaults can be shared.
"""

cimport cython
cimport numpy as cnp
from cpython.number cimport PyNumber_Index

import numpy as np

from tdispatch._core.base import upcalls
from tdispatch.schema.types import OPAQUE, canonical, repeats_one

from tdispatch._core.base.context cimport is_recording
from tdispatch._core.base.dtypes cimport UNSUPPORTED, code_of, code_of_scalar, dtypes
from tdispatch._core.base.keys cimport Device
from tdispatch._core.base.observers cimport StandIn
from tdispatch._core.tensors.tensor cimport Tensor, requires_grad
from tdispatch._core.tensors.wrapping cimport can_share, from_any_array

cnp.import_array()

cdef dict DTYPES_BY_CLASS = {dtype.type: dtype for dtype in dtypes}

MISMATCH = object()  # returned, not raised, so that trying the next overload is cheap


cdef class Converter:
    """Takes anything as it is."""

    cdef object convert(self, object value):
        return value


cdef object as_number(object value):
    """A Python number from one, a NumPy scalar or a 0-d array, unless a gradient would be lost."""
    if type(value) is float or type(value) is int or type(value) is bool or type(value) is complex:
        return value
    if type(value) is Tensor:
        if (<Tensor>value).ndim or (requires_grad(<Tensor>value) and is_recording()):
            return MISMATCH
        value = value.item()  # another library's array may give anything
        return value if type(value) in (bool, int, float, complex) else MISMATCH
    if isinstance(value, cnp.generic) or (type(value) is cnp.ndarray and value.ndim == 0):
        value = value.item() if getattr(value.dtype, "kind", "O") in "biufc" else None
        return value if type(value) in (bool, int, float, complex) else MISMATCH  # no long double
    if isinstance(value, StandIn):
        return float(value)  # which is a guard: a kernel may do anything with such an argument
    for cls in (int, float, complex):
        if isinstance(value, cls):
            return cls(value)
    return PyNumber_Index(value) if is_index(value) else MISMATCH


cdef inline bint is_index(object value):
    return hasattr(type(value), "__index__") and not hasattr(value, "shape")


@cython.final
cdef class TensorConverter(Converter):
    """Scalars stay as they are, so that a kernel can promote them weakly at no cost."""

    cdef bint written

    cdef object convert(self, object value):
        if type(value) is Tensor:
            return value
        if not self.written:
            if code_of_scalar(value) != UNSUPPORTED:
                return value
            if isinstance(value, StandIn):
                return (<StandIn>value)._value
            if isinstance(value, cnp.generic) and not isinstance(value, str):
                value = dtypes[code_of(value.dtype)].type(value)
                return MISMATCH if code_of_scalar(value) == UNSUPPORTED else value
            if isinstance(value, (int, float, complex)):
                return as_number(value)
        elif isinstance(value, cnp.ndarray) and not can_share(<cnp.ndarray>value):
            return MISMATCH  # the write would go to a copy
        cdef Tensor tensor = from_any_array(value)
        if tensor is None:
            return MISMATCH
        tensor.storage.borrowed = True
        return tensor


@cython.final
cdef class ScalarConverter(Converter):
    cdef object convert(self, object value):
        return as_number(value)


@cython.final
cdef class NumberConverter(Converter):
    """To bool, int, float or complex, where the value survives."""

    cdef type target
    cdef tuple sources

    cdef object convert(self, object value):
        if type(value) is self.target:
            return value
        value = as_number(value)
        if type(value) is self.target:
            return value
        if type(value) not in self.sources:
            return MISMATCH
        try:
            number = self.target(value)
        except OverflowError:
            return MISMATCH
        return number if number == value or value != value else MISMATCH


@cython.final
cdef class StringConverter(Converter):
    cdef object convert(self, object value):
        return value if isinstance(value, str) else MISMATCH


@cython.final
cdef class GeneratorConverter(Converter):
    cdef object convert(self, object value):
        return value if isinstance(value, np.random.Generator) else MISMATCH


@cython.final
cdef class DtypeConverter(Converter):
    cdef object convert(self, object value):
        if type(value) is type and value in DTYPES_BY_CLASS:
            return DTYPES_BY_CLASS[value]
        if not isinstance(value, cnp.dtype):
            if not isinstance(value, (type, str)):
                return MISMATCH
            try:
                value = np.dtype(value)
            except (TypeError, ValueError, SyntaxError):
                return MISMATCH
        return dtypes[code_of(<cnp.dtype>value)]


@cython.final
cdef class DeviceConverter(Converter):
    cdef object convert(self, object value):
        if type(value) is Device:
            return value
        return upcalls.find_device(value) if isinstance(value, str) else MISMATCH


@cython.final
cdef class OptionalConverter(Converter):
    cdef Converter element

    cdef object convert(self, object value):
        return None if value is None else self.element.convert(value)


@cython.final
cdef class ListConverter(Converter):
    """To a tuple. `T[N]` takes one T for all N, or none; `T[1]` takes any number."""

    cdef Converter element
    cdef Py_ssize_t size
    cdef bint repeats_one
    cdef bint of_numbers

    cdef object convert(self, object value):
        cdef tuple items
        cdef list changed = None
        cdef Py_ssize_t i
        if type(value) is tuple:
            items = <tuple>value
        elif type(value) is list:
            items = tuple(<list>value)
        elif type(value) is int and self.size == 1:
            item = self.element.convert(value)
            return MISMATCH if item is MISMATCH else (item,)
        elif isinstance(value, (list, tuple, range)):
            items = tuple(value)
        elif self.of_numbers and type(value) in (Tensor, cnp.ndarray) and value.ndim == 1:
            items = tuple(value)
        else:
            item = self.element.convert(value) if self.repeats_one else MISMATCH
            return MISMATCH if item is MISMATCH else (item,) * self.size
        if self.size > 1 and 0 != len(items) != self.size:
            return MISMATCH
        for i in range(len(items)):
            item = self.element.convert(items[i])
            if item is MISMATCH:
                return MISMATCH
            if item is not items[i]:
                if changed is None:
                    changed = list(items)
                changed[i] = item
        return items if changed is None else tuple(changed)


cdef dict NUMBERS = {
    "bool": (bool, (int,)),
    "int": (int, (bool,)),
    "float": (float, (bool, int)),
    "complex": (complex, (bool, int, float)),
}
cdef dict SIMPLE = {
    "Scalar": ScalarConverter,
    "str": StringConverter,
    "Dimname": StringConverter,
    "Generator": GeneratorConverter,
    "ScalarType": DtypeConverter,
    "Device": DeviceConverter,
} | dict.fromkeys(OPAQUE, Converter)
cdef dict made = {}


cdef Converter converter_for(object type_, bint written):
    converter = made.get((type_, written))
    if converter is None:
        converter = made[type_, written] = make_converter(type_, written)
    return converter


cdef Converter make_converter(object type_, bint written):
    cdef OptionalConverter optional
    cdef ListConverter sequence
    cdef TensorConverter tensor
    cdef NumberConverter number
    base = canonical(type_.base)
    if type_.is_optional:
        optional = OptionalConverter()
        optional.element = converter_for(type_.element, written)
        return optional
    if type_.is_list:
        sequence = ListConverter()
        sequence.element = converter_for(type_.element, written)
        sequence.size, sequence.of_numbers = type_.size or 0, base in NUMBERS
        sequence.repeats_one = repeats_one(type_)
        return sequence
    if base == "Tensor":
        tensor = TensorConverter()
        tensor.written = written
        return tensor
    if base in NUMBERS:
        number = NumberConverter()
        number.target, number.sources = NUMBERS[base]
        return number
    return SIMPLE[base]()

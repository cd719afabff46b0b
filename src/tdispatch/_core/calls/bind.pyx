"""Binding: from a vectorcall's array to a C stack in schema order."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XINCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport uint64_t

import sys
from collections import namedtuple
from keyword import iskeyword

from tdispatch._core.base import upcalls
from tdispatch._core.base.messages import describe_mismatch, numpy_spelling
from tdispatch.errors import SchemaError, did_you_mean
from tdispatch.schema.types import canonical, default_value

from tdispatch._core.base.capi cimport (
    enter_recursion,
    items_of,
    leave_recursion,
    lowest_bit,
    size_of,
    tuple_items,
)
from tdispatch._core.calls.converters cimport MISMATCH, Converter, converter_for
from tdispatch._core.tensors.tensor cimport Tensor

cdef enum:
    FOUND_LATE = 128  # beside the TAKES_ flags: its default is a device's name, found at each call

cdef object REQUIRED = object()
cdef dict PLAIN = {
    "int": TAKES_INT,
    "float": TAKES_FLOAT,
    "bool": TAKES_BOOL,
    "Scalar": TAKES_INT | TAKES_FLOAT | TAKES_BOOL,
    "Any": TAKES_ANY,
}


cdef class Signature:
    """A schema, in the form that a call needs it."""

    def __cinit__(self, schema):
        cdef uint64_t bit
        cdef int position
        arguments, returns = tuple(schema.arguments), tuple(schema.returns)
        if max(len(arguments), len(returns)) > MAX_ARGUMENTS:
            raise SchemaError(f"a schema has at most {MAX_ARGUMENTS} arguments and results")
        self.schema, self.name, self.count = schema, schema.full_name, len(arguments)
        self.names = tuple([sys.intern(argument.name) for argument in arguments])
        self.positional = sum([not argument.kwarg_only for argument in arguments])
        self.keywords = self.names[self.positional:] or None
        self.converters = tuple([converter_for(a.type, a.is_write) for a in arguments])
        self.defaults = tuple(map(default_of, arguments, self.converters))
        self.device_argument = -1
        for position, argument in enumerate(arguments):
            bit = <uint64_t>1 << position
            self.takes[position] = taken_as_is(argument.type, argument.is_write)
            if argument.type.base == "Device" and type(self.defaults[position]) is str:
                self.takes[position] |= FOUND_LATE
            if not argument.has_default or self.takes[position] & FOUND_LATE:
                self.required = position + 1
            if argument.type.base == "Tensor":
                if "[" in argument.type:
                    self.tensor_lists |= bit
                else:
                    self.tensors |= bit
                if argument.is_write:
                    self.written |= bit
                elif argument.name == "indices":
                    self.host_indices |= bit
            elif argument.type in ("Device", "Device?") and self.device_argument < 0:
                self.device_argument = position
        self.result_converters = tuple([converter_for(result.type, False) for result in returns])
        sources = [schema.aliased_argument(result) for result in returns]
        self.sources = tuple([
            source if source is not None and has(self.tensors, source) else -1 for source in sources
        ])
        self.returns_tensor = len(returns) == 1 and returns[0].type == "Tensor"
        self.viewed = self.sources[0] if self.returns_tensor else -1
        self.returns_fresh_tensor = self.returns_tensor and self.viewed < 0
        self.result_type = result_type_of(schema)


cdef int taken_as_is(object type_, bint written) except -1:
    """The values that this type's converter would return unchanged."""
    if type_.is_optional:
        return TAKES_NONE | taken_as_is(type_.element, written)
    if type_.is_list:
        return TAKES_INTS if canonical(type_.element) == "int" and (type_.size or 1) == 1 else 0
    if type_ == "Tensor":
        return TAKES_TENSOR | (0 if written else TAKES_INT | TAKES_FLOAT | TAKES_BOOL)
    return PLAIN.get(canonical(type_), 0)


def default_of(argument, Converter converter):
    if not argument.has_default:
        return REQUIRED
    value = default_value(argument)
    try:
        value = converter.convert(value)
    except ValueError:
        if type(value) is not str or value.partition(":")[0] not in upcalls.device_types():
            raise
        return value  # a device that this machine lacks, which only a call that uses it needs
    if value is MISMATCH:
        raise SchemaError(f"the default in '{argument}' does not fit its type")
    return value


cdef object result_type_of(schema):
    """Several results that all have names come as a named tuple."""
    names = [result.name for result in schema.returns]
    if len(names) < 2 or any([not n or n[0] == "_" or iskeyword(n) for n in names]):
        return None
    cls = namedtuple(f"{schema.name.rpartition(':')[2]}_result", names)
    cls.__reduce__ = lambda self: (tuple, (tuple(self),))  # the class has no importable name
    return cls


cdef object pack_results(Signature signature, list results):
    """What a call returns for one value per result."""
    if len(results) < 2:
        return results[0] if results else None
    if signature.result_type is None:
        return tuple(results)
    return tuple.__new__(signature.result_type, results)


cdef int position_of(Signature signature, PyObject* name) except -2:
    cdef PyObject** names = tuple_items(signature.names)
    cdef int position
    for position in range(signature.count):
        if names[position] == name:
            return position
    for position in range(signature.count):  # a name that was built at run time is not interned
        if <object>names[position] == <object>name:
            return position
    keyword = (<object>name).rstrip("_")  # Python spells the argument `from` as `from_`
    if iskeyword(keyword) and keyword in signature.names:
        return signature.names.index(keyword)
    return -1


cdef bint place_keywords(
    Signature signature, PyObject** args, Py_ssize_t count, PyObject* keywords, Binding* binding
) except -1:
    cdef Py_ssize_t i
    cdef int position
    for i in range(size_of(keywords)):
        position = position_of(signature, items_of(keywords)[i])
        if position < 0:
            return refuse(binding, UNKNOWN_KEYWORD, 0, items_of(keywords)[i])
        if position < count:
            return refuse(binding, GIVEN_TWICE, position, NULL)
        binding.stack[position] = args[count + i]
    return True


cdef bint convert_from(Signature signature, int first, Binding* binding) except -1:
    """Convert what needs it, from this position on. Unless that works, nothing is left to undo."""
    cdef PyObject* value
    cdef int position
    for position in range(first, signature.count):
        value = binding.stack[position]
        if value == <PyObject*>REQUIRED:
            unbind(binding)
            return refuse(binding, MISSING, position, NULL)
        if value == items_of(<PyObject*>signature.defaults)[position]:
            if not signature.takes[position] & FOUND_LATE:
                continue
        if is_taken(signature.takes[position], value):
            continue
        if not convert(signature, position, binding):
            unbind(binding)
            return refuse(binding, WRONG_TYPE, position, value)
    return True


cdef bint convert(Signature signature, int position, Binding* binding) except -1:
    cdef PyObject* converter = items_of(<PyObject*>signature.converters)[position]
    try:
        value = (<Converter>converter).convert(<object>binding.stack[position])
    except BaseException as error:
        unbind(binding)
        if type(error) not in (TypeError, ValueError):
            raise
        where = f"{signature.name}: argument '{signature.names[position]}'"
        raise type(error)(f"{where}: {error}") from None
    if value is MISMATCH:
        return False
    Py_INCREF(value)
    binding.stack[position] = <PyObject*>value
    binding.converted |= <uint64_t>1 << position
    return True


cdef str explain(Signature signature, Binding* binding, Py_ssize_t count):
    """Why `bind` returned False."""
    if binding.problem == TOO_MANY:
        text = f"takes at most {binding.position} positional arguments, got {count}"
        if binding.position < signature.count:
            text += f". Pass '{signature.names[binding.position]}' by name"
        return text
    if binding.problem == UNKNOWN_KEYWORD:
        name = <str>binding.culprit
        hint = numpy_spelling(name, signature.names) or did_you_mean(name, signature.names)
        return f"has no argument {name!r}.{hint}"
    argument = signature.schema.arguments[binding.position]
    if binding.problem == GIVEN_TWICE:
        return f"got argument '{argument.name}' both by position and by name"
    if binding.problem == MISSING:
        return f"is missing argument '{argument.name}' ({argument.type})"
    return describe_mismatch(argument, <object>binding.culprit)


cdef tuple as_tuple(PyObject** items, Py_ssize_t count):
    cdef tuple result = PyTuple_New(count)
    cdef Py_ssize_t i
    for i in range(count):
        Py_XINCREF(items[i])
        PyTuple_SET_ITEM(result, i, <object>items[i])
    return result


cpdef list flatten(object value, list into):
    """Append the tensors in a value, through any tuples and lists."""
    if type(value) is Tensor:
        into.append(value)
    elif isinstance(value, (tuple, list)):
        enter_recursion()  # a list may contain itself
        try:
            for item in value:
                if type(item) is not float:
                    flatten(item, into)
        finally:
            leave_recursion()
    return into


cdef list tensors_among(PyObject** args, uint64_t mask):
    cdef list found = []
    while mask:
        flatten(<object>args[lowest_bit(mask)], found)
        mask &= mask - 1
    return found


def tensors_in(value):
    """The tensors in a value, through any tuples and lists."""
    return flatten(value, [])

"""What a kernel returned, checked against the schema and turned into Tensors."""

cimport numpy as cnp
from libc.stdint cimport uint64_t

from bisect import bisect

from tdispatch._core.base.messages import describe, moved_error
from tdispatch.schema.model import Type

from tdispatch._core.base.capi cimport lowest_bit
from tdispatch._core.base.dtypes cimport code_of
from tdispatch._core.base.keys cimport META_ID, device_id, device_of, mixes_with_cpu
from tdispatch._core.calls.bind cimport has, pack_results, tensors_among
from tdispatch._core.calls.converters cimport MISMATCH, Converter, converter_for
from tdispatch._core.calls.result_specs cimport TensorSpec, allocate_spec
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.replayed_views cimport is_around
from tdispatch._core.tensors.tensor cimport Tensor, is_strided, is_tensor, on_cpu
from tdispatch._core.tensors.wrapping cimport array_of, from_any_array, scalar_tensor

cnp.import_array()

# A type has one converter, which tells the common ones apart sooner than the schema does.
cdef Converter TENSOR = converter_for(Type("Tensor"), False)
cdef Converter TENSORS = converter_for(Type("Tensor[]"), False)


cdef object check_results(Operator op, Keys keys, PyObject** args, object returned):
    cdef Py_ssize_t count = len(op.sources)
    if op.returns_fresh_tensor:
        result = as_tensor(op, keys, args, returned, -1, None)
        if result is MISMATCH:
            raise wrong_result(op, keys, "a Tensor", returned)
        return result
    if count == 0:
        if returned is not None:
            raise wrong_result(op, keys, "nothing", returned)
        return None
    if count == 1:
        return check_result(op, keys, args, 0, returned, {})
    if returned is None and all([source >= 0 and has(op.written, source) for source in op.sources]):
        returned = (None,) * count
    values = tuple(returned) if isinstance(returned, (tuple, list)) else ()
    if len(values) != count:
        raise wrong_result(op, keys, f"a tuple of {count} results", returned)
    cdef dict seen = {}
    return pack_results(
        op, [check_result(op, keys, args, i, values[i], seen) for i in range(count)]
    )


cdef object wrong_result(Operator op, Keys keys, str expected, object returned):
    return TypeError(
        f"{op.name} returns {expected}, but its kernel returned {describe(returned)} "
        f"on {device_of(keys)}\n  schema: {op.schema}"
    )


cdef object check_result(
    Operator op, Keys keys, PyObject** args, Py_ssize_t index, object value, dict seen
):
    cdef int source = op.sources[index]
    if source >= 0 and has(op.written, source):
        written = <object>args[source]
        if value is None or as_tensor(op, keys, args, value, source, None) is written:
            return written
        raise wrong_result(op, keys, f"the '{op.names[source]}' that it fills", value)
    cdef Converter converter = <Converter>op.result_converters[index]
    if converter is TENSOR:
        result = as_tensor(op, keys, args, value, source, seen)
    elif converter is TENSORS and only_tensors(value):
        result = list(value)
    elif (type_ := op.schema.returns[index].type).base == "Tensor":
        result = as_tensors(op, keys, args, value, type_, source, seen)
    else:
        result = converter.convert(value)
        result = list(result) if type(result) is tuple and "[" in type_ else result
    if result is MISMATCH:
        place = f" as result {index}" if len(op.sources) > 1 else ""
        raise wrong_result(op, keys, f"{op.schema.returns[index].type}{place}", value)
    return result


cdef bint only_tensors(object value) except -1:
    return type(value) in (list, tuple) and all([type(item) is Tensor for item in value])


cdef object as_tensors(
    Operator op, Keys keys, PyObject** args, object value, object type_, int source, dict seen
):
    if type_.is_optional:
        if value is None:
            return None
        type_ = type_.element
    if not type_.is_list:
        return as_tensor(op, keys, args, value, source, seen)
    if not isinstance(value, (tuple, list)) or (type_.size or 1) not in (1, len(value)):
        return MISMATCH
    items = [as_tensors(op, keys, args, item, type_.element, source, seen) for item in value]
    return MISMATCH if any([item is MISMATCH for item in items]) else items


cdef object as_tensor(Operator op, Keys keys, PyObject** args, object value, int source, dict seen):
    """`source` is the argument that the schema lets this result alias, or -1.

    `seen` has the earlier results by their memory's owner's id, where there may be several.
    """
    cdef uint64_t mask = op.tensors
    cdef PyObject* argument
    cdef Tensor tensor
    if type(value) is Tensor:
        return value
    if value is None:
        return MISMATCH
    if source >= 0 and is_tensor(args[source]) and is_around(<Tensor>args[source], value):
        return <object>args[source]
    while mask:
        argument = args[lowest_bit(mask)]
        if is_tensor(argument) and is_around(<Tensor>argument, value):
            return <object>argument
        mask &= mask - 1
    if op.tensor_lists:
        for other in tensors_among(args, op.tensor_lists):
            if is_around(<Tensor>other, value):
                return other
    if type(value) is TensorSpec and device_id(keys) == META_ID:
        tensor = allocate_spec(<TensorSpec>value, keys)
        if source >= 0 and is_tensor(args[source]):
            join_storage(tensor, <Tensor>args[source])
        return tensor
    try:
        if isinstance(value, cnp.generic):
            return scalar_tensor(value, code_of(value.dtype), keys)
        tensor = from_any_array(value)
    except TypeError as error:
        raise TypeError(f"{op.name}: what its kernel returned: {error}") from None
    if tensor is None:
        return MISMATCH
    if on_cpu(tensor) and not is_strided(keys) and op.device_argument < 0:
        if not mixes_with_cpu(keys) and device_of(keys).backend.xp is not None:
            # NumPy took the library's array to the host.
            raise moved_error(op.name, device_of(keys), tensor.device)
    if mixes_with_cpu(tensor.keys) and is_strided(keys) and op.tensors | op.tensor_lists:
        return clone(tensor)  # it may hold an operand's ndarray: see `mixed_calls`
    if source >= 0 and not on_cpu(tensor) and not device_of(tensor.keys).backend.aliases:
        tensor = clone(tensor)
        tensor.read_only = True  # a write to it could not be replayed on its base
    elif source >= 0 and is_tensor(args[source]) and points_into(tensor, <Tensor>args[source]):
        join_storage(tensor, <Tensor>args[source])
    elif is_in_argument(op, args, tensor) or (seen is not None and is_repeated(tensor, seen)):
        return clone(tensor)  # or it would be a way to write to that other tensor unseen
    return tensor


cdef bint is_in_argument(Operator op, PyObject** args, Tensor result) except -1:
    if not on_cpu(result):
        backend = device_of(result.keys).backend
        if backend.xp is None or not backend.aliases:  # only the others can tell what is shared
            return False
    elif cnp.PyArray_CHKFLAGS(result.wrapped, cnp.NPY_ARRAY_OWNDATA):
        return False
    for other in tensors_among(args, op.tensors | op.tensor_lists):
        if points_into(result, <Tensor>other):
            return True
    return False


cdef bint is_repeated(Tensor result, dict seen) except -1:
    owner = result.wrapped
    if on_cpu(result) and owner.base is not None:
        owner = owner.base
    if id(owner) in seen:
        return True
    if on_cpu(result):
        # Any other owner, as Numba's, may be one of many for the same memory.
        if None not in seen and not owns_memory(owner):
            seen[None] = sorted([extent(x) for x in seen.values() if on_cpu(<Tensor>x)])
        if None in seen and not takes_place(seen[None], extent(result)):
            return True
    seen[id(owner)] = result
    return False


cdef inline bint owns_memory(object owner) noexcept:
    return cnp.PyArray_Check(owner) and cnp.PyArray_CHKFLAGS(owner, cnp.NPY_ARRAY_OWNDATA)


cdef tuple extent(Tensor tensor):
    return <size_t>tensor.storage.start, <size_t>tensor.storage.start + tensor.storage.nbytes


cdef bint takes_place(list taken, tuple wanted) except -1:
    """Add an extent to sorted ones, unless it overlaps one."""
    cdef Py_ssize_t i = bisect(taken, wanted)
    if (i and taken[i - 1][1] > wanted[0]) or (i < len(taken) and taken[i][0] < wanted[1]):
        return False
    taken.insert(i, wanted)
    return True


cdef bint points_into(Tensor result, Tensor argument) except -1:
    if device_id(result.keys) != device_id(argument.keys):
        return False
    if on_cpu(result):
        return 0 <= result.data - argument.storage.start < max(argument.storage.nbytes, 1)
    return device_of(result.keys).backend.shares_memory(array_of(result), array_of(argument))


cdef void join_storage(Tensor view, Tensor base) noexcept:
    view.storage = base.storage
    view.read_only |= base.read_only
    if on_cpu(view):
        view.wrapped = None  # `is_exclusive` counts on a cached ndarray holding the storage itself

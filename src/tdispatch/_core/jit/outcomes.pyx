"""What a user's kernel did in a replay that then failed. The real run takes it from here.

So no user's kernel runs twice for one call, whatever makes the replay fail: a warning, an error, or
a result of another shape than the traced one.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject

from tdispatch._core.autograd.watches import expect_write

from tdispatch._core.base.capi cimport refcount
from tdispatch._core.calls.bind cimport flatten
from tdispatch._core.tensors.copying cimport clone, copy_into
from tdispatch._core.tensors.replayed_views cimport current_array, write_array
from tdispatch._core.tensors.tensor cimport Tensor, become, is_strided

cnp.import_array()


@cython.final
cdef class Outcome:
    cdef object hand_out(self, Call call, tuple arguments):
        if self.written is None or call.op is not self.op:
            return call.run(arguments)
        for tensor, copy in zip(call.written(arguments), self.written):
            restore(tensor, copy)
        for tensor, copy in self.results:
            restore(tensor, copy)
        if self.error is not None:
            raise self.error
        cdef list given = flatten(arguments, [])
        twins = {
            id(tensor): given[position]
            for tensor, position in zip(flatten(self.result, []), self.aliases) if position >= 0
        }
        return replaced(self.result, lambda tensor: twins.get(id(tensor), tensor))


cdef Outcome outcome_of(Call call, tuple arguments, object result, object error):
    cdef Outcome outcome = Outcome.__new__(Outcome)
    cdef Tensor tensor
    cdef list given = flatten(arguments, []), returned = flatten(result, [])
    outcome.aliases, outcome.results = aliases_of(given, returned), []
    for tensor, position in zip(returned, outcome.aliases):
        if position < 0:
            if not tensor.read_only and (call.keeps_copies or call.has_company and is_lent(tensor)):
                outcome.results.append((tensor, clone(tensor)))
        elif given[position] is not tensor:
            return outcome  # a view of the replay's own memory: only running it again makes one
    outcome.op, outcome.result, outcome.error = call.op, result, error
    outcome.written = [clone(tensor) for tensor in call.written(arguments)]
    return outcome


cdef list aliases_of(list given, list returned):
    """For each tensor that a kernel has returned, which of those that it got it is on, or -1."""
    return [alias_among(given, <Tensor>tensor) for tensor in returned]


cdef Py_ssize_t alias_among(list given, Tensor tensor) noexcept:
    cdef Py_ssize_t position, found = -1
    for position in range(len(given)):
        if given[position] is tensor:
            return position
        if (<Tensor>given[position]).storage is tensor.storage:
            found = position
    return found


cdef bint is_lent(Tensor tensor) except -1:
    """Whether the kernel may still hold this memory, to use it again in another call."""
    cdef PyObject* owner = <PyObject*>tensor.storage.owner
    if not isinstance(tensor.storage.owner, cnp.ndarray):
        return True
    return refcount(owner) > 1 or cnp.PyArray_BASE(<cnp.ndarray>owner) != NULL


cdef object replaced(object value, object replace):
    if type(value) is Tensor:
        return replace(value)
    if not isinstance(value, (tuple, list)):
        return value
    items = [replaced(item, replace) for item in value]
    return items if type(value) is list else tuple.__new__(type(value), items)


cdef int restore(object tensor, object copy) except -1:
    """Give a tensor the values of a copy, as a declared write would."""
    expect_write(tensor)
    if tensor.shape != copy.shape:
        return become(<Tensor>tensor, <Tensor>copy)
    if is_strided((<Tensor>tensor).keys):
        return copy_into(<Tensor>tensor, <Tensor>copy)
    return write_array(<Tensor>tensor, current_array(<Tensor>copy))


def put_back(Tensor tensor not None, Tensor copy not None):
    """Undo the writes to a tensor, if it is one that can have had any."""
    if not tensor.read_only and tensor.size and tensor.shape == copy.shape:
        if is_strided(tensor.keys) or tensor.storage.writes:
            restore(tensor, copy)

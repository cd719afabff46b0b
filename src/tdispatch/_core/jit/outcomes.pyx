"""What a user's kernel did in a replay that then failed. The real run takes it from here.

So no user's kernel runs twice for one call, whatever makes the replay fail: a warning, an error, or
a result of another shape than the traced one.
"""

cimport cython

from tdispatch._core.autograd.python_nodes import expect_write

from tdispatch._core.calls.bind cimport flatten
from tdispatch._core.tensors.copying cimport clone, copy_into
from tdispatch._core.tensors.replayed_views cimport current_array, write_array
from tdispatch._core.tensors.tensor cimport Tensor, become, is_strided


@cython.final
cdef class Outcome:
    cdef object hand_out(self, Call call, tuple arguments):
        if self.written is None or call.op is not self.op:
            return call.run(arguments)
        cdef list written = call.written(arguments)
        for tensor, copy in zip(written, self.copies):
            restore(tensor, copy)
        if self.error is not None:
            raise self.error
        twins = {id(old): new for old, new in zip(self.written, written)}
        return replaced(self.result, lambda tensor: twins.get(id(tensor), tensor))


cdef Outcome outcome_of(Call call, tuple arguments, object result, object error):
    cdef Outcome outcome = Outcome.__new__(Outcome)
    cdef Tensor tensor
    cdef list written = call.written(arguments)
    kept = {id(tensor) for tensor in written}
    given = {id(tensor.storage) for tensor in flatten(arguments, [])}
    for tensor in flatten(result, []):
        if id(tensor) not in kept and id(tensor.storage) in given:
            return outcome  # a view of the replay's own memory: only running it again makes one
    outcome.op, outcome.result, outcome.error, outcome.written = call.op, result, error, written
    outcome.copies = [clone(tensor) for tensor in written]
    if call.keeps_copies:
        outcome.result = replaced(result, lambda x: x if id(x) in kept else clone(x))
    return outcome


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

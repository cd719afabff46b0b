"""What a tape holds, and running it again. Its tensors are numbered slots, so it keeps none alive."""

cimport cython

from tdispatch._core.autograd.saved cimport save_as_is
from tdispatch._core.autograd.view_chains cimport follow
from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.calls.bind cimport flatten
from tdispatch._core.calls.dispatch cimport run_in
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Reference:
    """The tensor in a slot, or the view of it that a path leads to."""


cdef object resolved(object value, dict slots):
    if type(value) is tuple:
        return tuple([resolved(item, slots) for item in <tuple>value])
    if type(value) is not Reference:
        return value
    cdef Tensor tensor = <Tensor>slots[(<Reference>value).slot]
    return follow(tensor, (<Reference>value).path) if (<Reference>value).path else tensor


cdef class TapeStep:
    def __cinit__(self):
        self.reads, self.fills = [], []

    cdef int run(self, dict slots, list values) except -1:
        raise NotImplementedError


@cython.final
cdef class Taken(TapeStep):
    """A value from outside, which is kept."""

    cdef int run(self, dict slots, list _values) except -1:
        cdef Tensor tensor = self.saved.restore(None, False)
        slots[self.fills[0]] = clone(tensor) if self.is_written else tensor
        return 0


@cython.final
cdef class Called(TapeStep):
    """A call of a backend's kernel. What the layers above made of it is in its arguments."""

    cdef int run(self, dict slots, list _values) except -1:
        cdef tuple arguments = resolved(self.arguments, slots)
        returned = run_in(self.row, self.op, self.keys, tuple_items(arguments))
        for slot, tensor in zip(self.results, flatten(returned, [])):
            if slot is not None:
                slots[slot] = tensor
        return 0


@cython.final
cdef class Wanted(TapeStep):
    """A value that backward needs. It is saved anew, since a later step may write it."""

    cdef int run(self, dict slots, list values) except -1:
        values[self.place] = save_as_is(<Tensor>resolved(self.reference, slots), None, False)
        return 0


cdef list needed_steps(list steps):
    """Those that a Wanted follows from, each with the slots that no later one needs."""
    cdef TapeStep step
    cdef set live = set()
    cdef list needed = []
    for step in reversed(steps):
        if type(step) is Wanted or not live.isdisjoint(step.fills):
            step.last_uses = list({*step.reads, *step.fills} - live)
            live.update(step.reads)
            needed.append(step)
    needed.reverse()
    return needed


cdef list run_steps(list steps, Py_ssize_t count):
    """A Saved for each of so many Wanted steps."""
    cdef TapeStep step
    cdef dict slots = {}
    cdef list values = [None] * count
    for step in steps:
        step.run(slots, values)
        for slot in step.last_uses:
            del slots[slot]
    return values

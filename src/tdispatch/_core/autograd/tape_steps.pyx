"""What a tape holds, and running it again.

Its tensors are numbered slots, so it keeps none alive. Its steps are hidden from the garbage
collector, which would spend longer on them than the calls take.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.weakref cimport PyWeakref_NewRef

from tdispatch._core.autograd.saved cimport save_as_is
from tdispatch._core.autograd.view_chains cimport follow
from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.calls.bind cimport flatten, tensors_among
from tdispatch._core.calls.dispatch cimport run_in
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.tensor cimport MAX_DIMS, on_cpu


@cython.final
@cython.no_gc
cdef class Reference:
    """The tensor in a slot, or the view of it that a path leads to."""

    cdef bint is_to(self, Tensor tensor) except -1:
        """For one on the same storage. On the CPU any with the same elements will do."""
        return self.mark == layout_of(tensor) if on_cpu(tensor) else self.mark() is tensor


cdef Reference new_reference(object slot, Tensor tensor):
    cdef Reference reference = Reference.__new__(Reference)
    reference.slot, reference.edits = slot, tensor.storage.edits
    reference.mark = layout_of(tensor) if on_cpu(tensor) else PyWeakref_NewRef(tensor, None)
    return reference


cdef bytes layout_of(Tensor tensor):
    cdef Py_ssize_t words[2 + 2 * MAX_DIMS]
    cdef int axis
    words[0], words[1] = <Py_ssize_t>tensor.data, tensor.code
    for axis in range(tensor.ndim):
        words[2 + 2 * axis], words[3 + 2 * axis] = tensor.dims[axis], tensor.strides[axis]
    return PyBytes_FromStringAndSize(<char*>words, (2 + 2 * tensor.ndim) * sizeof(Py_ssize_t))


cdef object resolved(object value, dict slots):
    if type(value) is tuple:
        return tuple([resolved(item, slots) for item in <tuple>value])
    if type(value) is not Reference:
        return value
    cdef Tensor tensor = <Tensor>slots[(<Reference>value).slot]
    return follow(tensor, (<Reference>value).path) if (<Reference>value).path else tensor


@cython.no_gc
cdef class TapeStep:
    def __cinit__(self):
        self.fills = ()

    cdef int run(self, dict slots, list values) except -1:
        raise NotImplementedError


@cython.final
@cython.no_gc
cdef class Taken(TapeStep):
    """A value from outside, which is kept."""

    cdef int run(self, dict slots, list _values) except -1:
        cdef Tensor tensor = self.saved.restore(None, False)
        slots[self.fills[0]] = clone(tensor) if self.is_written else tensor
        return 0


@cython.final
@cython.no_gc
cdef class Called(TapeStep):
    """A call of a backend's kernel. What the layers above made of it is in its arguments."""

    cdef int run(self, dict slots, list _values) except -1:
        cdef tuple arguments = resolved(self.reads, slots)
        for tensor in tensors_among(tuple_items(arguments), self.op.written):
            (<Tensor>tensor).read_only = False  # as the engine made it, to add to repeated elements
        returned = run_in(self.row, self.op, self.keys, tuple_items(arguments))
        for index, tensor in enumerate(flatten(returned, [])):
            if self.fills[index] is not None:
                slots[self.fills[index]] = tensor
        return 0


@cython.final
@cython.no_gc
cdef class Wanted(TapeStep):
    """A value that backward needs. It is saved anew, since a later step may write it."""

    cdef int run(self, dict slots, list values) except -1:
        values[self.place] = save_as_is(<Tensor>resolved(self.reads, slots), None, False)
        return 0


cdef list needed_steps(list steps):
    """Those that a Wanted follows from, each with the slots that no later one needs."""
    cdef TapeStep step
    cdef set live = set()
    cdef list needed = [], last_uses = []
    for step in reversed(steps):
        if (<Wanted>step).place < 0 if type(step) is Wanted else live.isdisjoint(step.fills):
            continue
        add_reads(step.reads, live, last_uses)
        for slot in step.fills:
            if slot is not None and slot not in live:
                last_uses.append(slot)
        step.last_uses = tuple(last_uses)
        last_uses.clear()
        needed.append(step)
    needed.reverse()
    return needed


cdef int add_reads(object value, set live, list new) except -1:
    if type(value) is tuple:
        for item in <tuple>value:
            add_reads(item, live, new)
    elif type(value) is Reference and (<Reference>value).slot not in live:
        live.add((<Reference>value).slot)
        new.append((<Reference>value).slot)
    return 0


cdef list run_steps(list steps, Py_ssize_t count):
    """A Saved at each place that a Wanted has, of so many."""
    cdef TapeStep step
    cdef dict slots = {}
    cdef list values = [None] * count
    for step in steps:
        step.run(slots, values)
        for slot in step.last_uses:
            del slots[slot]
    return values

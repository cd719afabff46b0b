"""Making templates from the values of a traced run."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject

from collections import OrderedDict
from dataclasses import is_dataclass
from enum import Enum
from types import SimpleNamespace
from weakref import ref

from tdispatch._core.jit.steps import Untraceable

from tdispatch._core.autograd.graph cimport Leaf
from tdispatch._core.base.capi cimport enter_recursion, leave_recursion, refcount
from tdispatch._core.base.keys cimport Device
from tdispatch._core.base.observers cimport StandIn
from tdispatch._core.jit.signatures cimport is_container
from tdispatch._core.jit.steps cimport FIRST_INPUT, INPUT, RETURNED, Buffer
from tdispatch._core.jit.templates cimport (
    Again,
    Constant,
    Container,
    Exported,
    Given,
    Held,
    Number,
    Placed,
    model_of,
)
from tdispatch._core.jit.values cimport is_plain
from tdispatch._core.tensors.strided cimport extent
from tdispatch._core.tensors.tensor cimport Tensor, on_cpu, requires_grad
from tdispatch._core.tensors.wrapping cimport can_share, from_ndarray

cnp.import_array()


@cython.final
cdef class Known:
    """The objects of a run that a template can name."""

    def __cinit__(self, Memory memory not None, list inputs not None):
        cdef Tensor tensor
        self.memory, self.inputs = memory, inputs
        self.slots, self.storages, self.stand_ins, self.first_on = {}, set(), {}, {}
        for slot, tensor in enumerate(inputs, FIRST_INPUT):
            self.slots.setdefault(id(tensor), (ref(tensor), slot))
            self.storages.add(id(tensor.storage))
            if not on_cpu(tensor):
                self.note_elsewhere(tensor, slot)

    cdef int note_elsewhere(self, Tensor tensor, Py_ssize_t slot) except -1:
        if refcount(<PyObject*>tensor.storage) == 1:  # the address may be that of one that is gone
            self.first_on.pop(id(tensor.storage), None)
        first = self.first_on.setdefault(id(tensor.storage), slot)
        self.memory.trace.elsewhere[slot] = model_of(tensor), first
        return 0


cdef Sketch new_sketch(Known known, Role role):
    cdef Sketch sketch = Sketch.__new__(Sketch)
    sketch.known, sketch.role, sketch.buffers, sketch.kept, sketch.seen = known, role, [], [], {}
    return sketch


@cython.final
cdef class Sketch:
    """Makes the template of one value, and lists the buffers that it names."""

    cdef Template of(self, object value):
        enter_recursion()
        try:
            return template_of(self, value)
        finally:
            leave_recursion()


cdef Template template_of(Sketch self, object value):
    if type(value) is Tensor:
        is_array = self.gives_arrays or (self.role == RESULT and id(value) in self.known.exported)
        if is_array and on_cpu(<Tensor>value) and not requires_grad(<Tensor>value):
            return exported(of_tensor(self, <Tensor>value), (<Tensor>value).ndim == 0)
        return of_tensor(self, <Tensor>value)
    stand_in = self.known.stand_ins.get(id(value._value if isinstance(value, StandIn) else value))
    if stand_in is not None:
        return of_stand_in(self, stand_in)
    if isinstance(value, StandIn):  # of a run that is over
        return constant(value._value)
    if id(value) in self.seen:
        return again(self, value)
    if self.role == RESULT and id(value) in self.known.given:
        return given(self.known.given[id(value)])
    if self.role == RESULT and id(value) in self.known.lasting:
        if not (self.gives_arrays and is_container(value)):
            return constant(value)
    if type(value) is cnp.ndarray and self.role != RESULTS:
        return of_ndarray(self, value)
    cdef Container made = of_container(self, value)
    if made is not None:
        return made
    if self.role == RESULT and not (is_plain(value) or isinstance(value, (type, Enum, Device))):
        raise Untraceable("result", type(value).__name__)
    return constant(value)


cdef Template constant(object value):
    cdef Constant made = Constant.__new__(Constant)
    made.value = value
    return made


cdef Template given(Py_ssize_t number):
    cdef Given made = Given.__new__(Given)
    made.number = number
    return made


cdef Template exported(Template tensor, bint as_scalar):
    cdef Exported made = Exported.__new__(Exported)
    made.tensor, made.as_scalar = tensor, as_scalar
    return made


cdef Template again(Sketch self, object value):
    cdef Again made = Again.__new__(Again)
    made.first = self.seen[id(value)]
    if made.first.position < 0:
        made.first.position, self.repeated = self.repeated, self.repeated + 1
    return made


cdef int keep(Sketch self, object value, Template made) except -1:
    """Note a value whose second occurrence must be the same object."""
    if self.role != RESULTS:
        self.seen[id(value)] = made
        self.kept.append(value)
    return 0


cdef Template of_stand_in(Sketch self, object stand_in):
    cdef Number made = Number.__new__(Number)
    cdef Tensor cell = stand_in._cell
    made.buffer, made.cls = self.known.memory.touch(cell), type(stand_in._value)
    made.offset = cell.data - made.buffer.start
    self.buffers.append(made.buffer)
    return made


cdef Template of_ndarray(Sketch self, cnp.ndarray array):
    if array.dtype.kind not in "biufc" or array.itemsize > 16 or not can_share(array):
        raise Untraceable("result", f"array of {array.dtype}")
    cdef Tensor tensor = from_ndarray(array)
    self.known.memory.take_in(tensor)
    return exported(of_tensor(self, tensor), False)


cdef Container of_container(Sketch self, object value):
    cdef Container made = Container.__new__(Container)
    cls = made.cls = type(value)
    if cls is tuple or cls is list or (isinstance(value, tuple) and hasattr(cls, "_make")):
        items = value
    elif self.role == RESULTS:
        return None
    elif cls is slice:
        items = value.start, value.stop, value.step
    elif cls is dict or cls is OrderedDict:
        made.keys, items = tuple(value), value.values()
    elif self.role == RESULT and (cls is SimpleNamespace or is_dataclass(cls)):
        if not hasattr(value, "__dict__") or hasattr(cls, "__slots__"):
            return None
        made.keys, items = tuple(vars(value)), vars(value).values()
    else:
        return None
    if made.keys is not None and not is_plain(made.keys):
        raise Untraceable("result", "dict with an object or a float argument for a key")
    gives_arrays = self.gives_arrays  # an object's attributes are left as they are
    self.gives_arrays &= made.keys is None or isinstance(value, dict)
    made.items = tuple([self.of(item) for item in items])
    self.gives_arrays = gives_arrays
    if cls is list or made.keys is not None:
        keep(self, value, made)
    return made


cdef Template of_tensor(Sketch self, Tensor tensor):
    cdef Held held
    cdef Placed made
    cdef Memory memory = self.known.memory
    found = self.known.slots.get(id(tensor))
    if found is not None and found[0]() is tensor:
        held = Held.__new__(Held)
        held.slot = found[1]
        if on_cpu(tensor) and tensor.size:
            self.buffers.append(used(self, tensor))
        return held
    if self.role == RESULT and requires_grad(tensor):
        raise Untraceable("recorded")
    if self.role == RESULT and tensor.leaf is not None and (<Leaf>tensor.leaf).grad is not None:
        raise Untraceable("result", "tensor with a .grad")
    if id(tensor) in self.seen:
        return again(self, tensor)
    made = Placed.__new__(Placed)
    made.model, made.holder = model_of(tensor), -1
    if not on_cpu(tensor):
        if self.role != RESULTS:
            raise Untraceable("no path")
        made.holder = memory.trace.new_slot()
        self.known.slots[id(tensor)] = ref(tensor), made.holder
        self.known.note_elsewhere(tensor, made.holder)
        return made
    if tensor.size:
        place(self, made, tensor)
    if self.role == RESULT and tensor.view is not None and not self.gives_arrays:
        made.origin = origin_of(self, tensor.view)
    keep(self, tensor, made)
    return made


cdef Buffer used(Sketch self, Tensor tensor):
    cdef Buffer buffer = self.known.memory.touch(tensor)
    cdef char* low
    cdef char* high
    low, high = extent(tensor)
    if self.role != RESULTS:
        self.known.memory.exposures.use(buffer, low, high, False)
    return buffer


cdef int place(Sketch self, Placed made, Tensor tensor) except -1:
    cdef Memory memory = self.known.memory
    cdef Buffer buffer = memory.find(tensor)
    if self.role == RESULTS and (
        buffer is None or (memory.is_newer(tensor, self.older) and buffer.origin != RETURNED)
    ):
        buffer, made.is_new = memory.adopt(tensor, RETURNED), True
    buffer = made.buffer = used(self, tensor)
    buffer.boxed, made.offset = True, tensor.data - buffer.start
    if buffer.origin == INPUT:
        made.holder = holder_of(self.known, tensor, buffer)
    self.buffers.append(buffer)
    return 0


cdef Py_ssize_t holder_of(Known known, Tensor tensor, Buffer buffer) except -1:
    """The slot of an input that keeps this tensor's memory alive.

    It is one of those on the buffer: any other may have a storage of its own in the next call.
    """
    cdef Tensor other
    cdef char* low
    cdef char* high
    cdef char* start
    cdef char* end
    cdef Py_ssize_t around = -1
    low, high = extent(tensor)
    for slot in known.memory.trace.groups.get(buffer.slot, ()):
        other = known.inputs[slot - FIRST_INPUT]
        if other.storage is tensor.storage:
            return slot
        start, end = extent(other)
        if around < 0 and start <= low and high <= end:
            around = slot
    if around < 0:
        raise Untraceable("no path")
    return around


cdef tuple origin_of(Sketch self, tuple view):
    """A later write to a view may give its base a history, so a result must know its base."""
    base, op, index, *arguments = view
    source = next(position for position, value in enumerate(arguments) if value is base)
    exported, self.known.exported = self.known.exported, {}
    try:
        return op, index, source, self.of(tuple(arguments))
    finally:
        self.known.exported = exported

# cython: boundscheck=False, wraparound=False
"""How a replay makes the Python values of a run: a whole kernel's arguments, and the result.

`build` makes the value from a frame. `bind` takes a kernel's results, if they are like the traced
ones. `key` is equal for two runs that agree, given a function that numbers their buffers.
"""

cimport cython
from libc.string cimport memcmp, memcpy

from tdispatch._core.autograd.writes_and_views cimport link
from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.keys cimport BACKEND, DEVICE_BITS
from tdispatch._core.jit.values cimport frozen
from tdispatch._core.tensors.storage cimport new_storage
from tdispatch._core.tensors.tensor cimport has_shape, new_header, on_cpu, shape_tuple
from tdispatch._core.tensors.wrapping cimport as_ndarray


cdef class Template:
    def __cinit__(self):
        self.position = -1

    cdef object build(self, Frame frame):
        raise NotImplementedError

    cdef bint bind(self, Frame frame, object value) except -1:
        return frozen(self.build(frame)) == frozen(value)

    cdef object key(self, object number_of):
        raise NotImplementedError


@cython.final
cdef class Constant(Template):
    cdef object build(self, Frame frame):
        return self.value

    cdef object key(self, object number_of):
        return "constant", frozen(self.value)


@cython.final
cdef class Held(Template):
    """An input, or a tensor off the CPU that a call has given."""

    cdef object build(self, Frame frame):
        return frame.held[self.slot]

    cdef object key(self, object number_of):
        return "held", self.slot


@cython.final
cdef class Given(Template):
    """A list or a dict among the arguments."""

    cdef object build(self, Frame frame):
        return list((<dict>frame.containers).values())[self.number][1]

    cdef object key(self, object number_of):
        return "given", self.number


@cython.final
cdef class Again(Template):
    """What has already occurred in this value."""

    cdef object build(self, Frame frame):
        return frame.made[self.first.position]

    cdef object key(self, object number_of):
        return "again", self.first.position


cdef Tensor laid_out_as(Tensor model):
    cdef Tensor tensor = new_header(model.keys, model.code, model.ndim)
    cdef int axis
    for axis in range(model.ndim):
        tensor.dims[axis], tensor.strides[axis] = model.dims[axis], model.strides[axis]
    tensor.size, tensor.step, tensor.read_only = model.size, model.step, model.read_only
    tensor.keys = model.keys & (DEVICE_BITS | BACKEND)
    return tensor


cdef Tensor model_of(Tensor tensor):
    cdef Tensor model = laid_out_as(tensor)
    model.storage = NO_STORAGE
    return model


cdef object NO_STORAGE = new_storage(0, False)


@cython.final
cdef class Placed(Template):
    """A tensor in a buffer, or a new one off the CPU."""

    @property
    def layout(self):
        return self.model.dtype, self.model.shape, self.model.device

    cdef object build(self, Frame frame):
        cdef Tensor tensor = laid_out_as(self.model)
        cdef tuple arguments
        if self.buffer is None:
            tensor.storage = new_storage(0, False)
            tensor.data = tensor.storage.start
        else:
            slot = self.buffer.slot if self.holder < 0 else self.holder
            tensor.storage = (<Tensor>frame.held[slot]).storage
            tensor.data = frame.bases[self.buffer.slot] + self.offset
        if self.origin is not None:
            op, index, source, templates = self.origin
            arguments = (<Template>templates).build(frame)
            tensor.storage = (<Tensor?>arguments[source]).storage
            tensor = link(op, tuple_items(arguments), source, tensor, index, True)
        if self.position >= 0:
            frame.made[self.position] = tensor
        return tensor

    cdef bint bind(self, Frame frame, object value) except -1:
        if type(value) is not Tensor:
            return False
        cdef Tensor tensor = <Tensor>value, model = self.model
        if (
            not has_shape(tensor, model.ndim, model.dims) or tensor.code != model.code
            or tensor.keys & (DEVICE_BITS | BACKEND) != model.keys
            or tensor.read_only != model.read_only
            or memcmp(tensor.strides, model.strides, model.ndim * sizeof(Py_ssize_t))
        ):
            return False
        if not on_cpu(tensor):
            frame.held[self.holder] = tensor
        if self.buffer is None:
            return True
        if self.is_new:
            if tensor.storage.nbytes != self.buffer.nbytes:
                return False
            frame.held[self.buffer.slot] = tensor
            frame.bases[self.buffer.slot] = tensor.storage.start
        return tensor.data == frame.bases[self.buffer.slot] + self.offset

    cdef object key(self, object number_of):
        cdef Tensor model = self.model
        origin = self.origin and (*self.origin[:3], (<Template>self.origin[3]).key(number_of))
        return (
            "placed", model.keys, model.code, model.read_only, model.shape,
            shape_tuple(model.ndim, model.strides), self.buffer and number_of(self.buffer),
            self.offset, self.holder, origin, self.position,
        )


@cython.final
cdef class Number(Template):
    """A float or a np.float64 that follows from the arguments."""

    cdef object build(self, Frame frame):
        cdef double value
        cdef char* start = frame.bases[self.buffer.slot] + self.buffer.offset
        memcpy(&value, start + self.offset, sizeof(value))
        return self.cls(value)

    cdef object key(self, object number_of):
        return "number", self.cls, number_of(self.buffer), self.offset


@cython.final
cdef class Exported(Template):
    """An ndarray on a tensor's memory, or its one element."""

    cdef object build(self, Frame frame):
        array = as_ndarray(<Tensor>self.tensor.build(frame))
        return array[()] if self.as_scalar else array

    cdef object key(self, object number_of):
        return "exported", self.as_scalar, self.tensor.key(number_of)


@cython.final
cdef class Container(Template):
    """A tuple, a named tuple, a list, a dict, a slice, or an object that is only its attributes."""

    cdef object build(self, Frame frame):
        cdef list items = [(<Template>item).build(frame) for item in self.items]
        if self.cls is tuple:
            return tuple(items)
        if self.cls is list:
            made = items
        elif self.cls is slice:
            return slice(*items)
        elif self.keys is None:
            return tuple.__new__(self.cls, items)
        elif issubclass(self.cls, dict):
            made = self.cls(zip(self.keys, items))
        else:
            made = self.cls.__new__(self.cls)
            vars(made).update(zip(self.keys, items))
        if self.position >= 0:
            frame.made[self.position] = made
        return made

    cdef bint bind(self, Frame frame, object value) except -1:
        cdef Py_ssize_t i
        if type(value) is not self.cls or self.keys is not None or len(value) != len(self.items):
            return False
        for i in range(len(self.items)):
            if not (<Template>self.items[i]).bind(frame, value[i]):
                return False
        return True

    cdef object key(self, object number_of):
        items = [(<Template>item).key(number_of) for item in self.items]
        return self.cls, frozen(self.keys), self.position, *items


cdef list slots_in(object template, list found):
    """Adds those of the inputs that it names, and of the tensors off the CPU."""
    if type(template) is Container:
        for item in (<Container>template).items:
            slots_in(item, found)
    elif type(template) is Held:
        found.append((<Held>template).slot)
    elif type(template) is Placed and (<Placed>template).holder >= 0:
        found.append((<Placed>template).holder)
    return found

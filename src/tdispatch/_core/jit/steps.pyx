"""What a run did, in terms of memory: steps that read and write places in buffers.

A Step is one nest of inner loops. A Call is a whole kernel, for all that is no such nest. Views
need neither: they are other offsets and strides in the same buffer.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memcpy

from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.observers cimport GUFUNC, work_bytes
from tdispatch._core.calls.bind cimport tensors_among
from tdispatch._core.calls.dispatch cimport Kernel, Operator


class Untraceable(Exception):
    """Its arguments are a reason, which `tracing.reasons` puts in words. No user sees it."""


@cython.final
@cython.no_gc  # there are very many, and only a trace's own objects point to them
cdef class Buffer:
    """A piece of memory from its allocation on. An address may serve several, one after another."""

    @property
    def kind(self):
        return ("temporary", "constant", "input", "returned")[self.origin]

    @property
    def input_name(self):
        if self.origin != INPUT:
            return None
        return "floats" if self.slot == NUMBERS_SLOT else f"in{self.slot - FIRST_INPUT}"


@cython.final
cdef class Form:
    """A step but for where its operands are. A loop in Python gives the same few over and over."""

    @property
    def name(self):
        return self.work.name.decode()

    @property
    def counts(self):
        """Of each loop, from the outermost."""
        outer = [self.work.axes[axis].count for axis in range(self.work.outer)]
        return (*reversed(outer), self.work.sizes[0])


@cython.final
@cython.no_gc
@cython.binding(False)
cdef class Step:
    def operands(self):
        """Each one's buffer, the range of its bytes, and whether it is read and written."""
        return [
            (
                buffer_of(self, i),
                range(self.offsets[i] + self.form.low[i], self.offsets[i] + self.form.high[i]),
                reads(self, i),
                writes(self, i),
            )
            for i in range(self.form.work.operands)
        ]


@cython.final
cdef class Call:
    cdef object run(self, tuple arguments):
        if self.op is None:
            return self.function(*arguments)
        cdef Kernel kernel = <Kernel>self.function
        return kernel.function(kernel, <Operator>self.op, self.keys, tuple_items(arguments))

    cdef list written(self, tuple arguments):
        if self.op is None:
            return []
        return tensors_among(tuple_items(arguments), (<Operator>self.op).written)


@cython.final
cdef class Trace:
    def __cinit__(self):
        self.steps, self.buffers, self.forms, self.constants = [], [], {}, {}
        self.result_buffers, self.starts, self.written_inputs, self.groups = [], [], set(), {}
        self.elsewhere = {}

    cdef Buffer new_buffer(self, Origin origin, char* start, Py_ssize_t nbytes):
        cdef Buffer buffer = Buffer.__new__(Buffer)
        buffer.origin, buffer.start, buffer.nbytes = origin, start, nbytes
        self.buffers.append(buffer)
        return buffer

    cdef Buffer constant(self, const char* start, Py_ssize_t nbytes):
        """Of the bytes that are there now."""
        content = PyBytes_FromStringAndSize(start, nbytes)
        cdef Buffer buffer = self.constants.get(content)
        if buffer is None:
            buffer = self.constants[content] = self.new_buffer(CONSTANT, NULL, nbytes)
            buffer.content = bytearray(content)
        return buffer

    cdef Form form_of(self, Work* work, Errstate errstate):
        cdef size_t size = work_bytes(work)
        cdef void* address = <void*>errstate
        cdef bytes data = PyBytes_FromStringAndSize(NULL, size + sizeof(address))
        memcpy(PyBytes_AS_STRING(data), work, size)
        memcpy(PyBytes_AS_STRING(data) + size, &address, sizeof(address))
        cdef Form form = self.forms.get(data)
        if form is None:
            form = self.forms[data] = Form.__new__(Form)
            form.data, form.work, form.errstate = data, <Work*>PyBytes_AS_STRING(data), errstate
            measure(form)
        return form

    cdef Py_ssize_t new_slot(self) noexcept:
        self.slots += 1
        return self.slots - 1

    cdef int clear_notes(self) except -1:
        """Before a pass: forget what the last one noted, and count each buffer's writers."""
        cdef Buffer buffer
        cdef int i
        for buffer in self.buffers:
            buffer.writers = buffer.version = buffer.marked = 0
            buffer.first = buffer.last = -1
            buffer.note = None
        for step in self.steps:
            if type(step) is Call:
                for buffer, _, _ in (<Call>step).writes:
                    buffer.writers += 1
            else:
                for i in range((<Step>step).form.work.operands):
                    buffer = buffer_of(<Step>step, i)
                    buffer.writers += writes(<Step>step, i)
        return 0


cdef void measure(Form form) noexcept:
    """Work out what each operand spans, and about how many elements the step works on."""
    cdef Work* work = form.work
    cdef Py_ssize_t reach
    cdef int i, axis
    for i in range(work.operands):
        reach = (work.sizes[0] - 1) * work.steps[i]
        form.low[i], form.high[i] = work.low[i] + min(reach, 0), work.high[i] + max(reach, 0)
        for axis in range(work.outer):
            reach = (work.axes[axis].count - 1) * work.axes[axis].strides[i]
            form.low[i] += min(reach, 0)
            form.high[i] += max(reach, 0)
    form.cost = work.sizes[0] * max(work.weight // 8, 1)
    if work.kind == GUFUNC:
        form.cost = work.sizes[0] * (work.high[0] - work.low[0]) // 8 * max(work.sizes[1], 1)
    for axis in range(work.outer):
        form.cost *= work.axes[axis].count

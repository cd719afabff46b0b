"""From the addresses of a traced run to places in buffers, which mean the same in the next run.

A trace holds no tensor, since copies are made or spared by reference counts. A new storage carries
a serial instead, and the inputs, which outlive the run, are known by their addresses.
"""

cimport cython
cimport numpy as cnp
from libc.string cimport memcmp, memcpy, strcmp

from bisect import bisect_right
from weakref import ref

from tdispatch._core.jit.steps import Untraceable

from tdispatch._core.base.capi cimport fp_raise_invalid
from tdispatch._core.base.dtypes cimport FLOAT16
from tdispatch._core.base.observers cimport GUARD, UFUNC
from tdispatch._core.jit.errstates cimport current_errstate
from tdispatch._core.jit.exposures cimport Exposure, root_of, see
from tdispatch._core.jit.layouts cimport extent_of_input, groups_of
from tdispatch._core.jit.steps cimport (
    FIRST_INPUT,
    INPUT,
    NUMBERS_SLOT,
    TEMPORARY,
    Form,
    Step,
    writes,
)
from tdispatch._core.tensors.noting cimport start_copy, start_work
from tdispatch._core.tensors.strided cimport extent
from tdispatch._core.tensors.tensor cimport on_cpu

cnp.import_array()

cdef enum:
    LARGEST_ITEM = 16

cdef size_t traces = 0


cdef void compare(char** data, Py_ssize_t* sizes, Py_ssize_t* _steps, void* _) noexcept nogil:
    if memcmp(data[0], data[1], sizes[0]):
        fp_raise_invalid()


cdef inline bint holds(Buffer buffer, char* low, char* high) noexcept:
    return buffer.start <= low and high <= buffer.start + buffer.nbytes


@cython.final
cdef class Memory:
    def __cinit__(self, Trace trace not None, list inputs not None, Tensor numbers not None):
        global traces
        cdef Buffer buffer
        cdef Tensor first
        cdef char* low
        cdef char* high
        traces += 1
        self.trace, self.name = trace, traces << 32
        self.by_serial, self.near, self.scratches = [], [], []
        self.exposures, self.foreign = Exposures(), []
        self.adopt(numbers, INPUT).slot = NUMBERS_SLOT
        trace.slots = trace.first_own_slot = FIRST_INPUT + len(inputs)
        by_start = {}
        for group in groups_of(inputs, 1):
            first = inputs[group[0]]
            if on_cpu(first) and first.size:
                low, high = extent(first)
                for position in group:
                    found = extent_of_input(inputs[position], position)
                    low, high = min(low, found.low), max(high, found.high)
                buffer = by_start[<size_t>low] = trace.new_buffer(INPUT, low, high - low)
                buffer.slot = FIRST_INPUT + group[0]
                trace.groups[buffer.slot] = [FIRST_INPUT + position for position in group]
                trace.starts.append((buffer.slot, low - first.data))
        self.input_starts = sorted(by_start)
        self.inputs = [by_start[start] for start in self.input_starts]

    cdef Buffer adopt(self, Tensor tensor, Origin origin):
        """A buffer for all of a storage that is new to this run."""
        cdef Buffer buffer = self.trace.new_buffer(
            origin, tensor.storage.start, tensor.storage.nbytes
        )
        tensor.storage.serial = self.name + len(self.by_serial)
        self.by_serial.append(buffer)
        self.near.append(buffer)
        return buffer

    cdef Buffer find(self, Tensor tensor):
        """The buffer of a CPU tensor that has elements; None if it came from somewhere unknown."""
        cdef size_t index = tensor.storage.serial - self.name
        cdef char* low
        cdef char* high
        if index < <size_t>len(self.by_serial):
            return <Buffer>self.by_serial[index]
        low, high = extent(tensor)
        index = bisect_right(self.input_starts, <size_t>low)
        if index and holds(<Buffer>self.inputs[index - 1], low, high):
            return <Buffer>self.inputs[index - 1]
        return None

    cdef Py_ssize_t known(self) noexcept:
        return len(self.by_serial)

    cdef bint is_newer(self, Tensor tensor, Py_ssize_t known) noexcept:
        return <size_t>known <= tensor.storage.serial - self.name < <size_t>len(self.by_serial)

    cdef Buffer touch(self, Tensor tensor):
        """Notes may now point into this CPU tensor. None if it is empty."""
        if not tensor.size:
            return None
        cdef Buffer buffer = self.find(tensor)
        if buffer is None:
            raise Untraceable("no path")
        self.near.append(buffer)
        return buffer

    cdef int forget_near(self) except -1:
        del self.near[:]
        del self.scratches[:]
        return self.settle()

    cdef int note(self, Work* work, char** pointers, Errstate errstate) except -1:
        cdef Step step = Step.__new__(Step)
        cdef Buffer buffer
        cdef int i
        # The one loop that can raise an exception. It must not be dropped.
        work.fails |= work.kind == UFUNC and work.code < FLOAT16 and not strcmp(work.name, "power")
        step.form = self.trace.form_of(work, errstate)
        for i in range(work.operands):
            buffer = place(self, step, i, pointers[i])
            step.buffers[i] = <void*>buffer
            buffer.version += writes(step, i)
        self.trace.steps.append(step)
        return 0

    cdef int store(self, Work* work, char* source, char* item) except -1:
        """An element has been put at `item`: by `work` from `source`, or if that is NULL as is."""
        cdef char* pointers[2]
        cdef char constant[LARGEST_ITEM]
        cdef char* high = item + work.high[1]
        cdef Buffer buffer
        if self.scratches:
            self.scratches = [buffer for buffer in self.scratches if not holds(buffer, item, high)]
        if source == NULL:
            if newest_holding(self.near, item, high) is None:
                return 0  # on the stack, where its reader will take it for a constant
            source = <char*>memcpy(constant, item, high - item)
        elif newest_holding(self.near, item, high) is None:
            buffer = self.trace.new_buffer(TEMPORARY, item, high - item)
            buffer.note = item[:high - item]
            self.scratches.append(buffer)
        buffer = newest_holding(self.near, item, high)
        if buffer is not None:
            see(buffer, item, high)  # this one write comes before its note
        pointers[0], pointers[1] = source, item
        return self.note(work, pointers, current_errstate())

    cdef int guard(self, Buffer buffer, char* low, char* high) except -1:
        """A replay goes on only if these bytes are what they are now."""
        cdef Work work
        start_work(&work, GUARD, "guard", <void*>compare, NULL, 2, 2)
        work.fails, work.sizes[0] = True, high - low
        work.steps[0] = work.steps[1] = work.high[0] = work.high[1] = 1
        add_pair(self, &work, buffer, low - buffer.start, self.trace.constant(low, high - low))
        return 0

    cdef int expose(self, Tensor tensor) except -1:
        """An ndarray shows this tensor's elements from now on."""
        cdef Buffer buffer = self.touch(tensor)
        cdef Exposure exposure
        cdef char* low
        cdef char* high
        low, high = extent(tensor)
        for exposure in buffer.exposures or ():
            if exposure.low <= low and high <= exposure.high and exposure.wrapper is None:
                return 0
        self.exposures.add(buffer, tensor)
        return 0

    cdef int take_in(self, Tensor tensor) except -1:
        """A tensor has been made of an ndarray: on memory that is known, or else of constants."""
        cdef Exposure exposure
        cdef Work work
        if not tensor.size or self.find(tensor) is not None:
            return 0
        cdef char* low = tensor.storage.start
        cdef char* high = low + tensor.storage.nbytes
        for exposure in self.exposures.sharing_root(tensor):
            if holds(exposure.buffer, low, high):
                exposure.wrapper, tensor.storage.serial = None, self.name + len(self.by_serial)
                self.by_serial.append(exposure.buffer)
                return 0
            if exposure.low < high and low < exposure.high:
                raise Untraceable("no path")
        root = root_of(tensor.storage.owner)
        if isinstance(root, cnp.ndarray):
            self.foreign.append(ref(root))
        elif type(root) is not bytes:  # its owner may change it unseen
            raise Untraceable("no path")
        cdef Buffer buffer = self.adopt(tensor, TEMPORARY)
        start_copy(&work, 1)
        work.sizes[0], work.steps[0], work.steps[1] = high - low, 1, 1
        add_pair(self, &work, self.trace.constant(low, high - low), 0, buffer)
        self.exposures.add(buffer, tensor).wrapper = ref(tensor)
        return 0

    cdef int will_write(self, Buffer buffer, char* low, char* high, bint is_before) except -1:
        """A whole kernel writes these bytes, or has just written them."""
        if not is_before:
            see(buffer, low, high)
        buffer.version += 1
        return self.exposures.use(buffer, low, high, True)

    cdef object stamp(self, Tensor tensor):
        cdef Buffer buffer = self.find(tensor)
        if buffer is None or buffer.exposures is not None:
            return object()
        return buffer, buffer.version, self.users_calls if buffer.origin >= INPUT else 0

    cdef int settle(self) except -1:
        """The noted writes have happened, so an ndarray may now show them."""
        cdef size_t low, high
        for buffer, low, high in self.exposures.take_changes() if self.exposures.changed else ():
            self.guard(buffer, <char*>low, <char*>high)
        return 0


cdef int add_pair(
    Memory self, Work* work, Buffer first, Py_ssize_t offset, Buffer second
) except -1:
    cdef Step step = Step.__new__(Step)
    step.form = self.trace.form_of(work, current_errstate())
    step.buffers[0], step.offsets[0], step.buffers[1] = <void*>first, offset, <void*>second
    self.trace.steps.append(step)
    return 0


cdef inline Buffer newest_holding(list buffers, char* low, char* high):
    """The newest, since an older one may have been freed and its addresses given out again."""
    cdef Py_ssize_t i
    for i in range(len(buffers) - 1, -1, -1):
        if holds(<Buffer>buffers[i], low, high):
            return <Buffer>buffers[i]
    return None


cdef Buffer place(Memory self, Step step, int operand, char* pointer):
    """An operand's buffer. Sets its offset."""
    cdef Form form = step.form
    cdef char* low = pointer + form.low[operand]
    cdef char* high = pointer + form.high[operand]
    cdef Buffer buffer = newest_holding(self.near, low, high)
    if buffer is None:
        buffer = on_stack(self, step, operand, low, high)
    elif buffer.exposures is not None:
        self.exposures.use(buffer, low, high, writes(step, operand))
    step.offsets[operand] = pointer - (low if buffer.start == NULL else buffer.start)
    return buffer


cdef Buffer on_stack(Memory self, Step step, int operand, char* low, char* high):
    """A kernel's own variable: a scratch if a noted step has written it, and else a constant."""
    cdef Buffer buffer = newest_holding(self.scratches, low, high)
    if writes(step, operand):
        is_whole = not step.form.work.reads >> operand & 1
        if buffer is None or (is_whole and buffer.note is None):
            buffer = self.trace.new_buffer(TEMPORARY, low, high - low)
            self.scratches.append(buffer)
        return buffer
    # Another variable may get its address. So a line is read once, and a number while it is there.
    if buffer is not None and buffer.note is None:
        self.scratches.remove(buffer)
        return buffer
    if buffer is not None and buffer.note == buffer.start[:buffer.nbytes]:
        return buffer
    if high - low > LARGEST_ITEM:
        raise Untraceable("no path")
    return self.trace.constant(low, high - low)

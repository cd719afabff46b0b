"""The profiler's layer: it times a call, and files it by operator, device and shapes."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

from contextvars import ContextVar

from tdispatch._core.tensors.wrapping import wait_for

from tdispatch._core.base.capi cimport is_tuple, items_of, lowest_bit, size_of, steal
from tdispatch._core.base.context cimport PyContextVar_Get
from tdispatch._core.base.keys cimport META_ID, Keys, device_id, device_of
from tdispatch._core.calls.bind cimport flatten, tensors_among
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator, run
from tdispatch._core.tensors.tensor cimport Tensor, is_tensor

cdef extern from *:
    """
    #if PY_VERSION_HEX >= 0x030D0000
    static inline int64_t td_now(void) { PyTime_t now; PyTime_PerfCounterRaw(&now); return now; }
    #else
    #define td_now() _PyTime_GetPerfCounter()
    #endif
    #if defined(_MSC_VER)
    #define _Thread_local __declspec(thread)
    #endif
    typedef struct { int64_t in_children, set_aside; } td_Tally;
    static _Thread_local td_Tally td_tally;
    """
    ctypedef struct Tally "td_Tally":
        int64_t in_children  # the time that the running call's own calls have taken
        int64_t set_aside  # all the time that this thread has spent within `untimed`

    Tally tally "td_tally"
    int64_t now "td_now"()
    unsigned long PyThread_get_thread_ident()

cdef struct Event:
    int64_t start
    int64_t duration
    uint32_t line
    uint32_t thread

recordings = ContextVar("tdispatch.profile", default=())
cdef object variable = recordings


@cython.final
cdef class Line:
    """The calls of one operator on one device and with the same shapes. Times are in ns."""

    cdef object op  # held, since its address is part of the hash
    cdef readonly str name
    cdef readonly object device
    cdef readonly tuple shapes  # None for all those that came after the limit
    cdef readonly int64_t calls
    cdef readonly int64_t own
    cdef readonly int64_t total
    cdef uint32_t number


@cython.final
@cython.binding(False)
cdef class Recording:
    """Keeps at most `max_events` calls one by one, and tells at most `max_shapes` lines apart."""

    cdef public bint active
    cdef public bint waits  # for each call's work on a device
    cdef readonly int64_t started
    cdef readonly int64_t dropped
    cdef list lines
    cdef dict by_hash
    cdef Event* events
    cdef Py_ssize_t count, capacity, max_events, max_shapes

    def __cinit__(self, Py_ssize_t max_events, Py_ssize_t max_shapes):
        self.max_events, self.max_shapes = max_events, max_shapes
        self.lines, self.by_hash, self.started = [], {}, now()

    def __dealloc__(self):
        PyMem_Free(self.events)

    cdef Line line_for(self, Operator op, Keys keys, PyObject** args):
        cdef uint64_t plain = mixed(mixed(0, <size_t><PyObject*>op), device_id(keys))
        cdef uint64_t mask = op.tensors | op.tensor_lists, shaped = mixed(plain, 1)
        while mask:
            shaped = with_shapes(shaped, args[lowest_bit(mask)])
            mask &= mask - 1
        cdef Line line = <Line>self.by_hash.get(shaped >> 4)
        if line is not None:
            return line
        cdef bint is_full = len(self.lines) >= self.max_shapes
        if is_full and plain >> 4 in self.by_hash:
            return <Line>self.by_hash[plain >> 4]
        line = Line.__new__(Line)
        line.op, line.name, line.device = op, op.name, device_of(keys)
        if not is_full:
            tensors = tensors_among(args, op.tensors | op.tensor_lists)
            line.shapes = tuple([x.shape for x in tensors])
        self.by_hash[(plain if is_full else shaped) >> 4] = line
        line.number = len(self.lines)
        self.lines.append(line)
        return line

    cdef int add(self, Line line, int64_t start, int64_t end, int64_t total, int64_t own) except -1:
        cdef Event* grown
        line.calls, line.total, line.own = line.calls + 1, line.total + total, line.own + own
        if self.count >= self.max_events:
            self.dropped += 1
            return 0
        if self.count == self.capacity:
            self.capacity = min(2 * self.count + 1024, self.max_events)
            grown = <Event*>PyMem_Realloc(self.events, self.capacity * sizeof(Event))
            if grown == NULL:
                self.capacity = self.max_events = self.count
                return 0
            self.events = grown
        self.events[self.count] = Event(start, end - start, line.number, thread_number())
        self.count += 1
        return 0

    def all_lines(self):
        return list(self.lines)

    def each_event(self):
        """(Line, start since the recording began, duration, thread), in the order of their ends."""
        cdef Py_ssize_t i
        cdef Event event
        for i in range(self.count):
            event = self.events[i]
            yield self.lines[event.line], event.start - self.started, event.duration, event.thread


cdef inline uint32_t thread_number() noexcept:
    return mixed(0, PyThread_get_thread_ident())


cdef inline uint64_t mixed(uint64_t state, uint64_t value) noexcept:
    state = (state ^ value) * 0x9E3779B97F4A7C15ULL + 1
    return state ^ state >> 29


cdef uint64_t with_shapes(uint64_t state, PyObject* value) noexcept:
    cdef Py_ssize_t i
    if is_tuple(value):
        for i in range(size_of(value)):
            state = with_shapes(state, items_of(value)[i])
    elif is_tensor(value):
        state = mixed(state, (<Tensor>value).ndim)
        for i in range((<Tensor>value).ndim):
            state = mixed(state, (<Tensor>value).dims[i])
    return state


@cython.final
cdef class Timing(Kernel):
    """The fallback of the layer whose bit this is."""

    cdef Keys bit

    def __cinit__(self, Keys bit):
        self.function = <KernelFunction>run_timed
        self.bit = bit


cdef object run_timed(Timing self, Operator op, Keys keys, PyObject** args):
    cdef PyObject* found
    cdef Recording recording
    cdef Tally* mine = &tally
    cdef Tally before = tally
    cdef int64_t end, total, own
    PyContextVar_Get(variable, NULL, &found)
    cdef tuple active = <tuple?>steal(found)
    cdef bint waits = (device_id(keys) > META_ID or op.device_argument >= 0) and any_waits(active)
    cdef int64_t start
    if waits:  # earlier work is not this call's
        wait_for(tensors_among(args, op.tensors | op.tensor_lists))
    mine.in_children, start = 0, now()
    try:
        result = run(op, keys & ~self.bit, args)
        if waits:
            wait_for(flatten(result, tensors_among(args, op.written)))
        return result
    finally:
        end = now()
        total = end - start - (mine.set_aside - before.set_aside)
        own, mine.in_children = total - mine.in_children, before.in_children + total
        for recording in active:
            if recording is not None and recording.active:
                recording.add(recording.line_for(op, keys, args), start, end, total, own)


cdef bint any_waits(tuple active) except -1:
    cdef Recording recording
    for recording in active:
        if recording is not None and recording.active and recording.waits:
            return True
    return False


def untimed(function, *args):
    """`function(*args)`, whose time no running operator is charged for."""
    cdef Tally before = tally
    cdef int64_t start = now()
    try:
        return function(*args)
    finally:
        tally.in_children, tally.set_aside = before.in_children, before.set_aside + now() - start

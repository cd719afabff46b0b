"""The observer of a real run, which turns what it is told into a trace.

A kernel that notes its loops is lowered to those. If it turns out to do anything else, its notes
are taken back and it becomes one Call, as every other kernel does. Tracing never changes what a run
gives: where it can't go on, it stops with a reason, and the function goes on unobserved.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.autograd.watches import copy_saved_out
from tdispatch._core.jit.steps import Untraceable

from tdispatch._core.autograd.graph cimport next_order
from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.context cimport State, current, is_recording
from tdispatch._core.base.dtypes cimport FLOAT32, FLOAT64, cast_function, itemsizes
from tdispatch._core.base.keys cimport AUTOGRAD, BATCHED, MODE, device_id, device_of
from tdispatch._core.base.observers cimport Observer, Work, install, observers, of_thread, uninstall
from tdispatch._core.calls.bind cimport as_tuple, flatten, tensors_among
from tdispatch._core.calls.dispatch cimport (
    LOWERED,
    THROUGH,
    USERS,
    Kernel,
    Operator,
    Treatment,
    entered_row,
)
from tdispatch._core.jit.errstates cimport current_errstate
from tdispatch._core.jit.exposures cimport Exposure
from tdispatch._core.jit.layouts cimport history_of
from tdispatch._core.jit.memory cimport Memory
from tdispatch._core.jit.outcomes cimport Outcome, aliases_of
from tdispatch._core.jit.sketches cimport ARGUMENTS, RESULT, RESULTS, Known, Sketch, new_sketch
from tdispatch._core.jit.steps cimport FIRST_INPUT, TEMPORARY, Buffer, Call, Trace
from tdispatch._core.tensors.noting cimport note_zeros, start_cast, start_copy
from tdispatch._core.tensors.strided cimport extent
from tdispatch._core.tensors.tensor cimport Tensor, keep_storages, on_cpu


@cython.final
@cython.binding(False)
cdef class Tracer(Observer):
    """`guide` is a `tracing.runs.Run`, which knows the registry and the user's code."""

    def __cinit__(
        self, guide, list inputs not None, Tensor numbers not None, list outcomes not None,
        Py_ssize_t most_steps,
    ):
        for tensor in inputs:  # now, or such copies would be steps of one run and not the next
            copy_saved_out(tensor)
        self.guide, self.outcomes, self.most_steps = guide, outcomes[::-1], most_steps
        self.trace = Trace()
        self.memory = Memory(self.trace, inputs, numbers)
        self.known = Known(self.memory, inputs)
        self.met, self.mark = set(), -1
        self.state, self.errstate, self.first_node = current(), current_errstate(), next_order()
        self.has_outer_graph = is_recording() and any([history_of(x) == 2 for x in inputs])

    def observe(self, function):
        """`function()`, under this tracer."""
        if of_thread() is not None:
            raise RuntimeError("this thread is being traced already")
        keep_storages(False)
        install(self)
        self.listen()
        try:
            return function()
        finally:
            uninstall()
            self.listens = False
            keep_storages(observers == 0)

    def stop(self, *reason):
        """With no reason, the function has no business being replayed now, and nobody is warned."""
        if not self.stopped:
            self.stopped = True
            self.listen()
            self.guide.stop(*reason)

    def add_stand_in(self, stand_in):
        self.known.stand_ins[id(stand_in._value)] = stand_in

    def expose(self, Tensor tensor not None):
        """The function can reach an ndarray on this input."""
        if tensor.size:
            self.memory.expose(tensor)

    def references_to(self, Tensor tensor not None):
        cdef Exposure exposure
        cdef Buffer buffer = self.memory.find(tensor) if on_cpu(tensor) and tensor.size else None
        exposures = () if buffer is None else buffer.exposures or ()
        return sum([exposure.storage is tensor.storage for exposure in exposures])

    def guard(self, Tensor cell not None):
        """The function has read this value."""
        self.read(cell, False)

    def check(self, Tensor cell not None):
        """With another value here, the function would have raised."""
        self.memory.guard(self.memory.touch(cell), cell.data, cell.data + itemsizes[cell.code])

    def finish(
        self, result, bint gives_arrays, dict exported not None, list given not None,
        dict lasting not None,
    ):
        """Note the function's result. `sketches.Known` says what the other arguments are."""
        cdef Sketch sketch = new_sketch(self.known, RESULT)
        cdef Buffer buffer
        sketch.gives_arrays = gives_arrays
        self.known.lasting, self.known.exported = lasting, exported
        self.known.given = {id(container): number for number, container in enumerate(given)}
        try:
            if not self.stopped:
                self.memory.settle()
                self.memory.exposures.check()
                self.trace.result = sketch.of(result)
        except Untraceable as error:
            self.stop(*error.args)
        except RecursionError:
            self.stop("result", "container that holds itself")
        for buffer in sketch.buffers:
            buffer.escapes = True
        self.trace.result_buffers = sketch.buffers

    def close(self):
        """Let go of all that belongs to the run. Returns its stand-ins."""
        stand_ins = list(self.known.stand_ins.values())
        self.stopped = True
        self.memory.exposures.close()
        self.known = self.guide = None
        self.outcomes = []
        return stand_ins

    cdef void listen(self) noexcept:
        """A tracer that has stopped may still have outcomes to hand out."""
        self.listens = not self.depth and not self.is_opaque and (
            not self.stopped or len(self.outcomes) > 0
        )

    cdef object run(self, object kernel, object op, uint64_t keys, PyObject** args, bint built_in):
        cdef Treatment treatment = entered_row().treatment
        if self.mark >= 0:  # the kernel being lowered makes calls of its own
            self.cannot_note()
            treatment = THROUGH
        if treatment == THROUGH or (self.stopped and treatment != USERS):
            return (<Kernel>kernel).function(<Kernel>kernel, <Operator>op, keys, args)
        if treatment == LOWERED:
            return self.lower(<Kernel>kernel, <Operator>op, keys, args)
        cdef Call call = new_call(self, kernel, op, keys, treatment == USERS)
        return self.run_whole(call, as_tuple(args, (<Operator>op).count))

    cdef int meet(self, object op, uint64_t keys) except -1:
        self.met.add((op, device_id(keys)))
        self.depth += 1
        self.listen()
        try:
            self.guide.meet(op, device_of(keys))
        finally:
            self.depth -= 1
            self.listen()
        return 0

    cdef object lower(self, Kernel kernel, Operator op, uint64_t keys, PyObject** args):
        cdef Py_ssize_t mark, older = self.memory.known()
        cdef bint is_opaque, is_resized = False
        cdef Call call
        cdef int i
        try:
            self.unpacked = 0
            self.memory.forget_near()
            for i in range(op.count):
                touch_all(self, args[i])
            if op.written:
                is_resized = any([not tensor.size for tensor in tensors_among(args, op.written)])
        except Untraceable as error:
            self.stop(*error.args)
        if self.stopped:
            return kernel.function(kernel, op, keys, args)
        if is_resized:  # its arguments will not be the same afterwards
            return self.run_whole(new_call(self, kernel, op, keys, False), as_tuple(args, op.count))
        self.mark = len(self.trace.steps)
        try:
            result = kernel.function(kernel, op, keys, args)
        except BaseException:
            self.stop("raised", op.name)
            raise
        finally:
            mark, is_opaque, self.mark, self.is_opaque = self.mark, self.is_opaque, -1, False
            self.listen()
        if (is_opaque or self.unpacked > 0) and not self.stopped:
            del self.trace.steps[mark:]
            call, arguments = new_call(self, kernel, op, keys, False), as_tuple(args, op.count)
            self.begin(call, arguments, False)
            self.end(call, arguments, result, older)
        self.settle()
        return result

    cdef int settle(self) except -1:
        if len(self.trace.steps) > self.most_steps:
            self.stop("steps")
        return 0 if self.stopped else self.memory.settle()

    cdef object call(self, object function, tuple args, bint is_users):
        self.cannot_note()
        if self.is_opaque:
            return function(*args)
        return self.run_whole(new_call(self, function, None, 0, is_users), args)

    cdef object run_whole(self, Call call, tuple arguments):
        self.begin(call, arguments, True)
        cdef Py_ssize_t older = self.memory.known()
        self.depth += 1
        self.listen()
        try:
            if call.is_users and not self.stopped:
                self.guide.before_kernel()
            if call.is_users and self.outcomes:
                result = (<Outcome>self.outcomes.pop()).hand_out(call, arguments)
            else:
                result = call.run(arguments)
        except BaseException:
            self.stop("raised", getattr(call.op, "name", "a formula"))
            raise
        finally:
            self.depth -= 1
            self.listen()
        self.end(call, arguments, result, older)
        self.settle()
        return result

    cdef int add_call(self, object function, tuple arguments, object fresh) except -1:
        """A call that has been made, and has given the tensor that was allocated last."""
        cdef Call call = new_call(self, function, None, 0, False)
        self.begin(call, arguments, False)
        return self.end(call, arguments, fresh, self.memory.known() - 1)

    cdef int begin(self, Call call, tuple arguments, bint is_before) except -1:
        """Note what a call gets. `is_before` says that it has yet to run."""
        cdef Sketch sketch = new_sketch(self.known, ARGUMENTS)
        cdef Buffer buffer
        if self.stopped:
            return 0
        try:
            if is_before:
                self.memory.settle()
            for tensor in call.written(arguments):
                note_write(self, call, tensor, is_before)
            call.arguments = sketch.of(arguments)
        except Untraceable as error:
            self.stop(*error.args)
        for buffer in sketch.buffers:
            buffer.escapes |= buffer.boxed  # a result may be on its memory, for all that we know
        call.reads = sketch.buffers
        return 0

    cdef int end(self, Call call, tuple arguments, object result, Py_ssize_t older) except -1:
        cdef Sketch sketch = new_sketch(self.known, RESULTS)
        if self.stopped:
            return 0
        sketch.older = older
        try:
            call.results = sketch.of((result, call.written(arguments)))
        except Untraceable as error:
            self.stop(*error.args)
        call.reads += sketch.buffers
        self.trace.steps.append(call)
        if call.is_users:
            call.aliases = aliases_of(flatten(arguments, []), flatten(result, []))
            self.memory.users_calls += 1
        return 0

    cdef int pass_layer(self, object op, uint64_t keys, uint64_t layer, bint built_in) except -1:
        """A built-in kernel at a layer of its own, as FastMath's, only chooses which call to make.

        That follows from the context's keys and the dtypes, which are in the signature.
        """
        if layer == MODE or not (built_in or layer & (AUTOGRAD | BATCHED)):
            self.stop()
        elif not built_in and not self.stopped and (op, device_id(keys)) not in self.met:
            self.meet(op, keys)
        return 0

    cdef int note(self, Work* work, char** pointers) except -1:
        if self.listens and not self.stopped:
            try:
                self.memory.note(work, pointers, current_errstate())
            except Untraceable as error:
                self.give_up(error.args)
        return 0

    cdef int give_up(self, tuple reason) except -1:
        """On the kernel being lowered, if there is one."""
        if self.mark >= 0 and reason[0] == "no path":
            return self.cannot_note()
        self.stop(*reason)
        return 0

    cdef int touch(self, object tensor) except -1:
        if self.listens and not self.stopped:
            try:
                self.memory.touch(<Tensor>tensor)
            except Untraceable as error:
                self.give_up(error.args)
        return 0

    cdef int allocated(self, object tensor, bint zeroed) except -1:
        if not self.stopped:
            self.memory.adopt(<Tensor>tensor, TEMPORARY)
            if zeroed:
                note_zeros((<Tensor>tensor).data, (<Tensor>tensor).size, (<Tensor>tensor).step)
        return 0

    cdef int packed(self, object value, int code, void* item) except -1:
        cdef Work work
        cdef char* source = NULL
        if self.stopped:
            return 0
        stand_in = self.known.stand_ins.get(id(value))
        start_copy(&work, itemsizes[code])
        if stand_in is not None:
            self.unpacked -= 1
            source = self.memory.touch(stand_in._cell).start
            if code != FLOAT64 and not casts_like_pack(code):
                return self.cannot_note() if self.mark >= 0 else self.read(stand_in._cell, False)
            if code != FLOAT64:
                start_cast(&work, FLOAT64, code, 1)
        try:
            return self.memory.store(&work, source, <char*>item)
        except Untraceable as error:
            return self.give_up(error.args)

    cdef int wrapped(self, object tensor) except -1:
        if self.mark >= 0 or self.stopped:
            return self.cannot_note()
        try:
            return self.memory.take_in(<Tensor>tensor)
        except Untraceable as error:
            return self.give_up(error.args)

    cdef int read(self, object tensor, bint exposes) except -1:
        cdef Buffer buffer
        cdef char* low
        cdef char* high
        if self.mark >= 0 or self.stopped or not (<Tensor>tensor).size:
            return self.cannot_note()
        try:
            if self.guide.note_read() and self.memory.users_calls:
                raise Untraceable("read after kernel")
            if not on_cpu(<Tensor>tensor):
                raise Untraceable("array", str(tensor.device))
            self.memory.settle()
            buffer = self.memory.touch(<Tensor>tensor)
            low, high = extent(<Tensor>tensor)
            self.memory.exposures.use(buffer, low, high, False)
            self.memory.guard(buffer, low, high)
            if exposes:
                self.memory.expose(<Tensor>tensor)
        except Untraceable as error:
            self.stop(*error.args)
        return self.settle()

    cdef int cannot_note(self) except -1:
        self.is_opaque = self.mark >= 0
        self.listen()
        return 0

    cdef int warned(self, int errors) except -1:
        self.trace.warns |= errors & current_errstate().watched != 0
        return 0

    cdef int step_aside(self) except -1:
        cdef int state = self.depth << 2 | self.is_opaque << 1 | (self.mark >= 0)
        if self.depth > 1 or self.is_opaque:  # within a kernel: the memory is that kernel's own
            return 1 << 30
        self.depth, self.mark = 0, -1
        self.listen()
        return state

    cdef int step_back(self, int state) except -1:
        if state != 1 << 30:
            self.depth, self.mark = state >> 2, len(self.trace.steps) if state & 1 else -1
            self.listen()
        return 0

    cdef int began_backward(self, uint64_t oldest_root) except -1:
        if oldest_root < self.first_node or self.has_outer_graph:
            self.stop("outer graph")
        return 0

    cdef object stamp(self, object tensor):
        return object() if self.stopped else self.memory.stamp(<Tensor>tensor)

    cdef object stand_in_for(self, object value):
        if type(value) is tuple:
            return tuple([self.stand_in_for(item) for item in <tuple>value])
        return self.known.stand_ins.get(id(value), value)


cdef inline bint casts_like_pack(int code) noexcept:
    """An integer dtype refuses some floats, where a cast would give any value."""
    return code >= FLOAT32 and cast_function(FLOAT64, code) != NULL


cdef int touch_all(Tracer self, PyObject* value) except -1:
    cdef Py_ssize_t i
    if type(<object>value) is Tensor:
        self.memory.touch(<Tensor>value)
    elif self.known.stand_ins and id(<object>value) in self.known.stand_ins:
        self.unpacked += 1
    elif type(<object>value) is tuple:
        for i in range(len(<tuple>value)):
            touch_all(self, tuple_items(<object>value)[i])
    return 0


cdef Call new_call(Tracer self, object function, object op, uint64_t keys, bint is_users):
    cdef Call call = Call.__new__(Call)
    cdef State state = current()
    call.function, call.op, call.keys, call.is_users, call.writes = function, op, keys, is_users, []
    if state is not self.state:
        call.state = state
    if current_errstate() is not self.errstate:
        call.errstate = current_errstate()
        if call.errstate.calls_back:
            self.stop("callback")
    return call


cdef int note_write(Tracer self, Call call, Tensor tensor, bint is_before) except -1:
    cdef Buffer buffer
    cdef char* low
    cdef char* high
    if not on_cpu(tensor):
        self.trace.writes_elsewhere = True
        self.trace.written_inputs.update([
            slot for slot, other in enumerate(self.known.inputs, FIRST_INPUT)
            if (<Tensor>other).storage is tensor.storage
        ] if id(tensor.storage) in self.known.storages else ())
    elif tensor.size:
        buffer = self.memory.touch(tensor)
        low, high = extent(tensor)
        call.writes.append((buffer, low - buffer.start, high - buffer.start))
        self.memory.will_write(buffer, low, high, is_before)
    return 0

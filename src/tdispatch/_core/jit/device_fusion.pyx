"""A pass: elementwise calls of one shape become one kernel, on a backend that generates kernels.

A run stays open while later steps do not depend on it, and those go ahead of it. Open runs never
depend on each other. Of a run's values, only those that something else uses get to memory. A short
run of a smaller shape is computed again inside the one that it broadcasts into, and so may need no
kernel of its own.
"""

cimport cython

import numpy as np

from tdispatch._core.tensors.wrapping import number_on

from tdispatch._core.adapter.generated cimport Generated, number_as
from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.dtypes cimport COMPLEX128, FLOAT64, code_of, dtypes
from tdispatch._core.calls.dispatch cimport Operator
from tdispatch._core.jit.device_aliases cimport generated_kernel_of
from tdispatch._core.jit.device_runs cimport DeviceRun
from tdispatch._core.jit.steps cimport Call, Trace
from tdispatch._core.jit.templates cimport Constant, Container, Held, Number, Placed, slots_in
from tdispatch._core.jit.values cimport frozen
from tdispatch._core.tensors.tensor cimport Tensor

cdef enum:
    MOST_STEPS = 128  # the time to compile a kernel grows faster than it does
    MOST_REPEATED = 8  # steps of a smaller shape, which each thread of the larger then takes
    MOST_ARRAYS = 32  # they are all alive at once
    PARAMETER_BYTES = 4096  # CUDA's limit. A number takes 16 at most, and an array 16 more an axis.


@cython.final
cdef class Member:
    """A call that can be part of a run."""

    cdef Call call
    cdef object formula, place  # the last is the device and the shape
    cdef list operands  # slots, templates of numbers, and None
    cdef tuple codes  # of those, and then of the results
    cdef list results  # slots
    cdef set slots  # all that it reads or writes
    cdef bint writes  # to a tensor that there is already


@cython.final
cdef class Draft:
    """A run that later calls may yet join."""

    cdef list members
    cdef set slots, written  # all that it uses, and the tensors in memory that it writes
    cdef set made, repeated  # its new tensors, and those of other runs that it computes too
    cdef set preambles, numbers

    def __cinit__(self):
        self.members, self.preambles, self.numbers = [], set(), set()
        self.slots, self.written, self.made, self.repeated = set(), set(), set(), set()

    cdef Draft with_members(self, list repeated, Member member):
        """Another, in which these follow."""
        cdef Draft grown = Draft()
        cdef Member added
        grown.members = self.members + repeated + [member]
        grown.slots, grown.written, grown.made = set(self.slots), set(self.written), set(self.made)
        grown.preambles, grown.numbers = set(self.preambles), set(self.numbers)
        grown.repeated = self.repeated.union(*[added.results for added in repeated])
        for added in (*repeated, member):
            grown.slots |= added.slots
            grown.preambles.add(added.formula.preamble)
            grown.numbers.update(numbers_of(added))
        if member.writes:
            grown.written.update(set(member.results) - self.made)
        else:
            grown.made.update(member.results)
        return grown


@cython.final
cdef class Fusion:
    cdef Trace trace
    cdef dict last_use  # by slot: a position among the steps
    cdef Py_ssize_t position
    cdef dict drafts  # by place
    cdef list done

    def __cinit__(self, Trace trace not None):
        self.trace, self.last_use, self.drafts, self.done = trace, {}, {}, []


def fuse_on_devices(Trace trace not None):
    if not trace.elsewhere:
        return
    cdef Fusion self = Fusion(trace)
    trace.clear_notes()
    for position, step in enumerate(trace.steps):
        if type(step) is Call:
            self.last_use.update(dict.fromkeys(slots_in((<Call>step).arguments, []), position))
    self.last_use.update(dict.fromkeys(slots_in(trace.result, []), len(trace.steps)))
    for self.position, step in enumerate(trace.steps):
        member = member_of(trace, <Call>step) if type(step) is Call else None
        if member is not None:
            join(self, <Member>member)
            continue
        if type(step) is Call:
            make_way(self, <Call>step)
        self.done.append(step)
    self.position = len(trace.steps)
    for place in list(self.drafts):
        close(self, place)
    trace.steps = self.done


cdef Member member_of(Trace trace, Call call):
    """None unless it is a built-in's generated kernel, on operands that one can take."""
    if call.function is number_on:
        return number_as_member(trace, call)
    cdef Generated kernel = generated_kernel_of(call)
    if kernel is None:
        return None
    cdef Member member = Member.__new__(Member)
    cdef tuple given = (<Container>call.arguments).items[:kernel.inputs]
    member.results = slots_in((<Container>call.results).items[0], [])
    member.call, member.formula, member.writes = call, kernel.fn, (<Operator>call.op).written != 0
    member.slots = {*slots_in(call.arguments, []), *member.results}
    cdef Tensor result = trace.elsewhere[member.results[0]][0]
    cdef tuple examples = tuple([example_of(trace, template) for template in given])
    if not result.size or any([example is NotImplemented for example in examples]):
        return None
    if member.writes and (
        len(member.results) > 1 or shares_storage(trace, member.results, member.slots)
    ):
        return None
    member.place = result.device, result.shape
    member.codes = kernel.codes_for(tuple_items(examples), result.code)
    member.operands = [
        (<Held>template).slot if type(template) is Held else None if example is None else template
        for template, example in zip(given, examples)
    ]
    return member if takes_numbers(member) else None


cdef Member number_as_member(Trace trace, Call call):
    """A number that is made a tensor, as those are that a derivative has saved."""
    number, dtype, device = (<Container>call.arguments).items
    generator = device.value.backend.generator
    if generator is None or example_of(trace, number) is NotImplemented:
        return None
    cdef Member member = Member.__new__(Member)
    member.call, member.formula = call, generator.formulas["core::copy"]
    member.place, member.operands = (device.value, ()), [number]
    member.codes, member.results = (code_of(dtype.value),) * 2, slots_in(call.results, [])
    member.slots = set(member.results)
    return member if takes_numbers(member) else None


cdef object example_of(Trace trace, object template):
    """An operand like this one. NotImplemented for one on the CPU, or a float that may change."""
    if type(template) is Constant:
        return (<Constant>template).value
    if type(template) is Number and (<Number>template).buffer.writers <= 1:
        return (<Number>template).cls(0)
    if type(template) is Held and (<Held>template).slot in trace.elsewhere:
        return trace.elsewhere[(<Held>template).slot][0]
    return NotImplemented


cdef bint takes_numbers(Member member) except -1:
    """Whether its numbers get their dtypes with no error or warning that needs the call itself."""
    for operand, code in zip(member.operands, member.codes):
        if type(operand) is Constant:
            try:
                with np.errstate(all="raise"):
                    number_as((<Constant>operand).value, code)
            except ArithmeticError:
                return False
        elif type(operand) is Number and code != FLOAT64 and code != COMPLEX128:
            if member.call.errstate is not None or "raise" in np.geterr().values():
                return False
    return True


cdef inline object storage_of(Trace trace, object slot):
    return trace.elsewhere[slot][1]


cdef bint shares_storage(Trace trace, object written, object used) except -1:
    """Whether a tensor that is written is on the storage of another that is used."""
    return any([
        slot != other and storage_of(trace, slot) == storage_of(trace, other)
        for slot in written for other in used
    ])


cdef int make_way(Fusion self, Call call) except -1:
    """Close the runs that a call outside them can't go ahead of."""
    cdef Draft draft
    cdef list used = slots_in(call.arguments, [])
    cdef bint writes = call.is_users or (call.op is not None and (<Operator>call.op).written)
    for place, draft in list(self.drafts.items()):
        if writes or draft.written or not draft.made.isdisjoint(used):
            close(self, place)
    return 0


cdef int join(Fusion self, Member member) except -1:
    cdef Draft other, own = self.drafts.get(member.place)
    # Whether it writes to memory, rather than to a value that only its own run has so far.
    cdef bint stores = member.writes and (own is None or member.results[0] not in own.made)
    cdef list sources = []
    for place, other in list(self.drafts.items()):
        is_source = not other.made.isdisjoint(member.slots)
        if other is own:
            continue
        if stores or other.written or (member.writes and member.results[0] in other.slots):
            close(self, place)
        elif is_source and can_be_repeated(other):
            sources.append(place)
        elif is_source:
            close(self, place)
    cdef Draft grown = None if own is None else joined(self, own, sources, member)
    if grown is None and own is not None:
        close(self, member.place)
        return join(self, member)
    if grown is None:
        grown = joined(self, Draft(), sources, member)
    if grown is None:
        for place in sources:
            close(self, place)
        grown = Draft().with_members([], member)
    self.drafts[member.place] = grown
    return 0


cdef bint can_be_repeated(Draft draft) except -1:
    cdef Member member
    cdef bint writes = any([member.writes for member in draft.members])
    return len(draft.members) <= MOST_REPEATED and not writes


cdef Draft joined(Fusion self, Draft draft, list sources, Member member):
    """With the members of the runs at these places that it lacks. None if it would not fit."""
    cdef dict repeated = {}
    for place in sources:
        repeated.update(dict.fromkeys((<Draft>self.drafts[place]).members))
    draft = draft.with_members([other for other in repeated if other not in draft.members], member)
    if len(draft.members) > MOST_STEPS or len(draft.preambles - {""}) > 1:
        return None
    if shares_storage(self.trace, draft.written, draft.slots):
        return None
    arrays = len(draft.slots - draft.made - draft.repeated) + len(draft.written)
    arrays += len(still_needed(self, draft.made, self.position + 1))
    nbytes = 16 * (len(draft.numbers) + (arrays + 1) * (1 + len(member.place[1])))
    return draft if arrays <= MOST_ARRAYS and nbytes <= PARAMETER_BYTES else None


cdef list numbers_of(Member member):
    return [
        number_key(operand, code) for operand, code in zip(member.operands, member.codes)
        if type(operand) is Constant or type(operand) is Number
    ]


cdef tuple number_key(object operand, int code):
    """Equal for the numbers that can be one parameter: those with the same bits."""
    if type(operand) is Constant:
        return code, frozen(number_as((<Constant>operand).value, code))
    return code, (<Number>operand).buffer, (<Number>operand).offset


cdef list still_needed(Fusion self, set slots, Py_ssize_t position):
    return sorted([slot for slot in slots if self.last_use.get(slot, -1) >= position])


cdef int close(Fusion self, object place) except -1:
    cdef Draft draft = self.drafts.pop(place)
    cdef list kept = still_needed(self, draft.made, self.position), written = sorted(draft.written)
    if not kept and not written:
        return 0
    if len(draft.members) == 1:
        self.done.append((<Member>draft.members[0]).call)
    else:
        self.done.append(call_of(self.trace, draft, place[0], kept, written))
    return 0


cdef Call call_of(Trace trace, Draft draft, object device, list kept, list written):
    cdef DeviceRun run = DeviceRun()
    cdef Member member
    cdef dict values = {}  # by slot or number: where its latest value is among the kernel's
    cdef list operands = [], inputs = [], nodes = []
    run.device, run.generator = device, device.backend.generator
    for key, operand, code in inputs_of(draft):
        values[key] = len(inputs)
        operands.append(held(operand) if code is None else operand)
        inputs.append((dtype_of(trace, operand), False) if code is None else (dtypes[code], True))
        run.codes.append(code)
    cdef Py_ssize_t count = len(inputs)
    for member in draft.members:
        named, given = tuple([dtypes[code] for code in member.codes]), len(member.operands)
        places = tuple([-1 if key is None else values[key] for key in keys_of(member)])
        nodes.append((member.formula, places, named[:given], named[given:]))
        count += len(member.results)
        stored = dtype_of(trace, member.results[0])
        if stored != named[given]:  # a target's dtype is its own
            nodes.append((run.generator.formulas["core::cast"], (count - 1,), (stored,), (stored,)))
            count += 1
        values.update(zip(member.results, range(count - len(member.results), count)))
    outputs = [(values[slot], dtype_of(trace, slot)) for slot in kept + written]
    run.kernel = run.generator.kernel(inputs, nodes, outputs)
    run.models = [trace.elsewhere[slot][0] for slot in kept]
    run.__name__ = f"one kernel of {', '.join([member.formula.name for member in draft.members])}"
    run.has_array = None in run.codes
    cdef Call call = Call.__new__(Call)
    call.function, call.writes = run, []
    call.reads = [buffer for member in draft.members for buffer in member.call.reads]
    call.arguments = container(tuple, operands + [held(slot) for slot in written])
    returned = container(tuple, [placed(trace, slot) for slot in kept])
    call.results = container(tuple, [returned, container(list, [])])
    return call


cdef list keys_of(Member member):
    return [
        operand if operand is None or type(operand) is int else number_key(operand, code)
        for operand, code in zip(member.operands, member.codes)
    ]


cdef list inputs_of(Draft draft):
    """Each one's key, its slot or template, and a number's code. What is only written is none."""
    cdef Member member
    cdef set known = {None}
    cdef list found = []
    for member in draft.members:
        for key, operand, code in zip(keys_of(member), member.operands, member.codes):
            if key not in known:
                known.add(key)
                found.append((key, operand, None if type(operand) is int else code))
        known.update(member.results)
    return found


cdef object dtype_of(Trace trace, object slot):
    return trace.elsewhere[slot][0].dtype


cdef Held held(Py_ssize_t slot):
    cdef Held made = Held.__new__(Held)
    made.slot = slot
    return made


cdef Placed placed(Trace trace, Py_ssize_t slot):
    cdef Placed made = Placed.__new__(Placed)
    made.model, made.holder = trace.elsewhere[slot][0], slot
    return made


cdef Container container(object cls, list items):
    cdef Container made = Container.__new__(Container)
    made.cls, made.items = cls, tuple(items)
    return made

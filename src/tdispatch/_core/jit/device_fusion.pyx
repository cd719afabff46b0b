"""A pass: elementwise calls of one shape become one kernel, on a backend that generates kernels.

A run stays open while later steps do not depend on it, and those go ahead of it. Open runs never
depend on each other. Of a run's values, only those that something else uses get to memory. A short
run of a smaller shape is computed again inside the one that it broadcasts into, and so may need no
kernel of its own.
"""

cimport cython

from tdispatch._core.calls.dispatch cimport Operator
from tdispatch._core.jit.device_members cimport Member, member_of, numbers_of, shares_storage
from tdispatch._core.jit.device_runs cimport call_of
from tdispatch._core.jit.steps cimport Call, Trace
from tdispatch._core.jit.templates cimport slots_in

cdef enum:
    MOST_STEPS = 128  # the time to compile a kernel grows faster than it does
    MOST_REPEATED = 8  # steps of a smaller shape, which each thread of the larger then takes
    MOST_ARRAYS = 32  # they are all alive at once
    PARAMETER_BYTES = 4096  # CUDA's limit. A number takes 16 at most, and an array 16 more an axis.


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
        self.done.append(call_of(self.trace, draft.members, kept, written))
    return 0

"""`checkpoint`: the graph is the plain call's, but its saved values are computed again, not kept.

To run the function twice would repeat its random draws and its writes, and would read what has
changed since. So a tape notes the calls that reach the built-ins' kernels, and backward repeats
those.

A tape follows the tensors that those calls made, and their views. Whatever else a call reads is
kept as any saved value is, which is right whatever its source: an argument, a closure, a user's
kernel. Likewise memory that may have changed behind the tape's back is simply followed no further.
"""

cimport cython
from cpython.object cimport PyObject

import numpy as np

from tdispatch._core.autograd.engine import notes

from tdispatch._core.autograd.graph cimport next_order
from tdispatch._core.autograd.saved cimport Recomputer, Saved, recomputers, recomputing, save_as_is
from tdispatch._core.autograd.tape_steps cimport (
    Called,
    Reference,
    Taken,
    Wanted,
    needed_steps,
    new_reference,
    run_steps,
)
from tdispatch._core.autograd.view_chains cimport path_of, root_of
from tdispatch._core.base.capi cimport list_item, refcount
from tdispatch._core.base.context cimport DEFAULTS, State, current, enter, leave
from tdispatch._core.base.keys cimport BACKEND, DEVICE_BITS, TAPED, Keys
from tdispatch._core.calls.bind cimport as_tuple, flatten, tensors_among
from tdispatch._core.calls.dispatch cimport (
    Kernel,
    KernelFunction,
    Operator,
    Row,
    entered_row,
    run_in,
)
from tdispatch._core.tensors.storage cimport LARGE, Storage, births
from tdispatch._core.tensors.tensor cimport Tensor, alias, is_tensor
from tdispatch._core.tensors.wrapping cimport is_sole_owner

cdef enum:
    RECENT = 4  # saved values that a running call may yet look at


@cython.final
@cython.binding(False)
cdef class Tape(Recomputer):
    cdef Tape outer
    cdef list steps
    cdef Py_ssize_t slots
    cdef Py_ssize_t places  # of the values that were left to it
    cdef size_t first_node, last_node
    # The rest is for while it is open. Storages are known by their `born`.
    cdef bint is_open
    cdef dict followed  # a Reference to the root
    cdef dict latest_taken, elements_read  # from the other storages
    cdef list saved, wanted  # side by side: the values that it could compute again
    cdef Py_ssize_t shed  # so many of those have been looked at, to be let go of early
    cdef int depth  # within a kernel that is on the tape, whose own calls are not

    def __cinit__(self):
        self.steps = []
        self.forget_storages()

    cdef void forget_storages(self) noexcept:
        self.followed, self.latest_taken, self.elements_read = {}, {}, {}
        self.saved, self.wanted = [], []

    def during(self, function, /, *args, **kwargs):
        """`function(*args, **kwargs)`, after which what it saved is left to this tape."""
        global recomputing
        cdef State state = current()
        if self.first_node:
            raise RuntimeError("a tape runs once")
        self.outer, self.first_node, self.is_open = recomputers.get(), next_order(), True
        innermost = recomputers.set(self)
        token = enter(
            state.changed(state.included | TAPED, state.excluded, state.grad_enabled, state.modes)
        )
        recomputing += 1
        try:
            return function(*args, **kwargs)
        finally:
            recomputing -= 1
            leave(token)
            recomputers.reset(innermost)
            self.close()

    cdef int close(self) except -1:
        cdef Py_ssize_t place
        self.is_open, self.outer, self.last_node = False, None, next_order()
        self.places = len(self.saved)
        for place in range(self.places):
            if refcount(list_item(<PyObject*>self.saved, place)) == 1:  # its node is gone
                (<Wanted>self.wanted[place]).place = -1
            (<Saved>self.saved[place]).leave_to(self, place)
        self.steps = needed_steps(self.steps)
        self.forget_storages()
        return 0

    cdef list enclosing(self):
        """With itself, the outermost first: that one may be left what an inner one takes."""
        return [self] if self.outer is None else self.outer.enclosing() + [self]

    cdef Reference reference_to(self, Tensor tensor):
        """None unless the tape can make this tensor again."""
        cdef Reference view, found = self.followed.get(tensor.storage.born)
        if found is None or tensor.storage.is_exposed or tensor.storage.borrowed:
            return None
        if found.edits != tensor.storage.edits or not found.is_to(root_of(tensor)):
            return None
        if tensor.view is None:
            return found
        view = Reference.__new__(Reference)
        view.slot, view.path = found.slot, path_of(tensor)
        return view

    cdef Reference new_slot(self, Tensor tensor):
        self.slots += 1
        return new_reference(self.slots, tensor)

    cdef Reference follow(self, Tensor root):
        cdef Reference reference = self.new_slot(root)
        self.followed[root.storage.born] = reference
        return reference

    cdef int note(self, Saved saved, Tensor tensor) except -1:
        cdef Reference reference = self.reference_to(tensor) if self.is_open else None
        if reference is None:
            return 0 if self.outer is None else self.outer.note(saved, tensor)
        cdef Wanted wanted = Wanted.__new__(Wanted)
        wanted.reads, wanted.place = reference, len(self.saved)
        self.steps.append(wanted)
        self.saved.append(saved)
        self.wanted.append(wanted)
        return 0

    cdef Taken take(self, Tensor tensor, Reference reference):
        cdef Taken taken = Taken.__new__(Taken)
        taken.saved = save_as_is(tensor, None, may_change_unseen(tensor))
        taken.saved.tensor = alias(taken.saved.tensor)  # without its history
        taken.saved.storage.is_taped, taken.fills = True, (reference.slot,)
        if self.outer is not None:
            self.outer.note(taken.saved, tensor)
        self.steps.append(taken)
        return taken

    cdef Reference from_outside(self, Tensor tensor):
        """One that is read again has one slot, unless a write has moved the saved value away."""
        born = tensor.storage.born
        self.elements_read[born] = self.elements_read.get(born, 0) + tensor.size
        cdef tuple latest = self.latest_taken.get(born)
        if latest is not None and (<Taken>latest[1]).saved.storage is tensor.storage:
            if (<Reference>latest[0]).is_to(tensor):
                return <Reference>latest[0]
        cdef Reference reference = self.new_slot(tensor)
        self.latest_taken[born] = reference, self.take(tensor, reference)
        return reference

    cdef object template_of(self, object value):
        if type(value) is tuple:
            return tuple([self.template_of(item) for item in <tuple>value])
        if type(value) is not Tensor:
            return value
        return self.reference_to(<Tensor>value) or self.from_outside(<Tensor>value)

    cdef bint can_follow_write(self, Tensor target) except -1:
        """A tensor from outside is taken on if that costs little more than what was read of it."""
        cdef Tensor root = root_of(target)
        if not target.size:  # it may be resized
            return False
        if root.storage.born in self.followed or may_change_unseen(root):
            return self.reference_to(target) is not None
        if 2 * self.elements_read.get(root.storage.born, 0) < root.size:
            return False
        self.take(root, self.follow(root)).is_written = True
        return True

    cdef Called begin(self, Operator op, PyObject** args, tuple written):
        """None for a call that is not to be repeated."""
        cdef Tensor target
        if not self.is_open:
            return None
        for target in written:
            if not self.can_follow_write(target):
                return None
        if not written and (op.viewed == 0 or op.host_indices) and is_tensor(args[0]):
            if self.reference_to(<Tensor>args[0]) is None:  # keep the selection, not all it is from
                return None
        cdef Called call = Called.__new__(Called)
        if written:
            call.fills = tuple([self.reference_to(target).slot for target in written])
        call.op, call.reads = op, self.template_of(as_tuple(args, op.count))
        return call

    cdef int end(self, Called call, tuple written, list results, size_t before) except -1:
        cdef Tensor x
        cdef Reference reference
        for x in written:
            reference = self.followed.get(x.storage.born)
            if reference is not None:
                reference.edits = x.storage.edits
        cdef list new = [self.follow(x).slot if x.storage.born > before else None for x in results]
        call.fills = tuple(new) + call.fills
        self.steps.append(call)
        return self.shed_large()

    cdef int shed_large(self) except -1:
        """Not only at the end, so that the next results go into memory that is still cached."""
        cdef Saved saved
        while 0 <= self.shed < len(self.saved) - RECENT:
            saved = <Saved>self.saved[self.shed]
            if saved.storage.nbytes >= LARGE:
                saved.leave_to(self, self.shed)
            self.shed += 1
        return 0

    cdef int take_back_shed(self) except -1:
        """The function runs backward itself. It may do so often, so from now on it keeps all."""
        cdef Saved saved, again
        values, self.shed = self.run_again(needed_steps(self.steps), len(self.saved)), -1
        for saved, again in zip(self.saved, values):
            if saved.tensor is None:
                saved.hold(again.tensor)
        return 0

    cdef int lose_track_of(self, tuple written) except -1:
        for tensor in written:
            self.followed.pop((<Tensor>tensor).storage.born, None)
        return 0

    cdef Tensor value(self, Py_ssize_t place):
        """A pass holds the values until, going backwards, it asks an earlier tape for its own."""
        if self.is_open:
            self.take_back_shed()
            return (<Saved>self.saved[place]).tensor
        cdef dict at_hand = notes().setdefault(Tape, {})
        cdef list values = at_hand.get(self)
        if values is None:
            for tape in list(at_hand):
                if (<Tape>tape).first_node > self.last_node:
                    del at_hand[tape]
            values = at_hand[self] = self.run_again(self.steps, self.places)
        return (<Saved>values[place]).tensor

    cdef list run_again(self, list steps, Py_ssize_t places):
        cdef State state = DEFAULTS.changed(0, 0, False, ())
        state.scope = notes()  # for the tapes that hold this one's inputs
        token = enter(state)
        try:
            with np.errstate(all="ignore"):  # the first run has warned
                return run_steps(steps, places)
        finally:
            leave(token)


cdef bint may_change_unseen(Tensor tensor) except -1:
    """Whether an array can reach its memory."""
    cdef Storage storage = tensor.storage
    if storage.is_exposed or storage.borrowed:
        return True
    if storage.owner is None or storage.is_block:
        return False
    cdef Py_ssize_t users = 1 + (root_of(tensor).wrapped is storage.owner)
    return not is_sole_owner(<PyObject*>storage.owner, users)


@cython.final
cdef class Taping(Kernel):
    """The entry above the backend's. Unless that `repeats`, its results are values from outside."""

    cdef bint repeats

    def __cinit__(self, bint repeats):
        self.function, self.repeats = <KernelFunction>run_taped, repeats


cdef object run_taped(Taping self, Operator op, Keys keys, PyObject** args):
    cdef Row row = entered_row()
    cdef Tape tape, innermost = recomputers.get()
    cdef Called call
    cdef Py_ssize_t i
    if innermost is None or innermost.depth:
        return run_in(row, op, keys & ~TAPED, args)
    cdef list tapes = innermost.enclosing(), calls = None
    cdef tuple written = tuple(tensors_among(args, op.written)) if op.written else ()
    cdef size_t before = births
    if self.repeats and written:
        calls = [tape.begin(op, args, written) for tape in tapes]
    innermost.depth += self.repeats
    try:
        returned = run_in(row, op, keys & ~TAPED, args)
    except BaseException:
        calls = None
        raise
    finally:
        innermost.depth -= self.repeats
        for i in range(len(tapes) if written else 0):
            if calls is None or calls[i] is None:
                (<Tape>tapes[i]).lose_track_of(written)
    cdef list results = flatten(returned, [])
    if self.repeats and not written and has_new(results, before):
        calls = [tape.begin(op, args, written) for tape in tapes]
    for i in range(0 if calls is None else len(calls)):
        call = <Called>calls[i]
        if call is not None:
            call.row, call.keys = row, keys & DEVICE_BITS | BACKEND
            (<Tape>tapes[i]).end(call, written, results, before)
    return returned


cdef bint has_new(list results, size_t before) noexcept:
    for result in results:
        if (<Tensor>result).storage.born > before:
            return True
    return False

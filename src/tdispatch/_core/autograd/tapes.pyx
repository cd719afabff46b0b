"""`checkpoint`: the graph is the plain call's, but its saved values are computed again, not kept.

To run the function twice would repeat its random draws and its writes, and would read what has
changed since. So a tape notes the calls that reach the built-ins' kernels, and backward repeats those.

A tape follows the tensors that those calls made, and their views. Whatever else a call reads is kept
as any saved value is, which is right whatever its source: an argument, a closure, a user's kernel.
Likewise memory that may have changed behind the tape's back is simply followed no further.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.weakref cimport PyWeakref_NewRef

import numpy as np

from tdispatch._core.autograd.engine import notes

from tdispatch._core.autograd.graph cimport next_order
from tdispatch._core.autograd.saved cimport Recomputer, Saved, recomputers, recomputing, save_as_is
from tdispatch._core.autograd.shared_copies cimport place_of
from tdispatch._core.autograd.tape_steps cimport (
    Called,
    Reference,
    Taken,
    TapeStep,
    Wanted,
    needed_steps,
    run_steps,
)
from tdispatch._core.autograd.view_chains cimport path_of, root_of
from tdispatch._core.base.capi cimport items_of, refcount
from tdispatch._core.base.context cimport DEFAULTS, State, current, enter, leave
from tdispatch._core.base.keys cimport BACKEND, DEVICE_BITS, TAPED, Keys
from tdispatch._core.calls.bind cimport flatten, has, tensors_among
from tdispatch._core.calls.dispatch cimport (
    Kernel,
    KernelFunction,
    Operator,
    Row,
    entered_row,
    run_in,
)
from tdispatch._core.tensors.storage cimport Storage, births
from tdispatch._core.tensors.tensor cimport Tensor, alias, is_tensor, on_cpu
from tdispatch._core.tensors.wrapping cimport is_sole_owner


@cython.final
@cython.binding(False)
cdef class Tape(Recomputer):
    cdef Tape outer
    cdef list steps
    cdef Py_ssize_t slots
    cdef Py_ssize_t count  # of the values that were left to it
    cdef size_t first_node, last_node
    # While it runs. Storages are known by their `born`.
    cdef bint is_open
    cdef dict followed  # (slot, weak reference to the root, its layout)
    cdef dict elements_read  # from the other storages
    cdef list candidates  # (Saved, Wanted)
    cdef int depth  # within a kernel that is on the tape, whose own calls are not

    def __cinit__(self):
        self.steps, self.followed, self.elements_read, self.candidates = [], {}, {}, []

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
        cdef Wanted wanted
        cdef list kept = []
        self.is_open, self.outer, self.last_node = False, None, next_order()
        for pair in self.candidates:
            wanted = <Wanted>pair[1]
            wanted.place = -1
            if refcount(items_of(<PyObject*>pair)[0]) > 1:  # or its node is gone, and only we have it
                wanted.place = len(kept)
                kept.append(pair[0])
        self.steps = needed_steps([
            step for step in self.steps if type(step) is not Wanted or (<Wanted>step).place >= 0
        ])
        self.count, self.followed, self.elements_read, self.candidates = len(kept), {}, {}, []
        for place, saved in enumerate(kept):
            (<Saved>saved).leave_to(self, place)
        return 0

    cdef list enclosing(self):
        """With itself, the outermost first: that one may be left what an inner one takes."""
        return [self] if self.outer is None else self.outer.enclosing() + [self]

    cdef Reference reference_to(self, Tensor tensor):
        """None unless the tape can make this tensor again."""
        found = self.followed.get(tensor.storage.born)
        if found is None or tensor.storage.is_exposed or tensor.storage.borrowed:
            return None
        cdef Tensor root = root_of(tensor)
        if found[1]() is not root and not (on_cpu(root) and place_of(root) == found[2]):
            return None
        cdef Reference reference = Reference.__new__(Reference)
        reference.slot, reference.path = found[0], None if root is tensor else path_of(tensor)
        return reference

    cdef Py_ssize_t follow(self, Tensor root) except -1:
        self.slots += 1
        self.followed[root.storage.born] = self.slots, PyWeakref_NewRef(root, None), place_of(root)
        return self.slots

    cdef int note(self, Saved saved, Tensor tensor) except -1:
        cdef Reference reference = self.reference_to(tensor) if self.is_open else None
        if reference is None:
            return 0 if self.outer is None else self.outer.note(saved, tensor)
        cdef Wanted wanted = Wanted.__new__(Wanted)
        wanted.reference, wanted.reads = reference, [reference.slot]
        self.steps.append(wanted)
        self.candidates.append((saved, wanted))
        return 0

    cdef Taken take(self, Tensor tensor, Py_ssize_t slot):
        cdef Taken taken = Taken.__new__(Taken)
        taken.saved, taken.fills = save_as_is(tensor, None, may_change_unseen(tensor)), [slot]
        taken.saved.tensor = alias(taken.saved.tensor)  # without its history
        taken.saved.storage.is_taped = True
        if self.outer is not None:
            self.outer.note(taken.saved, tensor)
        self.steps.append(taken)
        return taken

    cdef object template_of(self, object value, TapeStep step):
        if type(value) is tuple:
            return tuple([self.template_of(item, step) for item in <tuple>value])
        if type(value) is not Tensor:
            return value
        cdef Tensor tensor = <Tensor>value
        cdef Reference reference = self.reference_to(tensor)
        if reference is None:
            reference, self.slots = Reference.__new__(Reference), self.slots + 1
            reference.slot = self.slots
            self.take(tensor, self.slots)
            born = tensor.storage.born
            self.elements_read[born] = self.elements_read.get(born, 0) + tensor.size
        step.reads.append(reference.slot)
        return reference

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

    cdef Called begin(self, Operator op, PyObject** args, list written):
        """None for a call that is not to be repeated."""
        cdef int position
        if not self.is_open or not all([self.can_follow_write(x) for x in written]):
            return None
        if not written and (op.viewed == 0 or op.host_indices) and is_tensor(args[0]):
            if self.reference_to(<Tensor>args[0]) is None:  # keep the selection, not all it is from
                return None
        cdef Called call = Called.__new__(Called)
        call.fills = [self.reference_to(<Tensor>target).slot for target in written]
        call.arguments = tuple([
            self.template_of(<object>args[position], call)
            if has(op.tensors | op.tensor_lists, position) else <object>args[position]
            for position in range(op.count)
        ])
        return call

    cdef int end(self, Called call, list results, size_t before) except -1:
        cdef Tensor x
        call.results = [self.follow(x) if x.storage.born > before else None for x in results]
        call.fills += [slot for slot in call.results if slot is not None]
        self.steps.append(call)
        return 0

    cdef int lose_track_of(self, list written) except -1:
        for tensor in written:
            self.followed.pop((<Tensor>tensor).storage.born, None)
        return 0

    cdef Tensor value(self, Py_ssize_t place):
        """A pass holds the values until it asks an earlier tape for its own, as it goes backwards."""
        cdef dict at_hand = notes().setdefault(Tape, {})
        cdef list values = at_hand.get(self)
        if values is None:
            for tape in list(at_hand):
                if (<Tape>tape).first_node > self.last_node:
                    del at_hand[tape]
            values = at_hand[self] = self.run_again()
        return (<Saved>values[place]).tensor

    cdef list run_again(self):
        cdef State state = DEFAULTS.changed(0, 0, False, ())
        state.scope = notes()  # for the tapes that hold this one's inputs
        token = enter(state)
        try:
            with np.errstate(all="ignore"):  # the first run has warned
                return run_steps(self.steps, self.count)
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
    if innermost is None or innermost.depth:
        return run_in(row, op, keys & ~TAPED, args)
    cdef list tapes = innermost.enclosing(), calls = [None] * len(tapes)
    cdef list written = tensors_among(args, op.written)
    cdef size_t before = births
    if self.repeats and written:
        calls = [tape.begin(op, args, written) for tape in tapes]
    innermost.depth += self.repeats
    try:
        returned = run_in(row, op, keys & ~TAPED, args)
    except BaseException:
        calls = [None] * len(tapes)
        raise
    finally:
        innermost.depth -= self.repeats
        for tape, call in zip(tapes, calls):
            if call is None:
                tape.lose_track_of(written)
    cdef list results = flatten(returned, [])
    if self.repeats and not written and any([(<Tensor>x).storage.born > before for x in results]):
        calls = [tape.begin(op, args, written) for tape in tapes]
    for tape, call in zip(tapes, calls):
        if call is not None:
            call.row, call.op, call.keys = row, op, keys & DEVICE_BITS | BACKEND
            tape.end(call, results, before)
    return returned

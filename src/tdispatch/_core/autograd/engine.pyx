"""The backward pass: a loop over a heap of nodes, newest first.

A node is newer than all that its edges lead to, so when it is on top its gradient is complete.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint64_t

from tdispatch._core.base.messages import describe, no_zeros_error
from tdispatch._core.tensors.batched import merged, under_only
from tdispatch.errors import AutogradError

from tdispatch._core.autograd.accurate_sums cimport drifts, most_repeats, widened
from tdispatch._core.autograd.gradient_fitting cimport (
    conform,
    laid_out,
    private_copy,
    rounded,
    zeros_for,
)
from tdispatch._core.autograd.graph cimport BUNDLE, ONE, Addend, Edited, Leaf, Node, Pass
from tdispatch._core.base.capi cimport steal
from tdispatch._core.base.context cimport State, current, enter, leave
from tdispatch._core.base.keys cimport device_id, device_of, mixes_with_cpu
from tdispatch._core.base.observers cimport is_observed, of_thread
from tdispatch._core.tensors.batched cimport levels_of, levels_running, running_levels
from tdispatch._core.tensors.tensor cimport Tensor, alias, is_batched, on_cpu, requires_grad
from tdispatch._core.tensors.wrapping cimport is_exclusive

cdef extern from "Python.h":
    int PyErr_CheckSignals() except -1
    void prefetch "__builtin_prefetch"(const void*)

cdef enum:
    SUM_IN_PLACE = 256  # elements; below this a new tensor costs less than the checks on a write


@cython.final
@cython.no_gc  # a slot lives only while its pass is running
@cython.freelist(64)
cdef class Slot:
    """The sum so far of one node's gradient, in one pass.

    A view of which only parts are read gets no sum of its own. It gets a window: the same view of
    the sum of a base, its lender, to which those parts are added directly.
    """

    cdef Node node
    cdef object grad
    cdef void* owner
    cdef Py_ssize_t roundings  # in `grad`, with those of the sums that it was passed on from
    cdef bint lent  # `grad` is ours to write, though windows refer to it
    cdef Slot lender
    cdef Tensor window  # stale once the lender's sum has moved to other memory

    def __dealloc__(self):
        if self.node is not None and self.node.slot == <void*>self:
            self.node.slot = NULL

    cdef inline int add(self, Tensor term) except -1:
        cdef Tensor total = <Tensor>self.grad
        self.grad = None
        if drifts(total.code, self.roundings + 1):
            total = widened(total, self.roundings + 1)
        if term.code <= total.code and device_id(term.keys) == device_id(total.keys) and (
            self.lent or (total.size > SUM_IN_PLACE and on_cpu(total) and is_exclusive(total))
        ):
            total += term
        else:
            total, self.lent = total + term, False
        self.grad = total
        return 0

    cdef Tensor writable(self, Py_ssize_t terms, bint lends):
        """The sum, ready to have so many more terms added in place."""
        cdef Tensor total = zeros_for(self.node) if self.grad is None else <Tensor>self.grad
        self.grad, self.roundings = None, self.roundings + terms
        if drifts(total.code, self.roundings):
            total = widened(total, self.roundings)
        if not self.lent:
            if lends:
                total = laid_out(self.node, total)
            if not is_exclusive(total):
                total = private_copy(total)
        self.grad, self.lent = total, self.lent or lends
        return total


cdef struct Waiting:
    uint64_t order
    PyObject* slot


@cython.final
cdef class Backward(Pass):
    cdef Waiting* heap
    cdef Py_ssize_t size
    cdef Py_ssize_t capacity
    cdef dict elsewhere  # the slots of nodes on which another pass is running too
    cdef set needed  # the nodes from which a target can be reached; None if all leaves are targets
    cdef set targets
    cdef list edits
    cdef bint skips_zeros
    cdef bint is_batched  # a seed is, so a sum may yet become so
    cdef Py_ssize_t passed_on  # the roundings in what the running node sends

    def __cinit__(self):
        self.elsewhere, self.edits = {}, []

    def __dealloc__(self):
        while self.size:
            self.pop()
        PyMem_Free(self.heap)

    cdef int push(self, Slot slot) except -1:
        cdef Waiting* grown
        cdef Py_ssize_t place = self.size
        if self.size == self.capacity:
            grown = <Waiting*>PyMem_Realloc(self.heap, (2 * self.size + 16) * sizeof(Waiting))
            if grown == NULL:
                raise MemoryError
            self.heap, self.capacity = grown, 2 * self.size + 16
        while place and self.heap[(place - 1) // 2].order < slot.node.order:
            self.heap[place] = self.heap[(place - 1) // 2]
            place = (place - 1) // 2
        Py_INCREF(slot)
        self.heap[place] = Waiting(slot.node.order, <PyObject*>slot)
        self.size += 1
        return 0

    cdef Slot pop(self):
        cdef PyObject* top = self.heap[0].slot
        cdef Py_ssize_t place = 0, child = 1
        self.size -= 1
        cdef Waiting last = self.heap[self.size]
        while child < self.size:
            child += child + 1 < self.size and self.heap[child + 1].order > self.heap[child].order
            if self.heap[child].order < last.order:
                break
            self.heap[place] = self.heap[child]
            place, child = child, 2 * child + 1
        self.heap[place] = last
        return <Slot>steal(top)

    cdef Slot slot_of(self, Node node):
        cdef Slot slot
        if node.slot != NULL and (<Slot>node.slot).owner == <void*>self:
            return <Slot>node.slot
        if self.elsewhere and node in self.elsewhere:
            return <Slot>self.elsewhere[node]
        slot = Slot.__new__(Slot)
        slot.node, slot.owner = node, <void*>self
        prefetch(<void*>node.edges)  # a long graph has left the nearest cache, and its turn is near
        prefetch(<void*>node.saved)
        if node.slot == NULL:
            node.slot = <void*>slot
        else:
            self.elsewhere[node] = slot
        self.push(slot)
        return slot

    cdef bint wants(self, object edge) except -1:
        return edge is not None and (self.needed is None or edge in self.needed)

    cdef bint watches(self, Node node) except -1:
        if node.hooks or node.retained is not None:
            return True
        return self.targets is not None and node in self.targets

    cdef bint has_reached(self, Node node) except -1:
        if node.slot != NULL and (<Slot>node.slot).owner == <void*>self:
            return True
        return node in self.elsewhere

    cdef int send(self, Node source, object edge, object grad) except -1:
        cdef Node node = <Node>edge
        if node.kind == BUNDLE:
            return self.send_each(source, node.edges, grad)
        if type(grad) is Edited:
            self.edits.append((source, node, grad))  # until the source has let go of the gradient
            return 0
        if type(grad) is Addend:
            return self.add_part(self.slot_of(node), <Addend>grad)
        if not (type(grad) is Tensor and node.fits(<Tensor>grad)):
            grad = conform(source, node, grad)
        cdef Slot slot = self.slot_of(node)
        if slot.grad is None:
            slot.grad, slot.roundings = grad, self.passed_on
            return 0
        slot.roundings = max(slot.roundings, self.passed_on) + 1
        return slot.add(<Tensor>grad)

    cdef int add_part(self, Slot slot, Addend addend) except -1:
        cdef Slot lender = self.lender_of(slot)
        cdef Py_ssize_t terms = 1
        if addend.indices is not None:
            terms = most_repeats(addend.indices, slot.node.code, lender is slot)
        lender.roundings = max(lender.roundings, self.passed_on)
        cdef Tensor total = lender.writable(terms, lender is not slot)
        try:
            addend.add_to(total if lender is slot else self.window_of(slot, lender, terms))
        except ValueError as error:
            if mixes_with_cpu(slot.node.device) and on_cpu(total):
                raise no_zeros_error(device_of(slot.node.device)) from error
            raise
        return 0

    cdef inline Slot lender_of(self, Slot slot):
        """The nearest of a view's bases that needs a sum of its own, or the view itself."""
        while slot.grad is None and slot.node.selects() and not self.watches(slot.node):
            if slot.lender is not None:
                return slot.lender
            slot = self.slot_of(<Node>slot.node.edges[0])
        return slot

    cdef Tensor window_of(self, Slot slot, Slot lender, Py_ssize_t terms):
        cdef list missing = []
        cdef Tensor part, window = <Tensor>lender.grad
        while slot is not lender:
            if slot.lender is lender and slot.window.storage is window.storage:
                window = slot.window
                break
            missing.append(slot)
            slot = self.slot_of(<Node>slot.node.edges[0])
        for slot in reversed(missing):
            part = slot.node.part_of(window)
            if on_cpu(part) and not self.create_graph and not self.is_batched:
                part.read_only = False  # an Addend can add to elements that are repeated
            if part.storage is window.storage and not part.read_only:
                slot.lender, slot.window, window = lender, part, part
            else:
                slot.lender, lender, window = None, slot, slot.writable(terms, True)
        return window

    cdef int send_each(self, Node source, tuple edges, object grads) except -1:
        if not isinstance(grads, (tuple, list)) or len(grads) != len(edges):
            raise AutogradError(
                f"the derivative of {source.label} must give a list of {len(edges)} gradients "
                f"for a list of {len(edges)} tensors, got {describe(grads)}"
            )
        for edge, grad in zip(edges, grads):
            if grad is not None and self.wants(edge):
                self.send(source, edge, grad)
        return 0

    cdef int send_output(self, Node node, Py_ssize_t index, Tensor grad) except -1:
        cdef Slot slot
        if self.wants(node):
            slot = self.slot_of(node)
            if slot.grad is None:
                slot.grad = [None] * len(node.details)
            total = slot.grad[index]
            slot.grad[index] = grad if total is None else total + grad
        return 0

    cdef int apply_edits(self) except -1:
        cdef Edited edited
        cdef Tensor grad
        while self.edits:
            source, node, edited = self.edits.pop()
            grad, edited.grad = edited.grad, None
            if grad is None:
                raise AutogradError(f"the derivative of {source.name()} used one Edited twice")
            if not is_exclusive(grad):
                grad = private_copy(grad)
            edited.edit(grad)
            self.send(<Node>source, node, grad)
        return 0

    cdef dict run(self):
        """The gradient of each target; or of each Leaf, retained ones too, if there are none."""
        cdef dict found = {}
        cdef Slot slot
        cdef Node node
        cdef set targets = self.targets
        cdef unsigned steps = 0
        while self.size:
            slot = self.pop()
            node, grad, slot.grad = slot.node, slot.grad, None
            self.passed_on = slot.roundings if slot.roundings and node.passes_on() else 0
            slot.window = None
            slot = None
            if grad is None:
                continue  # all went through its window
            if self.skips_zeros and is_constant_zero(grad):
                continue
            if node.kind == ONE and (<Tensor>grad).code != node.code:
                if not node.passes_on() or self.watches(node):
                    grad = rounded(node, <Tensor>grad)
            if node.hooks:
                grad = run_hooks(node, <Tensor>grad)
            if targets is not None:
                if node in targets:
                    found[node] = grad
                    if not any([self.wants(edge) for edge in node.edges]):
                        continue
            elif type(node) is Leaf:
                found[node] = grad
            elif node.retained is not None:
                found[node.retained] = grad
            node.backward(grad, self)
            grad = None
            if not self.retain_graph:
                node.release()
            if self.edits:
                self.apply_edits()
            steps += 1
            if steps % 1024 == 0:
                PyErr_CheckSignals()
        return found


cdef bint is_constant_zero(object grad) except -1:
    """By a comparison, so that `jit` guards the answer and not the value."""
    if type(grad) is not Tensor or (<Tensor>grad).ndim or not on_cpu(<Tensor>grad):
        return False
    return not requires_grad(<Tensor>grad) and bool(grad == 0)


cdef Tensor run_hooks(Node node, Tensor grad):
    for hook in list(node.hooks.values()):
        grad = private_copy(grad)  # a hook may keep or change what it is given
        value = hook(grad)
        if value is not None:
            if getattr(value, "shape", None) != grad.shape:
                raise AutogradError(
                    f"a hook on the result of {node.label} returned {describe(value)}, "
                    f"for a gradient of shape {grad.shape}"
                )
            grad = rounded(node, conform(node, node, value))
    return grad


cdef set leading_to(list roots, set targets):
    """The nodes from which a target can be reached, found by depth-first search in a loop."""
    cdef uint64_t oldest = min([(<Node>target).order for target in targets])
    cdef set needed = set(), opened = set()
    cdef list stack = list(roots)
    cdef Node node
    while stack:
        node = <Node>stack[-1]
        if node not in opened:
            opened.add(node)
            for edge in node.edges:
                if edge is not None and (<Node>edge).order >= oldest and edge not in opened:
                    stack.append(edge)
        else:
            stack.pop()
            if node in targets or not needed.isdisjoint(node.edges):
                needed.add(node)
    return needed


cdef State state_of_pass(bint create_graph):
    """A state of the pass's own, with its notes in the place of a scope."""
    cdef State state = current().with_grad(create_graph)
    if not create_graph:  # that one is shared
        state = state.changed(state.included, state.excluded, False, state.modes)
    state.scope = {}
    return state


def notes():
    """A dict that lasts for the running pass, in which one formula can leave word for another."""
    cdef State state = current()
    while state is not None and type(state.scope) is not dict:
        state = state.outer
    return {} if state is None else state.scope


def run_backward(
    list roots not None, list grads not None, set targets, bint retain_graph, bint create_graph,
    bint skips_zeros=False, set through=None,
):
    """Send `grads` into the nodes `roots`. Returns gradients by node, each owning its memory.

    With `targets` these are the gradients of those nodes that can be reached. With None they
    are those of every Leaf. With `skips_zeros`, a 0-d gradient of 0 goes no further. With
    `through`, the pass meets no other nodes than these.

    The graph is that of the values, so of the running levels only the seeds' stay on.
    """
    if levels_running:
        levels = merged(*[levels_of(<Tensor>seed) for seed in grads if type(seed) is Tensor])
        if levels != running_levels():
            return under_only(
                levels, run_backward, roots, grads, targets, retain_graph, create_graph,
                skips_zeros, through,
            )
    cdef Backward backward = Backward.__new__(Backward)
    cdef Node node
    cdef Tensor grad
    cdef dict found
    for node in roots + list(targets or ()):
        if node is None or node.kind != ONE:
            raise TypeError("expected a tensor's node")
    if roots and is_observed():
        of_thread().began_backward(min([node.order for node in roots]))
    backward.create_graph, backward.retain_graph = create_graph, retain_graph
    backward.targets, backward.skips_zeros = targets, skips_zeros
    for seed in grads:
        backward.is_batched |= type(seed) is Tensor and is_batched(<Tensor>seed)
    if targets is not None:
        backward.needed = leading_to(roots, targets) if through is None else through
    token = enter(state_of_pass(create_graph))
    try:
        for node, seed in zip(roots, grads):
            if backward.wants(node):
                backward.send(node, node, seed)
        backward.apply_edits()
        found = backward.run()
        for node in targets or ():
            if node in backward.needed and node not in found:
                found[node] = zeros_for(node)  # reached only through constants
        for node in found:
            grad, found[node] = found[node], None
            if not create_graph and requires_grad(grad):
                grad = alias(grad)
            found[node] = grad if is_exclusive(grad) else private_copy(grad)
        return found
    finally:
        leave(token)

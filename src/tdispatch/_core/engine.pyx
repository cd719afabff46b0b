"""The backward pass: a loop over a heap of nodes, newest first.

A node is newer than all that its edges lead to, so when it is on top its gradient is complete.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint64_t

from tdispatch._core import services
from tdispatch._core.messages import describe
from tdispatch.errors import AutogradError

from tdispatch._core.capi cimport steal
from tdispatch._core.context cimport State, current, enter, leave
from tdispatch._core.copying cimport clone
from tdispatch._core.dtypes cimport COMPLEX64, UNSUPPORTED, code_of_scalar, dtypes, strong
from tdispatch._core.exchange cimport from_any_array, is_exclusive, scalar_tensor
from tdispatch._core.graph cimport BUNDLE, ONE, Addend, Edited, Leaf, Node, Pass
from tdispatch._core.keys cimport BACKEND, DEVICE_BITS, device_of
from tdispatch._core.summing cimport summed
from tdispatch._core.tensor cimport (
    INLINE_DIMS,
    MAX_DIMS,
    Shape,
    Tensor,
    alias,
    on_cpu,
    read_shape,
    requires_grad,
)

cdef extern from "Python.h":
    int PyErr_CheckSignals() except -1

cdef enum:
    SUM_IN_PLACE = 256  # elements; below this a new tensor costs less than the checks on a write

cdef tuple LEADING_AXES = tuple([tuple(range(count)) for count in range(MAX_DIMS + 1)])


@cython.final
@cython.no_gc  # a slot lives only while its pass is running
@cython.freelist(64)
cdef class Slot:
    """The sum so far of one node's gradient, in one pass."""

    cdef Node node
    cdef object grad
    cdef void* owner

    def __dealloc__(self):
        if self.node is not None and self.node.slot == <void*>self:
            self.node.slot = NULL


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
    cdef list edits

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
        if node.slot == NULL:
            node.slot = <void*>slot
        else:
            self.elsewhere[node] = slot
        self.push(slot)
        return slot

    cdef bint wants(self, object edge) except -1:
        return edge is not None and (self.needed is None or edge in self.needed)

    cdef int send(self, Node source, object edge, object grad) except -1:
        cdef Node node = <Node>edge
        cdef Slot slot
        cdef Tensor total
        if node.kind == BUNDLE:
            return self.send_each(source, node.edges, grad)
        if type(grad) is Edited:
            self.edits.append((source, node, grad))  # until the source has let go of the gradient
            return 0
        if type(grad) is not Addend and not (type(grad) is Tensor and node.fits(<Tensor>grad)):
            grad = conform(source, node, grad)
        slot = self.slot_of(node)
        total, slot.grad = <Tensor>slot.grad, None
        if type(grad) is Addend:
            if total is None:
                total = zeros_for(node)
            elif not is_exclusive(total):
                total = private_copy(total)
            (<Addend>grad).add_to(total)
        elif total is None:
            total = <Tensor>grad
        elif total.size > SUM_IN_PLACE and on_cpu(total) and is_exclusive(total):
            total += grad
        else:
            total = total + grad
        slot.grad = total
        return 0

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

    cdef dict run(self, set targets, bint retain_graph):
        """The gradient of each target; or of each Leaf, retained ones too, if there are none."""
        cdef dict found = {}
        cdef Slot slot
        cdef Node node
        cdef unsigned steps = 0
        while self.size:
            slot = self.pop()
            node, grad, slot.grad = slot.node, slot.grad, None
            slot = None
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
            if not retain_graph:
                node.release()
            if self.edits:
                self.apply_edits()
            steps += 1
            if steps % 1024 == 0:
                PyErr_CheckSignals()
        return found


cdef Tensor zeros_for(Node node):
    return services.zeros(node.shape(), dtypes[node.code], device=device_of(node.device))


cpdef Tensor private_copy(Tensor grad):
    """A copy that may be written, through which gradients flow if they flow through `grad`."""
    if grad is not None and requires_grad(grad):
        return services.cast(grad, grad.dtype)
    return clone(grad)


cdef Tensor conform(Node source, Node node, object value):
    """Undo the forward call's broadcasting and promotion; refuse anything else that differs."""
    cdef Tensor grad
    cdef Shape shape
    if type(value) is Tensor:
        grad = <Tensor>value
    elif code_of_scalar(value) != UNSUPPORTED:
        grad = scalar_tensor(value, strong(code_of_scalar(value)), node.device)
    else:
        grad = from_any_array(value)
    if grad is None:
        raise AutogradError(f"the gradient from {source.label} is {describe(value)}, not a Tensor")
    if grad.keys & BACKEND and grad.keys & DEVICE_BITS != node.device:
        raise AutogradError(
            f"the gradient from {source.label} is on {grad.device}, "
            f"for a tensor on {device_of(node.device)}"
        )
    cdef int axis, extra = grad.ndim - node.ndim
    cdef tuple stretched = ()
    if node.ndim > INLINE_DIMS:
        read_shape(node.shape(), &shape)
    cdef Py_ssize_t* dims = &shape.dims[0] if node.ndim > INLINE_DIMS else &node.dims[0]
    for axis in range(node.ndim):
        if extra < 0 or (dims[axis] != 1 and dims[axis] != grad.dims[extra + axis]):
            raise AutogradError(
                f"the gradient from {source.label} has shape {grad.shape}, "
                f"for a tensor of shape {node.shape()}"
            )
        if dims[axis] != grad.dims[extra + axis]:
            stretched += (axis,)
    if extra:
        grad = summed(grad, LEADING_AXES[extra] if node.ndim else None)
    if stretched:
        grad = summed(grad, stretched, True)
    if node.code < COMPLEX64 <= grad.code:
        grad = services.real(grad)
    return grad if grad.code == node.code else services.cast(grad, dtypes[node.code])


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
            grad = conform(node, node, value)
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
    list roots not None, list grads not None, set targets, bint retain_graph, bint create_graph
):
    """Send `grads` into the nodes `roots`. Returns gradients by node, each owning its memory.

    With `targets` these are the gradients of those nodes that can be reached. With None they
    are those of every Leaf.
    """
    cdef Backward backward = Backward.__new__(Backward)
    cdef Node node
    cdef Tensor grad
    cdef dict found
    for node in roots + list(targets or ()):
        if node is None or node.kind != ONE:
            raise TypeError("expected a tensor's node")
    backward.create_graph = create_graph
    if targets is not None:
        backward.needed = leading_to(roots, targets)
    token = enter(state_of_pass(create_graph))
    try:
        for node, seed in zip(roots, grads):
            if backward.wants(node):
                backward.send(node, node, seed)
        backward.apply_edits()
        found = backward.run(targets, retain_graph)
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

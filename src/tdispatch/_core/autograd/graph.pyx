# cython: embedsignature=True, embedsignature.format=clinic
"""The graph's nodes. Each tensor that requires grad has one node, which is also its edge."""

cimport cython
from libc.stdlib cimport llabs
from libc.string cimport memcpy

from tdispatch._core.base.keys cimport DEVICE_BITS, GRAD_KEYS
from tdispatch._core.tensors.tensor cimport (
    NOT_FLAT,
    has_shape,
    is_batched,
    on_cpu,
    shape_tuple,
    track,
)

cdef uint64_t nodes_made = 0
epoch = 1


cdef uint64_t next_order() noexcept:
    global nodes_made
    nodes_made += 1
    return nodes_made


def nodes_so_far():
    return nodes_made


cdef class Pass:
    """What a node sees of a running backward pass. `engine` implements it."""

    cdef bint wants(self, object edge) except -1:
        """Whether this edge's gradient is worth computing."""
        raise NotImplementedError

    cdef bint watches(self, Node node) except -1:
        """Whether anyone gets to see this node's gradient, so that all of it must come there."""
        raise NotImplementedError

    cdef bint has_reached(self, Node node) except -1:
        """Whether something has been sent to this node."""
        raise NotImplementedError

    cdef int send(self, Node source, object edge, object grad) except -1:
        """Add to an edge's gradient: a Tensor or array, an Addend or an Edited."""
        raise NotImplementedError

    cdef int send_output(self, Node node, Py_ssize_t index, Tensor grad) except -1:
        raise NotImplementedError


@cython.binding(False)
cdef class Node:
    """A recorded call: a tensor's `grad_fn`.

    Every path from node to node goes through a tuple, whose own guard frees a graph of any
    depth without recursion.
    """

    def __cinit__(self):
        self.order, self.edges, self.label = next_order(), (), ""

    cdef int backward(self, object grad, Pass run) except -1:
        """Send the inputs' gradients along the edges. By default there are none."""
        return 0

    cdef int release(self) except -1:
        """Let go of the saved values."""
        return 0

    cdef bint passes_on(self) noexcept:
        """Whether backward only hands its gradient on, whole or in parts, in any precision."""
        return False

    cdef bint selects(self) noexcept:
        """Whether this is a view whose gradient is to be added to the same view of its base's."""
        return False

    cdef int habits(self) noexcept:
        return 0

    cdef Tensor part_of(self, Tensor total):
        """That view of the base's gradient. It may turn out to be a copy."""
        raise NotImplementedError

    cdef int describe(self, Tensor tensor) except -1:
        self.device, self.code, self.ndim = tensor.keys & DEVICE_BITS, tensor.code, tensor.ndim
        self.axes_order = order_of_axes(tensor) if tensor.step == NOT_FLAT else 0
        if tensor.ndim > INLINE_DIMS:
            self.details = tensor.shape
        else:
            memcpy(self.dims, tensor.dims, sizeof(self.dims))  # a tensor has room for this many
        return 0

    cdef tuple shape(self):
        return self.details if self.ndim > INLINE_DIMS else shape_tuple(self.ndim, self.dims)

    cdef bint fits(self, Tensor grad) except -1:
        if grad.code != self.code or grad.keys & DEVICE_BITS != self.device:
            return False
        if self.ndim > INLINE_DIMS:
            return grad.shape == self.details
        return has_shape(grad, self.ndim, self.dims)

    def name(self):
        """The operator or Function whose call this is."""
        return self.label

    def __repr__(self):
        return f"<backward of {self.label}>"


cdef uint64_t order_of_axes(Tensor tensor) noexcept:
    cdef uint64_t order = 0
    cdef int axis, other, place
    cdef Py_ssize_t excess
    cdef bint is_c_order = True
    if tensor.ndim > 16 or not on_cpu(tensor):
        return 0
    if tensor.ndim == 2:
        return llabs(tensor.strides[1]) > llabs(tensor.strides[0])
    for axis in range(tensor.ndim):
        place = 0
        for other in range(tensor.ndim):
            excess = llabs(tensor.strides[other]) - llabs(tensor.strides[axis])
            place += excess > 0 or (excess == 0 and other < axis)
        order |= <uint64_t>axis << 4 * place
        is_c_order &= place == axis
    return 0 if is_c_order else order


@cython.final
@cython.trashcan(True)  # `.grad` may have a `.grad`, and so on
cdef class Leaf(Node):
    """Holds a tensor's `.grad`."""

    def __cinit__(self):
        self.label = "a leaf"


@cython.final
cdef class Output(Node):
    """One result of a call that has several."""

    def __dealloc__(self):
        pass  # without this Cython reuses Node's deallocator, which clears no weak references

    cdef int backward(self, object grad, Pass run) except -1:
        return run.send_output(<Node>self.edges[0], self.index, <Tensor>grad)


cdef void inherit_acyclic(Node node, tuple edges) noexcept:
    """For a node that holds no object of a user's: it is on no cycle if its edges are on none."""
    for edge in edges:
        if type(edge) is Leaf:
            if (<Leaf>edge).may_cycle:
                return
        elif edge is not None and (<Node>edge).acyclic_in != epoch:
            return
    node.acyclic_in = epoch


cdef void begin_epoch() noexcept:
    global epoch
    epoch += 1


cdef Node new_output(Node node, Py_ssize_t index):
    cdef Output output = Output.__new__(Output)
    output.edges, output.label, output.index = (node,), node.label, index
    inherit_acyclic(output, output.edges)
    return output


cdef Node new_bundle(tuple edges):
    cdef Node bundle = Node.__new__(Node)
    bundle.kind, bundle.edges = BUNDLE, edges
    inherit_acyclic(bundle, edges)
    return bundle


@cython.final
cdef class Addend:
    """A formula's answer: the gradient that `add_to(total)` adds in place.

    The engine passes its own running sum, so reading one row costs a row and not a matrix.
    `indices` are the index arrays that it adds by, which may name one place many times.
    """

    def __cinit__(self, add_to, tuple indices=None):
        self.add_to, self.indices = add_to, indices


@cython.final
cdef class Edited:
    """A formula's answer: `grad` after `edit(grad)` has changed it in place.

    The engine copies `grad` only if someone else can see it, so writing one row costs a row.
    """

    def __cinit__(self, Tensor grad not None, edit):
        self.grad, self.edit = grad, edit


cdef int set_history(Tensor tensor, Node node) except -1:
    """Make `node` the place where this tensor's gradient goes."""
    cdef Node previous = <Node>tensor.node
    if is_batched(tensor):
        raise tensor.storage.level.error(
            f"{node.label} has used a batched tensor that it was not given, so the gradient would "
            "be wrong. Pass that tensor as an argument of the call"
        )
    if previous is not None and previous.retained is not None:
        node.retained, previous.retained = previous.retained, None
    node.describe(tensor)
    track(tensor)
    tensor.node = node
    tensor.keys |= GRAD_KEYS
    return 0

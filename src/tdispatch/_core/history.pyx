"""Keeping the histories of a base and of its views in step.

A view's node is rebuilt, when next needed, by calling its operator on its base again. A write
through a view gives each base above it a WriteBack node.
"""

cimport cython
from cpython.object cimport PyObject

from functools import partial

from tdispatch._core import services
from tdispatch.errors import AutogradError

from tdispatch._core.bind cimport flatten
from tdispatch._core.capi cimport enter_recursion, leave_recursion, tuple_items
from tdispatch._core.context cimport DEFAULTS, enter, leave
from tdispatch._core.cycles cimport expect_cycles, is_plain
from tdispatch._core.dispatch cimport Operator, extract_keys, run
from tdispatch._core.dtypes cimport is_inexact
from tdispatch._core.graph cimport (
    Edited,
    Leaf,
    Output,
    Pass,
    inherit_acyclic,
    new_bundle,
    set_history,
)
from tdispatch._core.tensor cimport alias, is_stale, requires_grad


cdef object node_of(Tensor tensor):
    """Where this tensor's gradient goes, or None."""
    if is_stale(tensor) and requires_grad(tensor):
        refresh(tensor)
    return tensor.node


cpdef object edge_of(object value):
    """The edge for an argument of any kind: a tensor's node, a list's bundle, or None."""
    if type(value) is Tensor:
        return node_of(<Tensor>value)
    if isinstance(value, (tuple, list)):
        enter_recursion()  # a list may contain itself
        try:
            edges = tuple([edge_of(item) for item in value])
        finally:
            leave_recursion()
        if edges.count(None) < len(edges):
            return new_bundle(edges)
    return None


cdef int refresh(Tensor view) except -1:
    cdef list stale = []
    while is_stale(view):
        stale.append(view)
        view = <Tensor>view.view[0]
    token = enter(DEFAULTS)  # recorded whatever the grad mode, and unseen by modes
    try:
        for view in reversed(stale):
            if view.view is not None and not follows_base(view):  # a kernel may have cut it loose
                node = replay(view.view).node
                if node is not None:
                    set_history(view, <Node>node)
            view.seen = view.storage.version
    finally:
        leave(token)
    return 0


cdef bint follows_base(Tensor view) except -1:
    """Whether the view's node still leads straight to its base's."""
    cdef Node node = <Node>view.node
    if type(node) is Output:
        node = <Node>node.edges[0]
    return node is not None and (<Tensor>view.view[0]).node in node.edges


cdef Tensor replay(tuple recipe):
    cdef PyObject** args = tuple_items(recipe) + 3
    cdef Operator op = <Operator>recipe[1]
    return flatten(run(op, extract_keys(op, args), args), [])[recipe[2]]


cpdef int check_write(str label, Tensor tensor) except -1:
    """Refuse a recorded write whose gradient would have nowhere to go."""
    cdef Tensor root = <Tensor?>tensor
    if root is None:
        raise TypeError("expected a Tensor, got None")
    while root.view is not None:
        root = <Tensor>root.view[0]
    if type(root.node) is Leaf:
        what = "a leaf" if root is tensor else "a view of a leaf"
        raise AutogradError(
            f"{label} would write to {what} that requires grad. Update it inside "
            "`with tdispatch.no_grad():`, or write to a .copy() of it"
        )
    if tensor.storage.bare and is_inexact(tensor.code):
        raise AutogradError(
            f"{label} would write a value that requires grad to a plain array, which can't carry "
            "a gradient. Make the target a Tensor with asarray(...), or .detach() the value"
        )
    return 0


cdef int record_write(Tensor tensor, Node node) except -1:
    """`node` is the history of what `tensor` holds now. Tell its bases, and their other views."""
    cdef Tensor base
    cdef WriteBack write
    if tensor.view is not None:
        node_of(<Tensor>tensor.view[0])  # the bases' histories from before the write
    set_history(tensor, node)
    while tensor.view is not None:
        base = <Tensor>tensor.view[0]
        write = WriteBack.__new__(WriteBack)
        write.edges, write.label = (base.node, tensor.node), node.label
        write.op, write.index = tensor.view[1], tensor.view[2]
        write.arguments = tuple([write.op if item is base else item for item in tensor.view[3:]])
        if all([is_plain(item) for item in write.arguments if item is not write.op]):
            inherit_acyclic(write, write.edges)
        write.covers_base = tensor.size == base.size and tensor.code == base.code
        set_history(base, write)
        tensor = base
    tensor.storage.version += 1
    if tensor.leaf is not None:  # it may be a `.grad`, which now has a history
        expect_cycles()
    return 0


@cython.final
cdef class WriteBack(Node):
    """A base after a write through a view: the view's elements are new, the rest are as before."""

    cdef object op
    cdef tuple arguments  # with `op` standing in for the base, which refers to this node
    cdef Py_ssize_t index
    cdef bint covers_base

    cdef int backward(self, object grad, Pass backward) except -1:
        cdef Tensor part
        before, view = self.edges
        if backward.wants(view):
            # No two references to `grad`'s memory go on, so the engine may edit each in place.
            part = select(self.op, self.arguments, self.index, grad)
            if not self.covers_base:
                part = services.cast(part, part.dtype)
            backward.send(self, view, without_base(part, backward.create_graph))
        if backward.wants(before) and not self.covers_base:
            edit = partial(clear, self.op, self.arguments, self.index)
            backward.send(self, before, Edited(grad, edit))
        return 0


cdef Tensor without_base(Tensor view, bint with_history):
    cdef Tensor tensor = alias(view)
    if with_history and node_of(view) is not None:
        set_history(tensor, <Node>view.node)
    return tensor


cdef Tensor select(op, tuple arguments, Py_ssize_t index, base):
    return flatten(op.call_boxed([base if item is op else item for item in arguments]), [])[index]


def clear(op, tuple arguments not None, Py_ssize_t index, Tensor grad not None):
    cdef Tensor part = select(op, arguments, index, grad)
    if part.storage is not grad.storage:
        raise AutogradError(
            f"can't differentiate a write through {op.name}, which copies the gradient where it "
            "made a view of the value. Assign to the base instead"
        )
    part[...] = 0

"""Keeping the histories of a base and of its views in step.

A view's node is rebuilt, when next needed, by calling its operator on its base again. A write
through a view gives each base above it a WriteBack node.
"""

from cpython.object cimport PyObject

from tdispatch.errors import AutogradError

from tdispatch._core.autograd.gc_hiding cimport expect_cycles
from tdispatch._core.autograd.graph cimport Leaf, Output, new_bundle, set_history
from tdispatch._core.autograd.view_chains cimport root_of, shorten
from tdispatch._core.autograd.write_backs cimport write_back
from tdispatch._core.base.capi cimport enter_recursion, leave_recursion, tuple_items
from tdispatch._core.base.context cimport DEFAULTS, enter, leave
from tdispatch._core.base.dtypes cimport is_inexact
from tdispatch._core.calls.bind cimport flatten
from tdispatch._core.calls.dispatch cimport Operator, extract_keys, run
from tdispatch._core.tensors.batched cimport values_of
from tdispatch._core.tensors.tensor cimport is_batched, is_stale, requires_grad

cdef enum:
    MOST_BASES = 8  # that a write, and the refreshing after it, go through one by one


cdef object node_of(Tensor tensor):
    """Where this tensor's gradient goes, or None. For a batched one, where that of its values."""
    if is_batched(tensor):
        tensor = values_of(tensor)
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


cdef int hang_from_root(Tensor view, Tensor root) except -1:
    """At a write, leave out a deep view's bases, or a loop of both would go through them all.

    Not if the root is a leaf or a constant: a base may yet be made a leaf, for the view to follow.
    """
    cdef Tensor base = view
    for _ in range(MOST_BASES):
        if base.view is None:
            return 0
        base = <Tensor>base.view[0]
    return 0 if root.node is None or type(root.node) is Leaf else shorten(view, root)


cdef int refresh(Tensor view) except -1:
    cdef list stale = []
    cdef Tensor root
    if view.node is not None:
        root = root_of(view)
        if root.node is not None and (<Node>root.node).order > (<Node>view.node).order:
            hang_from_root(view, root)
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


cdef Tensor replay(tuple origin):
    cdef PyObject** args = tuple_items(origin) + 3
    cdef Operator op = <Operator>origin[1]
    return flatten(run(op, extract_keys(op, args), args), [])[origin[2]]


cpdef int check_write(str label, Tensor tensor, tuple arguments=None) except -1:
    """Refuse a recorded write whose gradient would have nowhere to go.

    An operator's `arguments` may say that only a part of the tensor is written.
    """
    if tensor is None:
        raise TypeError("expected a Tensor, got None")
    cdef Tensor root = root_of(tensor)
    if type(root.node) is Leaf:
        what = "a leaf" if root is tensor else "a view of a leaf"
        raise AutogradError(
            f"{label} would write to {what} that requires grad. Update it inside "
            "`with tdispatch.no_grad():`, or write to a .copy() of it"
        )
    if tensor.storage.borrowed and is_inexact(tensor.code):
        raise AutogradError(
            f"{label} would write a value that requires grad to a plain array, which can't carry "
            "a gradient. Make the target a Tensor with asarray(...), or .detach() the value"
        )
    if root.storage.leaf_views is not None:
        root.storage.leaf_views.check(label, root, tensor, arguments)
    if tensor is not root:  # now, since nothing may fail between a write and its record
        hang_from_root(tensor, root)
        while tensor.view is not None:
            tensor = <Tensor>tensor.view[0]
            node_of(tensor)
    return 0


cdef int record_write(Tensor tensor, Node node) except -1:
    """`node` is the history of what `tensor` holds now. Tell its bases, and their other views."""
    cdef Tensor base
    before = tensor.node
    set_history(tensor, node)
    while tensor.view is not None:
        base = <Tensor>tensor.view[0]
        base_before = node_of(base)
        node = write_back(tensor, before, node, base_before)
        set_history(base, node)
        tensor, before = base, base_before
    tensor.storage.version += 1
    if tensor.leaf is not None:  # it may be a `.grad`, which now has a history
        expect_cycles()
    return 0
